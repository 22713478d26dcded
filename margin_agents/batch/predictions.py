"""The input's rows with the pool's answers, voted anew with all that has been learned."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from margin_agents._util.tables import Row, bare, check_writable, write_rows
from margin_agents.answers import make_kind
from margin_agents.answers.fields.values import leaves, path_name
from margin_agents.answers.jsontext import canonical
from margin_agents.batch.columns import NOTE, OURS, TRUTHS, Table
from margin_agents.batch.files import TaskFile, read_table
from margin_agents.batch.task import Result
from margin_agents.batch.template import as_text
from margin_agents.errors import InputError
from margin_agents.learning.observation import Grades
from margin_agents.records import Decision
from margin_agents.router.review import revoted
from margin_agents.store import StoredDecision

if TYPE_CHECKING:
    from margin_agents.router import Router

PAGE = 500


class Prediction(NamedTuple):
    answer: str | None
    probability: float | None
    decision: str | None
    note: str | None = None


class Predictions:
    """Keeps little of each result, since a file can be long."""

    def __init__(self, router: Router, file: TaskFile) -> None:
        self._router, self._file = router, file
        self.by_task: dict[str, Prediction] = {}
        self._unlabelled: list[str] = []
        self.table = Table(file.name, file.rows)
        if clashes := [
            one
            for one in self.table.headers
            if bare(one) in map(bare, (*OURS, NOTE)) and not self.table.is_our_output
        ]:
            raise InputError(f"The input has a column {clashes[0]!r}, which the output needs. Rename it.")

    def gathered(self, results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            if result.decision:
                self.by_task[result.task] = _prediction(result.decision)
                self._unlabelled += [result.task] * (not result.has_truth)
            else:
                why = "; ".join(f"{one.agent}: {one.error}" for one in result.failures) or "nothing to ask"
                self.by_task[result.task] = Prediction(None, None, None, f"failed: {why}"[:1000])
            yield result

    def vote_anew(self) -> None:
        """Rows with a truth keep the answer that was chosen before it was seen."""
        store, vote = self._router.store, revoted(self._router.store, self._router.options, self._file.kind)
        for start in range(0, len(self._unlabelled), PAGE):
            tasks = {self.by_task[one].decision or "": one for one in self._unlabelled[start : start + PAGE]}
            changed = []
            for stored in store.find("id", *tasks):
                task = tasks[stored.record.decision.id]
                if stored.is_graded:
                    self.by_task[task] = _reviewed(stored)
                    continue
                self.by_task[task] = _prediction((record := vote(stored.record)).decision)
                changed += [record] * (record.observation != stored.record.observation)
            if changed:
                store.revise(changed)

    @property
    def headers(self) -> list[str]:
        has_notes = any(one.note for one in self.by_task.values()) or len(self.by_task) < len(self._file.rows)
        return [*(one for one in self.table.headers if one not in (*OURS, NOTE)), *OURS, *[NOTE] * has_notes]

    def rows(self) -> Iterator[dict[str, Any]]:
        ours, ids = (
            [one for one in self.headers if one in (*OURS, NOTE)],
            (one.id for one in self._file.tasks),
        )
        for row in self._file.rows:
            own = self.by_task.get(next(ids, ""), Prediction(None, None, None, "not asked"))
            value = json.loads(own.answer) if own.answer and self._file.kind.name == "json" else own.answer
            theirs = {header: cell for header, cell in row.source.items() if header not in (*OURS, NOTE)}
            yield theirs | dict(zip(ours, (value, *own[1:]), strict=False))

    def check_path(self, path: Path, source: Path) -> None:
        """Refuse to replace anything but an earlier output in which nobody's work would be lost."""
        check_writable(path)
        if not (path.is_file() and path.stat().st_size):
            return
        if path.samefile(source):
            raise InputError(f"{path} is the input. Give --out another name.")
        old = Table("", [])
        with suppress(InputError):
            old = read_table(path)
        if not old.is_our_output:
            raise InputError(f"{path} exists, and is no earlier output. Give --out another name.")
        truths = old.named([*TRUTHS, "correct"])
        if added := [one for one in old.filled if one not in (*self.table.headers, *truths, *OURS, NOTE)]:
            raise InputError(f"{path} has a column {added[0]!r} that would be lost. Give --out another name.")
        kept = {_cells(row, truths) for row in self._file.rows}
        for row in old.rows:
            given = any(row.cell(one) is not None for one in truths) and _cells(row, truths) not in kept
            for stored in self._router.store.find("id", str(row.cell("decision"))):
                if (given and not stored.is_graded) or is_corrected(row, stored):
                    raise row.error(
                        "this was corrected, and the pool hasn't learned it. Teach it with `margin-agents "
                        "feedback --file`, or remove the file."
                    )

    def write(self, path: Path) -> None:
        delimiter = self._file.rows[0].delimiter
        write_rows(path, self.headers, self.rows(), delimiter if delimiter == ";" else ",")


def _prediction(decision: Decision) -> Prediction:
    made = Prediction(decision.answer, round(decision.probability, 4), decision.id)
    if doubtful := [path_name(field.path) for field in decision.fields if field.doubtful]:
        return made._replace(note=f"check: {', '.join(doubtful)}")
    if decision.abstained:
        return made._replace(answer=None, note=f"abstained: the best answer is {decision.answer}")
    return made


def _reviewed(stored: StoredDecision) -> Prediction:
    """What a person has said outranks the vote."""
    grades = stored.grades or Grades()
    decision, made = stored.record.decision, _prediction(stored.record.decision)
    right = [one.answer for one in decision.responses if grades.known.get(one.agent) == 1]
    if not stored.record.observation.shown:
        if truth := grades.truth or next(iter(right), None):
            return Prediction(truth, 1.0, decision.id)
    elif grades.thumb:
        return Prediction(decision.answer, 1.0, decision.id)
    elif grades.truth:
        value = reduce(_corrected, json.loads(grades.truth), json.loads(decision.answer))
        said = {path for part in json.loads(grades.truth) for path, _ in leaves(part)}
        unchecked = [one for one in decision.fields if one.path not in said]
        made = _prediction(decision.model_copy(update={"fields": unchecked, "abstained": False}))
        return made._replace(
            answer=canonical(value), probability=round(prod(one.probability for one in unchecked), 4)
        )
    if grades.thumb is False or grades.known.get(decision.agent) == 0:
        return Prediction(None, 0.0, decision.id, f"reviewed: it is not {decision.answer}")
    return made


def _cells(row: Row, truths: Sequence[str]) -> tuple[str, ...]:
    """Enough of a row to tell whether the input has its truths too."""
    return tuple(as_text(row.cell(header)) for header in (next(iter(row.source)), *truths))


def is_corrected(row: Row, stored: StoredDecision) -> bool:
    """Has somebody changed the prediction? An output from before a new vote has another probability too."""
    options, cell = stored.record.kind_options, row.cell("prediction")
    if cell is None or options is None:
        return False
    kind, written = make_kind(stored.record.decision.kind, **options), _prediction(stored.record.decision)
    ours = [written, _reviewed(stored)] if stored.is_graded else [written]
    try:
        probability = float(str(row.cell("probability")).replace(",", "."))
    except ValueError:  # it was rubbed out with the prediction
        probability = written.probability or 0
    if not any(round(one.probability or 0, 2) == round(probability, 2) for one in ours):
        return False
    try:
        return not any(one.answer and kind.same(kind.clean(cell), one.answer) for one in ours)
    except InputError:
        return True


def _corrected(value: Any, truth: Any) -> Any:
    """A record with what a partial truth says of it."""
    if isinstance(truth, dict) and isinstance(value, list):
        items = [(item, truth.get(str(place), {})) for place, item in enumerate(value)]
        return [_corrected(item, said) for item, said in items if said is not None]
    if isinstance(truth, dict) and isinstance(value, dict):
        return value | {key: _corrected(value.get(key), said) for key, said in truth.items()}
    return value if truth == {} else truth
