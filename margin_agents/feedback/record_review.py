"""Saving a reviewer's edits of a record, merged with all other feedback on it."""

import json
from typing import Any, NamedTuple

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.allowed import without_stray_nulls
from margin_agents.answers.comparison.fields.comparison import ByFields
from margin_agents.answers.comparison.fields.corrections import Node, same, truth_of
from margin_agents.answers.comparison.fields.grading import Contradiction
from margin_agents.answers.comparison.fields.reconciling import Conflict, Side, reconciled
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.feedback.corrected import corrected_record, kind_of, shape_of
from margin_agents.feedback.grading import Feedback, answers_of
from margin_agents.feedback.review_item import ReviewItem
from margin_agents.feedback.teaching import regrade
from margin_agents.store import DecisionRecord, NewGrades, Store, StoredDecision, views


class Edit(NamedTuple):
    base: Node
    """The reviewer was shown this record."""
    mine: Node
    """They left it like this."""
    whole: bool
    """They also say that the rest is right."""


class FieldConflicts(FeedbackConflictError):
    """An edit differs from the feedback on record about the same fields."""

    def __init__(self, conflicts: list[Conflict]) -> None:
        super().__init__("The feedback on record says otherwise, so nothing was saved.")
        self.conflicts = conflicts


def shown_at(store: Store, item: ReviewItem, version: int) -> Node:
    """Give the corrected record as it stood at one version of its feedback."""
    is_latest = version == item.version
    grades = item.stored.grades if is_latest else views.grades_of(store, item.decision.id).get(version)
    return corrected_record(item.stored.record, grades).tree


def save(store: Store, decision_id: str, edit: Edit, settled: tuple[int, Side] | None = None) -> int:
    """Save an edit, and return the version that `undo` goes back to.

    `settled` is a version whose conflicts the reviewer has seen, and the side that they took.
    """

    def graded(stored: StoredDecision) -> NewGrades:
        record, earlier = stored.record, stored.own or Grades()
        side = settled[1] if settled and settled[0] == stored.last_event else None
        saved = corrected_record(record, earlier).tree
        if canonical(edit.base.given) != canonical(saved.given):
            raise InputError("The pool's answer changed while you were saving. Check the record again.")
        merged, conflicts = reconciled(edit.base, edit.mine, saved, side or "saved")
        if conflicts and not side:
            raise FieldConflicts(conflicts)
        if edit.whole:
            merged = merged.confirmed()
        # What the merged record has taken in, or has won against, is not held against it again.
        if side == "mine" or earlier.truth or earlier.thumb or saved.is_all_checked:
            is_still_wrong = earlier.doubts_record and merged.is_corrected
            earlier = Grades(thumb=False) if is_still_wrong else Grades()
        truth, grades = (_by_field if record.observation.shown else _as_one)(merged, record, earlier)
        return NewGrades(stored, {"truth": truth}, grades, replace=stored.is_graded)

    return regrade(store, decision_id, graded)


def _by_field(merged: Node, record: DecisionRecord, earlier: Grades) -> tuple[Any, Grades]:
    schema = kind_of(record).schema
    if schema and (fault := schema.fault_in_part(_value(merged, record))):
        raise InputError(f"The record doesn't fit the schema. Mend {fault}")
    truth = truth_of(merged)
    try:
        return truth, ByFields(kind_of(record), None).with_only_truth(earlier, answers_of(record), truth)
    except Contradiction as contradiction:
        raise FeedbackConflictError(f"This contradicts earlier feedback: {contradiction}.") from None


def _as_one(merged: Node, record: DecisionRecord, earlier: Grades) -> tuple[Any, Grades]:
    """Records are compared exactly here, but an empty input can't say whether it means null or no key."""
    truth = _value(merged, record)
    if not kind_of(record).compare:
        theirs = (json.loads(response.answer) for response in record.decision.responses)
        truth = next((other for other in theirs if same(other, truth)), truth)
    return truth, Feedback(truth=canonical(truth)).added_to(earlier, record, {})


def _value(merged: Node, record: DecisionRecord) -> Any:
    return without_stray_nulls(merged.value, shape_of(record))
