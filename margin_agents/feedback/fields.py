"""Feedback on a merged record: a truth with some of its fields, later more, or a thumb on all of it."""

import json
from contextlib import suppress
from typing import Any

from margin_agents.answers.comparison.fields.grading import Contradiction, Grader, Marks, marks_if_right
from margin_agents.answers.comparison.fields.records import Aligner, partial_truth
from margin_agents.answers.comparison.fields.slots import OBJECT
from margin_agents.answers.kinds.structured import Json
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.errors import InputError
from margin_agents.learning.observation import Grades
from margin_agents.records import Response, voters
from margin_agents.store import DecisionRecord


def with_truth(earlier: Grades, record: DecisionRecord, kind: Json, given: object) -> Grades:
    """Raises `Contradiction`."""
    truth, parts = partial_truth(kind, given), json.loads(earlier.truth or "[]")
    grader = _grader(record)
    for part in parts:
        grader.add(part)
    if not grader.add(truth):
        return earlier if parts else _nothing(truth)
    marks = grader.marks
    if _grade_nothing(marks):
        _nothing(truth)
    return _combined(earlier, record, marks, canonical([*parts, truth]), earlier.thumb)


def with_only_truth(earlier: Grades, record: DecisionRecord, truth: Any) -> Grades:
    """For a truth that has all earlier ones merged into it. Raises `Contradiction`."""
    grader = _grader(record)
    grader.add(truth)
    if _grade_nothing(marks := grader.marks):
        raise InputError("The pool doesn't vote on the fields that you changed. Save the whole record.")
    return _combined(earlier, record, marks, canonical([truth]), earlier.thumb)


def _grader(record: DecisionRecord) -> Grader:
    votes = zip(record.observation.votes, voters(record.decision.responses), strict=True)
    records = [(vote.column, json.loads(response.answer)) for vote, response in votes if vote.column]
    return Grader(records, record.observation.shown)


def _grade_nothing(marks: Marks) -> bool:
    return not marks.missed and marks.right in ({}, {0: OBJECT})


def with_thumb(earlier: Grades, record: DecisionRecord, thumb: bool) -> Grades:
    """Raises `Contradiction`."""
    if earlier.thumb not in (None, thumb):
        raise Contradiction(f"the record is on record as {'right' if earlier.thumb else 'wrong'}")
    return _combined(earlier, record, earlier.marks, earlier.truth, thumb)


def _combined(
    earlier: Grades, record: DecisionRecord, marks: Marks | None, truth: str | None, thumb: bool | None
) -> Grades:
    if thumb and (shown := record.observation.shown):
        if marks and marks.share(shown) < 1:
            raise Contradiction("the record can't be right as a whole and wrong in a field")
        marks = marks_if_right(shown)
    if marks is None:
        return Grades(earlier.known, thumb=thumb)
    shares = {vote.agent: marks.share(vote.column) for vote in record.observation.votes if vote.column}
    for agent, grade in earlier.known.items() if earlier.marks is None else ():
        if grade == 1 and shares.get(agent, 1) < 1:
            raise Contradiction(f"{agent!r} is on record with the outcome 1")
    return Grades(shares | shadow_shares(record, truth), truth=truth, marks=marks, thumb=thumb)


def shadow_shares(record: DecisionRecord, truth: str | None) -> dict[str, float]:
    """A shadow's record is in no table, so it is laid beside the answer, whose indexes a truth may use."""
    shares, kind = {}, None
    for response in (one for one in record.decision.responses if one.shadow and truth):
        kind = kind or Json(**record.kind_options or {})
        with suppress(ValueError):  # a tool call is no record
            pair = [response, Response(agent=f"{response.agent}+", answer=record.decision.answer)]
            column, shown = Aligner(kind)(pair).values()
            grader = Grader(
                [(column, json.loads(pair[0].answer)), (shown, json.loads(pair[1].answer))], shown
            )
            for part in json.loads(truth or "[]"):
                grader.add(part)
            shares[response.agent] = grader.marks.share(column)
    return shares


def _nothing(truth: Any) -> Grades:
    raise InputError(
        f"The truth {canonical(truth)[:80]} grades no field that was voted on. Give one or more."
    )
