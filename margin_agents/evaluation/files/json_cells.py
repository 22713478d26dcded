"""The columns that hold JSON, in which an export keeps what a scope saw and how it was taught."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from pydantic import NonNegativeInt, TypeAdapter

from margin_agents._util.tables import Row
from margin_agents.answers.comparison.evidence import Likeness, Teacher
from margin_agents.answers.comparison.fields.grading import UNSEEN, Marked
from margin_agents.answers.comparison.fields.slots import FIRST_VALUE, NO_VOTE
from margin_agents.evaluation.trace import Entry, Labelled, Lesson
from margin_agents.learning.observation import Check, CheckGrades
from margin_agents.records import Probability
from margin_agents.store import codec

MOST_GROUPS = FIRST_VALUE + 1000

T = TypeVar("T")
_LIKENESS, _MARKED, _LABELLED = TypeAdapter(Likeness), TypeAdapter(Marked), TypeAdapter(Labelled)
_PROBABILITIES = TypeAdapter(dict[str, Probability])
_CHECKS = TypeAdapter(list[tuple[Literal["verifier", "judge"], str, Probability]])
_LESSONS = TypeAdapter(
    list[tuple[NonNegativeInt, int, Literal["outcome", "hint", "verdict"], dict[str, Any]]]
)
_GRADES = TypeAdapter(tuple[dict[str, Probability], Probability | None, Probability | None, Teacher])


def read_json_cells(row: Row) -> dict[str, Any]:
    """Give the fields of an `Entry` that these columns fill."""
    return {
        "likeness": _read(row, "likeness", _likeness, "{"),
        "fields": _read(row, "fields", _marked, ('{"column"', "{'column'")),
        "checks": _read(row, "checks", _checks),
        "lessons": _read(row, "lessons", _lessons),
        "labelled": _read(row, "labelled", lambda data: _labelled(data, row), "{"),
        "probabilities": _read(row, "probabilities", _PROBABILITIES.validate_python, "{") or None,
    }


def json_cells(entry: Entry) -> dict[str, Any]:
    """Give an entry's cells in these columns. An export holds no task's text."""
    cells: dict[str, Any] = dict.fromkeys(("likeness", "fields", "checks", "lessons", "labelled"), "")
    if entry.likeness:
        cells["likeness"] = entry.likeness._asdict()
    if entry.fields:
        cells["fields"] = entry.fields._asdict()
    if entry.checks:
        cells["checks"] = [[*check, grade] for check, grade in entry.checks.items()]
    if entry.lessons is not None:
        cells["lessons"] = [[*lesson[:3], codec.grades_data(lesson.grades)] for lesson in entry.lessons]
    if entry.labelled:
        choices, ordered, grades, _ = entry.labelled
        cells["labelled"] = {"choices": choices, "ordered": ordered, "grades": dict(grades)}
    return cells | {"probabilities": entry.probabilities or ""}


def _read(row: Row, column: str, parse: Callable[[Any], T], opening: str | tuple[str, ...] = "") -> T | None:
    """Other programs use some of these names too. A cell without the `opening` is theirs, and is ignored."""
    if (cell := row.values.get(column, "")) == "" or not str(cell).startswith(opening):
        return None
    try:
        return parse(json.loads(cell) if isinstance(cell, str) else cell)
    except (ValueError, RecursionError, codec.Unreadable):
        raise row.error(
            f"{column} is not as an export writes it. Export again, or drop the column."
        ) from None


def _likeness(data: Any) -> Likeness:
    likeness = _LIKENESS.validate_python(data)
    if not (0 <= likeness.size < 100 and all(0 <= share <= 1 for share in likeness.shares.values())):
        raise ValueError
    return likeness


def _marked(data: Any) -> Marked:
    marked = _MARKED.validate_python(data)
    slots, groups = marked.column.slots, marked.column.groups
    right = marked.marks.right if marked.marks else {}
    if not (
        len(slots) == len(groups) > 0
        and slots[0].parent == -1
        and all(0 <= slot.parent < index for index, slot in enumerate(slots[1:], 1))
        and all(slot.size >= 0 for slot in slots)
        and all(NO_VOTE <= group < MOST_GROUPS for group in groups)
        and all(0 <= index < len(slots) and group >= UNSEEN for index, group in right.items())
        and (marked.marks is None or marked.marks.missed >= 0)
    ):
        raise ValueError
    return marked


def _labelled(data: Any, row: Row) -> Labelled:
    """One row of a task has it for all. The tasks share one copy of each label."""
    labelled = _LABELLED.validate_python(data)
    return labelled._replace(choices=tuple(labelled.labels.names), text=str(row.values.get("prompt", "")))


def _checks(data: Any) -> CheckGrades:
    return {Check(role, name): grade for role, name, grade in _CHECKS.validate_python(data)}


def _lessons(data: Any) -> Sequence[Lesson]:
    lessons = []
    for delay, number, type_, stored in _LESSONS.validate_python(data):
        grades = codec.read_grades(json.dumps(stored))
        _GRADES.validate_python((grades.known, grades.thumb, grades.run, grades.source), strict=True)
        lessons.append(Lesson(delay, number, type_, grades))
    return lessons
