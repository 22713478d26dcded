"""From a file to a trace. It settles what only the whole file tells, such as its scale of confidence."""

import sys
from pathlib import Path
from typing import get_args

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import Row, bare, read_rows
from margin_agents.answers.comparison.evidence import UNSTATED_CONFIDENCE
from margin_agents.errors import InputError
from margin_agents.evaluation.files.cells import (
    read_chance,
    read_cost,
    read_number,
    read_outcome,
    read_seconds,
    read_text,
)
from margin_agents.evaluation.files.json_cells import read_json_cells
from margin_agents.evaluation.prose import with_likenesses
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

_SOURCES = get_args(Source)
_HIGHEST_RATING = 10


def read_trace(path: StrPath) -> Trace:
    """Read a trace. Rows may come in any order; a task's place is that of its first row."""
    tasks: dict[tuple[str, str], dict[str, Entry]] = {}
    scale, prompts, predictions = _Scale(), {}, {}
    for row in read_rows(path, COLUMNS, REQUIRED):
        if not tasks:
            _check_columns(row)
        entry = _entry(row, scale)
        if "prediction" in row.values:
            predictions[entry.group, entry.task, entry.agent] = read_text(row, "prediction")
        task = tasks.setdefault((entry.group, entry.task), {})
        if entry.agent in task:
            raise row.error(
                f"a second answer of {entry.agent!r} to the task {entry.task!r}. "
                "Remove one, or give repeats task names of their own."
            )
        task[entry.agent] = entry
        first = next(iter(task.values()))
        if (entry.fields and entry.fields.column.slots) != (first.fields and first.fields.column.slots):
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
        entries = [
            [entry._replace(confidence=_share(entry.confidence, percent)) for entry in task]
            for task in entries
        ]
    return with_likenesses(
        Trace(Path(path).name, entries, entries[0][0].lessons is not None), prompts.values()
    )


def _check_columns(row: Row) -> None:
    """Refuse two headers that could be the same column, unless one has that column's own name."""
    for column in ("confidence", "correct"):
        names = [header for header in row.source if bare(header) in map(bare, (column, *COLUMNS[column]))]
        if len(names) > 1 and column not in map(bare, names):
            raise row.error(f"each of {', '.join(names)} could be `{column}`. Rename the right one so.")


def _with_own_answers(
    path: StrPath, tasks: list[list[Entry]], predictions: dict[tuple[str, str, str], str]
) -> list[list[Entry]]:
    """Many files have the truth in `answer`, which is then the same for the right and the wrong."""
    mixed = [task for task in tasks if {0, 1} <= {entry.correct for entry in task} and task[0].answer]
    is_truth = all(len({entry.answer for entry in task}) == 1 for task in (tasks if predictions else mixed))
    if not predictions:
        if is_truth and len(mixed) > 1:
            raise InputError(
                f"{path}: `answer` is the same for agents that are right and wrong, so it looks like the "
                "truth. Rename it, and name the column with each agent's own answer `answer`."
            )
        return tasks
    predicted = [
        [
            entry._replace(answer=predictions.get((entry.group, entry.task, entry.agent)) or None)
            for entry in task
        ]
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


class _Signed(float):
    """This share is on the scale of 0 to 1 already, whatever the rest of the file uses."""


class _Scale:
    """Only the whole file tells whether its bare confidences are fractions or percentages."""

    def __init__(self) -> None:
        self.has_column = self.has_signs = False
        self._fraction: tuple[Row, float] | None = None
        self._highest: dict[str, tuple[Row, float]] = {}

    def read(self, row: Row, agent: str) -> float | None:
        value, signed = read_number(row, "confidence", "a number from 0 to 1, or a percentage")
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
    task, agent = read_text(row, "task"), read_text(row, "agent")
    if not (task and agent):
        raise row.error(f"no {'agent' if task else 'task'}. Fill it in, or remove the row.")
    confidence, source = scale.read(row, agent), read_text(row, "source").lower()
    if confidence is None:
        confidence, source, scale.has_signs = _Signed(UNSTATED_CONFIDENCE), "unstated", True
    # `source` is a common name for a column, so another meaning of it is no fault.
    source = sys.intern(source) if source in _SOURCES else "verbalized"
    return Entry(
        task,
        agent,
        confidence,
        read_outcome(row),
        answer=read_text(row, "answer") or None,
        group=read_text(row, "group"),
        source=source,
        version=read_text(row, "version"),
        cost=read_cost(row),
        estimated_grade=read_chance(row, "estimated_grade"),
        seconds=read_seconds(row),
        prior=read_chance(row, "prior"),
        call_fits=read_chance(row, "call_fits"),
        **read_json_cells(row),
    )
