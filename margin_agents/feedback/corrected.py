"""A decision's record as its feedback has corrected it."""

import json
from typing import Any, NamedTuple, cast

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.allowed import without_stray_nulls
from margin_agents.answers.comparison.fields.corrections import Node, still_unchecked, told
from margin_agents.answers.kinds.structured import Json
from margin_agents.answers.schema.shape import Shape
from margin_agents.feedback import grading
from margin_agents.records import RecordField
from margin_agents.store import DecisionRecord


class CorrectedRecord(NamedTuple):
    value: Any
    """This is the pool's record with every correction made."""
    unchecked: list[RecordField]
    """No feedback has dealt with these of the decision's fields. They have their paths in `value`."""
    tree: Node
    """This holds what has been said of each field and row."""


def corrected_record(record: DecisionRecord, grades: Grades | None) -> CorrectedRecord:
    """Apply all saved feedback to a decision of the kind `json`, whether it was voted on by field or whole.

    With no grades, or with feedback that only calls the record wrong, the value is the pool's own.
    """
    decision, grades = record.decision, grades or Grades()
    tree = Node.of(json.loads(decision.answer))
    if record.observation.shown:
        for part in json.loads(grades.truth or "[]"):
            tree = told(tree, part)
        if grades.thumb:
            tree = tree.confirmed()
    elif grades.truth:
        kind, truth = kind_of(record), json.loads(grades.truth)
        # Under `compare`, a truth may have the compared fields alone.
        is_whole = not kind.compare or bool(kind.schema and not kind.schema.fault(truth))
        tree = told(tree, truth, whole=is_whole)
    elif grades.known.get(decision.agent) == 1:
        tree = tree.confirmed()
    elif right := [response for response in decision.responses if grades.known.get(response.agent) == 1]:
        tree = told(tree, json.loads(right[0].answer), whole=True)
    unchecked = [
        field.model_copy(update={"path": path})
        for field in decision.fields
        if (path := still_unchecked(tree, field.path)) is not None
    ]
    return CorrectedRecord(without_stray_nulls(tree.value, shape_of(record)), unchecked, tree)


def kind_of(record: DecisionRecord) -> Json:
    return cast(Json, grading.kind_of(record, {}))


def shape_of(record: DecisionRecord) -> Shape:
    schema = kind_of(record).schema
    return schema.shape if schema else Shape()
