"""Traces as files: JSON Lines or CSV, plain or gzipped."""

import json
import math
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import OUTCOME_WORDS, Row, bare, read_rows, unquoted, write_rows
from margin_agents.answers.comparison.evidence import UNSTATED_CONFIDENCE
from margin_agents.errors import InputError
from margin_agents.evaluation.labelling import labelled_cell, read_labelled, read_probabilities
from margin_agents.evaluation.lessons import checks_cell, lessons_cell, read_checks, read_lessons
from margin_agents.evaluation.prose import read_likeness, with_likenesses
from margin_agents.evaluation.records import read_fields, side_by_side
from margin_agents.evaluation.trace import Entry, Trace
from margin_agents.records import Source

COLUMNS = {
    "task": ("task_id", "question_id", "question"),
    "agent": ("model", "model_name"),
    "confidence": ("confidence (%)", "confidence %", "conf"),
    "correct": ("is_correct", "outcome", "grade"),
    "answer": (),
    "prediction": (),
    "group": ("subject", "category", "dataset"),
    "source": (),
    "version": (),
    "cost": ("cost_usd", "cost ($)"),
    "seconds": (),
    "likeness": (),
    "fields": (),
    "estimated_grade": (),
    "prior": (),
    "checks": (),
    "lessons": (),
    "call_fits": (),
    "labelled": (),
    "probabilities": (),
    "prompt": ("question", "question_text", "text"),
}
REQUIRED = ("task", "agent", "confidence", "correct")
UNKNOWN = "unknown"

_SOURCES = get_args(Source)
_OUTCOMES = {word: float(right) for word, right in OUTCOME_WORDS.items()} | {UNKNOWN: None}
_NO_NUMBER = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_NUMBER = re.compile(r"\$?\s*\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?)\s*(%?)")
_HIGHEST_RATING = 10
_NULLS = ("null", "NULL", "\\N")
_OPTIONAL = (
    "likeness",
    "fields",
    "estimated_grade",
    "seconds",
    "time",
    "prior",
    "checks",
    "lessons",
    "call_fits",
    "labelled",
    "probabilities",
)


def read_trace(path: StrPath) -> Trace:
    """Read a trace. Rows may come in any order; a task's place is that of its first row."""
    tasks: dict[tuple[str, str], dict[str, Entry]] = {}
    scale, prompts, predictions = _Scale(), {}, {}
    for row in read_rows(path, COLUMNS, REQUIRED):
        if not tasks:
            _check_columns(row)
        entry = _entry(row, scale)
        if "prediction" in row.values:
            predictions[entry.group, entry.task, entry.agent] = _text(row, "prediction")
        task = tasks.setdefault((entry.group, entry.task), {})
        if entry.agent in task:
            raise row.error(
                f"a second answer of {entry.agent!r} to the task {entry.task!r}. "
                "Remove one, or give repeats task names of their own."
            )
        task[entry.agent] = entry
        first = next(iter(task.values()))
        if (entry.fields or first.fields) and not side_by_side([entry, first]):
            raise row.error(
                f"fields doesn't go with the other rows of the task {entry.task!r}. Export again."
            )
        prompts[entry.group, entry.task] = str(row.values.get("prompt", entry.task))
    if not tasks:
        raise InputError(f"{path} has no rows. A trace has one per task and agent: {', '.join(REQUIRED)}.")
    _check_names(path, tasks)
    if not scale.has_column:
        raise InputError(f"{path} states no confidence. Add the column `confidence`, from 0 to 1 or as 85%.")
    percent = scale.is_percent()
    entries = [[task[agent] for agent in sorted(task)] for task in tasks.values()]
    entries = [_with_labels(path, task) for task in _with_own_answers(path, entries, predictions)]
    if percent or scale.has_signs:
        entries = [[one._replace(confidence=_share(one.confidence, percent)) for one in t] for t in entries]
    return with_likenesses(
        Trace(Path(path).name, entries, entries[0][0].lessons is not None), prompts.values()
    )


def write_trace(trace: Trace, path: StrPath) -> None:
    """Write the format that the name ends in, or else JSON Lines. A name in .gz is compressed."""
    unused = [name for name in _OPTIONAL if all(getattr(one, name) is None for one in trace.rows)]
    rows = _rows(trace)
    if re.search(r"(?i)\.[ct]sv(?:\.gz)?$", str(path)):  # where a bare null is no answer
        rows = (row | {"answer": f"'{row['answer']}"} if _is_null(row["answer"]) else row for row in rows)
    write_rows(Path(path), [name for name in Entry._fields if name not in unused], rows)


def write_file(path: StrPath, content: bytes) -> None:
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Name a file that you can write.") from None


def json_lines(trace: Trace) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in _rows(trace))


def _check_columns(row: Row) -> None:
    """A column's own name settles it. Two of its other names don't."""
    for column in ("confidence", "correct"):
        names = [header for header in row.source if bare(header) in map(bare, (column, *COLUMNS[column]))]
        if len(names) > 1 and column not in map(bare, names):
            raise row.error(f"each of {', '.join(names)} could be `{column}`. Rename the right one so.")


def _with_own_answers(
    path: StrPath, tasks: list[list[Entry]], predictions: dict[tuple[str, str, str], str]
) -> list[list[Entry]]:
    """Many files have the truth in `answer`, which is then the same for the right and the wrong."""
    mixed = [task for task in tasks if {0, 1} <= {one.correct for one in task} and task[0].answer]
    is_truth = all(len({one.answer for one in task}) == 1 for task in (tasks if predictions else mixed))
    if not predictions:
        if is_truth and len(mixed) > 1:
            raise InputError(
                f"{path}: `answer` is the same for agents that are right and wrong, so it looks like the "
                "truth. Rename it, and name the column with each agent's own answer `answer`."
            )
        return tasks
    predicted = [
        [one._replace(answer=predictions.get((one.group, one.task, one.agent)) or None) for one in task]
        for task in tasks
    ]
    if not (is_truth or predicted == tasks):
        raise InputError(f"{path}: either of answer and prediction could be the agent's answer. Remove one.")
    return predicted


def _with_labels(path: StrPath, task: list[Entry]) -> list[Entry]:
    if (labelled := next((entry.labelled for entry in task if entry.labelled), None)) is None:
        return task
    named = {
        label for entry in task for label in (entry.answer, *(entry.probabilities or ()), *labelled.grades)
    }
    if len(labelled.labels.places) < 2 or named - labelled.labels.places.keys():
        raise InputError(
            f"{path}: the task {task[0].task!r} has a label that its `labelled` lacks. Export again, or drop "
            "that column."
        )
    return [entry._replace(labelled=labelled) for entry in task]


def _rows(trace: Trace) -> Iterator[dict[str, Any]]:
    for first, *others in trace.tasks:
        yield from map(_cells, [first, *(entry._replace(labelled=None) for entry in others)])


def _check_names(path: StrPath, tasks: dict[tuple[str, str], dict[str, Entry]]) -> None:
    """A slip here would silently split a task or an agent in two."""
    for group, task in tasks:
        if group and ("", task) in tasks:
            raise InputError(f"{path}: only some rows of the task {task!r} have a group. Fill in the others.")
    for what, names in (("group", {group for group, _ in tasks}), ("agent", set().union(*tasks.values()))):
        spelt: dict[str, str] = {}
        for name in sorted(names):
            if (first := spelt.setdefault(name.casefold(), name)) != name:
                raise InputError(
                    f"{path} has the {what} {first!r} and the {what} {name!r}. "
                    "Spell them alike, or further apart if they are two."
                )


def _cells(entry: Entry) -> dict[str, Any]:
    spelt: dict[float | None, object] = {None: UNKNOWN, 0: False, 1: True}
    cells = entry._asdict() | {
        "estimated_grade": "" if entry.estimated_grade is None else round(entry.estimated_grade, 4),
        "seconds": "" if entry.seconds is None else round(entry.seconds, 4),
        "time": entry.time or "",
        "correct": spelt.get(entry.correct, entry.correct),
        "likeness": entry.likeness._asdict() if entry.likeness else "",
        "fields": entry.fields._asdict() if entry.fields else "",
        "prior": entry.prior or "",
        "call_fits": "" if entry.call_fits is None else entry.call_fits,
        "checks": checks_cell(entry.checks) if entry.checks else "",
        "lessons": "" if entry.lessons is None else lessons_cell(entry.lessons),
        "labelled": labelled_cell(entry.labelled) if entry.labelled else "",
        "probabilities": entry.probabilities or "",
    }
    return {name: value for name, value in cells.items() if value != ""}


class _Signed(float):
    """A share that is on the scale of 0 to 1 already, whatever the rest of the file uses."""


class _Scale:
    """Whether a file's bare confidences are fractions or percentages, which only the whole file tells."""

    def __init__(self) -> None:
        self.has_column = self.has_signs = False
        self._fraction: tuple[Row, float] | None = None
        self._highest: dict[str, tuple[Row, float]] = {}

    def read(self, row: Row, agent: str) -> float | None:
        value, signed = _number(row, "confidence", "a number from 0 to 1, or a percentage")
        self.has_column |= value is not None
        if value is None:
            return None
        if value > 100:
            raise row.error(f"the confidence {value:g} is above 100%. Mend it, or leave it blank.")
        if signed:
            self.has_signs = True
            return _Signed(value / 100)
        if self._fraction is None and 0 < value < 1:
            self._fraction = row, value
        if agent not in self._highest or value > self._highest[agent][1]:
            self._highest[agent] = row, value
        return value

    def is_percent(self) -> bool:
        row, top = max(self._highest.values(), key=lambda seen: seen[1], default=(None, 0))
        if row is None or top <= 1:
            return False
        if small := self._fraction or next((seen for seen in self._highest.values() if seen[1] == 1), None):
            raise row.error(
                f"the confidence {top:g} looks like a percentage, but {small[1]:g} on line {small[0].line} "
                "like a fraction. Use one scale, or write percentages with a % sign."
            )
        if top <= _HIGHEST_RATING:
            raise row.error(
                f"the highest confidence is {top:g}, which could be a rating or a percentage. "
                "Write confidences from 0 to 1, or with a % sign."
            )
        return True


def _share(confidence: float, percent: bool) -> float:
    return confidence / 100 if percent and not isinstance(confidence, _Signed) else float(confidence)


def _entry(row: Row, scale: _Scale) -> Entry:
    task, agent = _text(row, "task"), _text(row, "agent")
    if not (task and agent):
        raise row.error(f"no {'agent' if task else 'task'}. Fill it in, or remove the row.")
    confidence, source = scale.read(row, agent), _text(row, "source").lower()
    if confidence is None:
        confidence, source, scale.has_signs = _Signed(UNSTATED_CONFIDENCE), "unstated", True
    # `source` is a common name for a column, so another meaning of it is no fault.
    source = sys.intern(source) if source in _SOURCES else "verbalized"
    answer, group, version = _text(row, "answer"), _text(row, "group"), _text(row, "version")
    extras = _cost(row), read_likeness(row), read_fields(row), _chance(row, "estimated_grade"), _seconds(row)
    taught = None, _chance(row, "prior"), read_checks(row), read_lessons(row)
    labels = read_labelled(row), read_probabilities(row)
    return Entry(
        task,
        agent,
        confidence,
        _outcome(row),
        answer or None,
        group,
        source,
        version,
        *extras,
        *taught,
        *labels,
        call_fits=_chance(row, "call_fits"),
    )


def _text(row: Row, column: str) -> str:
    value = row.values.get(column, "")
    if isinstance(value, str) and not row.delimiter:
        return sys.intern(value)
    if isinstance(value, float):  # a column of whole numbers with gaps, as pandas writes it
        value = "" if math.isnan(value) else int(value) if value.is_integer() else value
    if not isinstance(value, str):
        value = json.dumps(value, sort_keys=True, default=str)
    elif row.delimiter:
        is_null = column in ("answer", "prediction") and _is_null(value)
        value = (value[1:] if value[0] == "'" else "") if is_null else unquoted(value)
    return sys.intern(value.strip())


def _is_null(cell: str | None) -> bool:
    return cell is not None and cell.lstrip("'") in _NULLS


def _outcome(row: Row) -> float | None:
    value = row.values.get("correct")
    if isinstance(value, bool):
        return 1.0 if value else 0.0
    if (word := str(value).strip().lower()) in _OUTCOMES:
        return _OUTCOMES[word]
    wanted = f"true or false, yes or no, a grade from 0 to 1, or {UNKNOWN}"
    grade, signed = _number(row, "correct", wanted)
    if grade is None:
        raise row.error(f"nothing says whether the answer was correct. Write {wanted}.")
    if grade > (100 if signed else 1):
        raise row.error(f"correct is {value!r}. Write {wanted}.")
    return grade / 100 if signed else grade


def _chance(row: Row, column: str) -> float | None:
    if column not in row.values:
        return None
    chance, _ = _number(row, column, "a number from 0 to 1")
    if chance is not None and chance > 1:
        raise row.error(f"{column} is {chance:g}. Write a number from 0 to 1.")
    return chance


def _seconds(row: Row) -> float | None:
    """Only a race needs it, and says so if it is missing."""
    parsed = _parsed(str(row.values["seconds"])) if "seconds" in row.values else None
    return parsed and parsed[0]


def _cost(row: Row) -> float | None:
    if "cost" not in row.values:
        return None
    if re.fullmatch(r"\$?[1-9]\d{0,2},\d{3}", cost := str(row.values["cost"])) and row.delimiter != ";":
        raise row.error(f"the comma in the cost {cost!r} could mark thousands or decimals. Use a point.")
    return _number(row, "cost", "a number of dollars, such as 0.002")[0]


def _number(row: Row, column: str, wanted: str) -> tuple[float | None, bool]:
    """A cell's number, which is never negative, and whether it has a % sign."""
    value = row.values.get(column, "")
    if (parsed := _parsed(str(value))) is None:
        raise row.error(f"{column} is {repr(value)[:60]}. Write {wanted}.")
    return parsed


@lru_cache(maxsize=1024)
def _parsed(cell: str) -> tuple[float | None, bool] | None:
    cell = cell.strip().lower()
    if cell in _NO_NUMBER:
        return None, False
    found = _NUMBER.fullmatch(cell) if len(cell) < 100 else None
    if found and math.isfinite(number := float(found[1].replace(",", "."))):
        return number, bool(found[2])
    return None
