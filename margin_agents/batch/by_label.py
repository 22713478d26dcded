"""A labelling run's figures by label, its learning curve, and the given labels that look wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from margin_agents.batch.files import TaskFile
from margin_agents.batch.predictions import PAGE
from margin_agents.batch.task import Result
from margin_agents.records import BLAMELESS
from margin_agents.router import Router, store_of
from margin_agents.router.revote import revoted

STEPS, SHORTEST_STEP = 10, 20
MOST_SUSPECTS = 100


@dataclass(frozen=True)
class LabelScore:
    rows: int
    """So many rows have this label as their truth."""
    predicted: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Step:
    """This is a stretch of the run. Each task was answered before its truth was seen."""

    tasks: int
    """It ends after so many."""
    pool: float
    best_agent: float | None
    """This is the accuracy here of the agent that was best over the whole run, where it was asked."""


@dataclass(frozen=True)
class Suspect:
    task: str
    given: str
    likelier: str
    probability: float


@dataclass(frozen=True)
class LabelFigures:
    labels: dict[str, LabelScore]
    confusion: dict[str, dict[str, int]]
    """This counts the pool's answers by the truth, and then by the answer."""
    curve: list[Step]
    best_agent: str | None
    suspects: list[Suspect]
    """The pool, with all that it has learned from the other rows, doubts these most."""

    def mistakes(self) -> list[tuple[str, str, int]]:
        """List each truth with a label that it was taken for, the commonest first."""
        pairs = (
            (truth, *own) for truth, row in self.confusion.items() for own in row.items() if own[0] != truth
        )
        return sorted(pairs, key=lambda pair: (-pair[2], pair))


class _Row(NamedTuple):
    task: str
    truth: str
    answer: str | None
    decision: str | None
    grades: dict[str, float]


class LabelTally:
    """It keeps little of each result, since a file can be long."""

    def __init__(self, router: Router, file: TaskFile) -> None:
        self._router, self._file, self._rows = router, file, list[_Row]()

    def gathered(self, results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            if result.truth is not None:
                decision = result.decision
                answer = decision.answer if decision and not decision.abstained else None
                # A row may accept several labels.
                truth = answer if answer and result.correct else result.truth
                grades = {failure.agent: 0.0 for failure in result.failures if failure.cause not in BLAMELESS}
                grades |= {own.agent: result.grades[own.agent] for own in result.responses}
                self._rows.append(_Row(result.task, truth, answer, decision.id if decision else None, grades))
            yield result

    def figures(self) -> LabelFigures | None:
        if not (rows := self._rows) or not self._file.kind.comparison(None).labels:
            return None
        pairs = Counter((row.truth, row.answer) for row in rows)
        truths, answers = Counter(row.truth for row in rows), Counter(row.answer for row in rows)
        scores = {
            label: LabelScore(
                truths[label],
                answers[label],
                _share(pairs[label, label], truths[label]),
                _share(pairs[label, label], answers[label]),
            )
            for label in self._file.labels
        }
        confusion: dict[str, dict[str, int]] = {}
        for (truth, answer), count in pairs.most_common():
            if answer is not None:
                confusion.setdefault(truth, {})[answer] = count
        agents = sorted({agent for row in rows for agent in row.grades})
        best = max(agents, key=lambda agent: sum(row.grades.get(agent, 0) for row in rows), default=None)
        return LabelFigures(scores, confusion, list(_curve(rows, best)), best, self._suspects())

    def _suspects(self) -> list[Suspect]:
        doubted = {
            row.decision: row
            for row in self._rows
            if row.decision and (row.answer != row.truth or not all(row.grades.values()))
        }
        prompts, vote = (
            {task.id: task.prompt for task in self._file.tasks},
            revoted(self._router, self._file.kind),
        )
        ids, found = list(doubted), []
        for start in range(0, len(ids), PAGE):
            for stored in store_of(self._router).find("id", *ids[start : start + PAGE]):
                row = doubted[stored.record.decision.id]
                now = vote(stored.record, prompts[row.task]).decision
                if now.answer != row.truth and now.probability > 0.5:
                    found.append(Suspect(row.task, row.truth, now.answer, now.probability))
        return sorted(found, key=lambda suspect: -suspect.probability)[:MOST_SUSPECTS]


def _curve(rows: Sequence[_Row], best: str | None) -> Iterator[Step]:
    steps = max(min(len(rows) // SHORTEST_STEP, STEPS), 1)
    for start, end in pairwise(len(rows) * step // steps for step in range(steps + 1)):
        grades = [row.grades[best] for row in rows[start:end] if best in row.grades]
        right = sum(row.answer == row.truth for row in rows[start:end])
        yield Step(end, right / (end - start), _share(sum(grades), len(grades)))


def _share(part: float, whole: int) -> float | None:
    return part / whole if whole else None
