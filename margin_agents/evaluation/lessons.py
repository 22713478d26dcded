"""The columns `checks` and `lessons` of a trace, in which an export keeps how a scope was really taught."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import NonNegativeInt, TypeAdapter

from margin_agents._util.tables import Row
from margin_agents.answers.comparison.evidence import Grades, Teacher
from margin_agents.learning.observation import Check, CheckGrades
from margin_agents.records import Probability
from margin_agents.store import codec

T = TypeVar("T")
_CHECKS = TypeAdapter(list[tuple[Literal["verifier", "judge"], str, Probability]])
_LESSONS = TypeAdapter(
    list[tuple[NonNegativeInt, int, Literal["outcome", "hint", "verdict"], dict[str, Any]]]
)
_GRADES = TypeAdapter(tuple[dict[str, Probability], Probability | None, Probability | None, Teacher])


class Lesson(NamedTuple):
    """One event of a scope's log."""

    delay: int
    """So many more tasks were decided before it came."""
    number: int
    type: str
    grades: Grades


def checks_cell(checks: CheckGrades) -> list[Any]:
    return [[*check, grade] for check, grade in checks.items()]


def lessons_cell(lessons: Sequence[Lesson]) -> list[Any]:
    return [[*lesson[:3], codec.grades_data(lesson.grades)] for lesson in lessons]


def read_checks(row: Row) -> CheckGrades | None:
    return _read(
        row, "checks", lambda cell: {Check(*own[:2]): own[2] for own in _CHECKS.validate_python(cell)}
    )


def read_lessons(row: Row) -> Sequence[Lesson] | None:
    return _read(row, "lessons", lambda cell: [_lesson(*own) for own in _LESSONS.validate_python(cell)])


def _lesson(delay: int, number: int, type_: str, data: dict[str, Any]) -> Lesson:
    grades = codec.read_grades(json.dumps(data))
    _GRADES.validate_python((grades.known, grades.thumb, grades.run, grades.source), strict=True)
    return Lesson(delay, number, type_, grades)


def _read(row: Row, column: str, parse: Callable[[Any], T]) -> T | None:
    if (cell := row.values.get(column, "")) == "":
        return None
    try:
        return parse(json.loads(cell) if isinstance(cell, str) else cell)
    except (ValueError, RecursionError, codec.Unreadable):
        raise row.error(
            f"{column} is not as an export writes it. Export again, or drop the column."
        ) from None
