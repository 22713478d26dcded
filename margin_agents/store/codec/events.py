"""The grades and other content of a log's events, as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.grading import Marks
from margin_agents.learning.silence import ReportRates
from margin_agents.store.codec.plain import dumps, fields_of, known_in, loaded

GRADES = ("known", "winner_only", "thumb", "source", "run", "label")
FROM_A_JUDGE = '%"source":"judge"%'
"""In SQL, the stored grades of a judge are `LIKE` this."""


def grades_data(grades: Grades) -> dict[str, Any]:
    data = fields_of(grades, GRADES)
    if grades.by_verifier:
        data["by_verifier"] = grades.by_verifier
    if grades.marks:
        data["marks"] = {"right": list(grades.marks.right.items()), "missed": grades.marks.missed}
    return data


def feedback_rows(given: Mapping[str, Any], grades: Grades) -> tuple[dict[str, Any], str | None]:
    """Give an event's `given` and `grades`, which hold no truth, and then the text of the truth if any."""
    columns = {
        "given": dumps({name: given[name] for name in given if name != "truth"}),
        "grades": dumps(grades_data(grades)),
    }
    if "truth" not in given and grades.truth is None:
        return columns, None
    return columns, dumps({"given": given.get("truth"), "truth": grades.truth})


def read_grades(grades: str, text: str | None = None) -> Grades:
    """They have their truth only with the event's `text`. Learning does without it."""
    with loaded(grades, "an outcome") as data:
        marks = Marks(dict(data["marks"]["right"]), data["marks"]["missed"]) if "marks" in data else None
        truth, by_verifier = json.loads(text)["truth"] if text else None, tuple(data.get("by_verifier", ()))
        return Grades(marks=marks, truth=truth, by_verifier=by_verifier, **known_in(data, GRADES))


def reset_agent(given: str) -> str:
    with loaded(given, "a reset") as data:
        return str(data["agent"])


def read_rates(given: str) -> ReportRates:
    with loaded(given, "the rates of feedback") as data:
        return ReportRates(**known_in(data, ReportRates._fields))


def shadow_index(given: str) -> int:
    with loaded(given, "a late answer") as data:
        return int(data["shadow"])
