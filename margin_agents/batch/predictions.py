"""The input's rows with the pool's answers, voted anew with all that has been learned."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

from margin_agents._util.tables import bare
from margin_agents.answers import Kind
from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.values import path_name
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.batch.columns import ADDED, NOTE, OURS, RUNNER_UP, Table, input_cells
from margin_agents.batch.files import TaskFile
from margin_agents.batch.task import Result
from margin_agents.errors import InputError
from margin_agents.feedback.corrected import corrected_record
from margin_agents.records import Decision
from margin_agents.router import Router, store_of
from margin_agents.router.revote import revoted
from margin_agents.store import StoredDecision

PAGE = 500
OPTIONAL = (RUNNER_UP, NOTE)
"""An output has these columns only if they hold anything."""


class Prediction(NamedTuple):
    answer: str | None
    probability: float | None
    decision: str | None
    note: str | None = None
    is_checked: bool = False
    """The input has its truth, or somebody has reviewed it."""
    runner_up: str | None = None
    """This is the next likeliest label."""

    def cells(self, kind: Kind | type[Kind]) -> dict[str, Any]:
        value = json.loads(self.answer) if self.answer and kind.structured else self.answer
        cells = value, self.probability, self.decision, self.runner_up, self.note
        return dict(zip((*OURS, *OPTIONAL), cells, strict=True))


NOT_ASKED = Prediction(None, None, None, "not asked")


class Predictions:
    """It keeps little of each result, since a file can be long."""

    def __init__(self, router: Router, file: TaskFile) -> None:
        self._router, self.file = router, file
        self.by_task: dict[str, Prediction] = {}
        self._unlabelled: list[str] = []
        self._rejected: dict[str, Collection[str]] = {}
        self.table = Table(file.name, file.rows)
        clashes = [header for header in self.table.headers if bare(header) in ADDED]
        if clashes and not self.table.is_our_output:
            raise InputError(f"The input has a column {clashes[0]!r}, which the output needs. Rename it.")

    def gathered(self, results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            if result.decision:
                self.by_task[result.task] = voted(result.decision)._replace(is_checked=result.has_truth)
                if not result.has_truth:
                    self._unlabelled.append(result.task)
                if result.rejected:
                    self._rejected[result.task] = result.rejected
            else:
                why = "; ".join(f"{f.agent}: {f.error}" for f in result.failures) or "nothing to ask"
                self.by_task[result.task] = Prediction(None, None, None, f"failed: {why}"[:1000])
            yield result

    def vote_anew(self) -> None:
        """Rows with a truth keep the answer that was chosen before it was seen."""
        store = store_of(self._router)
        vote = revoted(self._router, self.file.kind)
        prompts = {task.id: task.prompt for task in self.file.tasks}
        for start in range(0, len(self._unlabelled), PAGE):
            tasks = {
                self.by_task[task].decision or "": task for task in self._unlabelled[start : start + PAGE]
            }
            changed = []
            for stored in store.find("id", *tasks):
                task = tasks[stored.record.decision.id]
                if stored.is_graded:
                    self.by_task[task] = reviewed(stored)._replace(is_checked=True)
                    continue
                record = vote(stored.record, prompts[task])
                is_rejected = record.decision.answer in self._rejected.get(task, ())
                self.by_task[task] = (_turned_down if is_rejected else voted)(record.decision)
                if record.observation != stored.record.observation:
                    changed.append(record)
            if changed:
                store.revise(changed)

    def __iter__(self) -> Iterator[Prediction]:
        """Yield one for each row of the input."""
        ids = (task.id for task in self.file.tasks)
        for _ in self.file.rows:
            yield self.by_task.get(next(ids, ""), NOT_ASKED)

    def rows(self) -> Iterator[dict[str, Any]]:
        columns = [*OURS, *(name for name in OPTIONAL if any(own.cells(Kind)[name] for own in self))]
        for row, prediction in zip(self.file.rows, self, strict=True):
            cells = prediction.cells(self.file.kind)
            yield input_cells(row) | {column: cells[column] for column in columns}


def voted(decision: Decision) -> Prediction:
    made = Prediction(decision.answer, round(decision.probability, 4), decision.id)
    if others := [label for label in decision.probabilities if label != decision.answer]:
        made = made._replace(runner_up=max(others, key=decision.probabilities.__getitem__))
    if doubtful := [path_name(field.path) for field in decision.fields if field.doubtful]:
        return made._replace(note=f"check: {', '.join(doubtful)}")
    if decision.abstained:
        return made._replace(answer=None, note=f"abstained: the best answer is {decision.answer}")
    return made


def reviewed(stored: StoredDecision) -> Prediction:
    """What a person has said outranks the vote."""
    grades, decision = stored.grades or Grades(), stored.record.decision
    right = [response.answer for response in decision.responses if grades.known.get(response.agent) == 1]
    if not stored.record.observation.shown:
        if truth := grades.truth or next(iter(right), None):
            return Prediction(truth, 1.0, decision.id)
    elif grades.thumb or grades.truth:
        value, unchecked, _ = corrected_record(stored.record, grades)
        made = voted(decision.model_copy(update={"fields": unchecked, "abstained": False}))
        probability = prod((field.probability for field in unchecked), start=1.0)
        return made._replace(answer=canonical(value), probability=round(probability, 4))
    if grades.thumb is False or grades.known.get(decision.agent) == 0:
        return _turned_down(decision)
    return voted(decision)


def _turned_down(decision: Decision) -> Prediction:
    return Prediction(None, 0.0, decision.id, f"reviewed: it is not {decision.answer}")


def still_fits(stored: StoredDecision, file: TaskFile) -> bool:
    """A review holds for the same kind of answer, and under other labels if its own is still among them."""
    record, kind, answer = stored.record, file.kind, reviewed(stored).answer
    if record.decision.kind != kind.name:
        return False
    with suppress(InputError):
        return record.kind_options == kind.options() or bool(file.labels and kind.clean(answer) == answer)
    return False
