"""Recorded answers with their outcomes, task by task."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margin_agents.answers.comparison.evidence import PASS_MARK, Grades, Likeness, Vote
from margin_agents.answers.comparison.fields.grading import Marked
from margin_agents.answers.comparison.labels import LabelSet
from margin_agents.errors import InputError
from margin_agents.learning.calibration import Settings
from margin_agents.learning.observation import CheckGrades
from margin_agents.records import Probability

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


_label_set = lru_cache(maxsize=16)(LabelSet)


class Labelled(NamedTuple):
    """A labelling task has these beyond its answers."""

    choices: tuple[str, ...]
    ordered: bool = False
    grades: Mapping[str, Probability] = {}
    """These labels were graded, whether or not an agent gave them."""
    text: str = ""

    @property
    def labels(self) -> LabelSet:
        return _label_set(self.choices, self.ordered)

    def grade(self, label: str) -> float | None:
        return self.grades.get(label, 0.0 if 1 in self.grades.values() else None)


class Lesson(NamedTuple):
    """This is one event of a scope's log."""

    delay: int
    """So many more tasks were decided before it came."""
    number: int
    type: str
    grades: Grades


class Entry(NamedTuple):
    """This is one agent's answer to one task."""

    task: str
    agent: str
    confidence: float
    correct: float | None
    """It is from 0 to 1, or `None` if feedback left it open."""
    answer: str | None = None
    group: str = ""
    source: str = "verbalized"
    version: str = ""
    cost: float | None = None
    likeness: Likeness | None = None
    fields: Marked | None = None
    estimated_grade: float | None = None
    """It is right with this chance. It is set if nobody graded it, and the graded are no fair sample."""
    seconds: float | None = None
    time: str | None = None
    """The decision was made at this time. Only an export has it."""
    prior: float | None = None
    checks: CheckGrades | None = None
    lessons: Sequence[Lesson] | None = None
    """These teach in the place of `correct`, where a task has them. All its entries have the same."""
    labelled: Labelled | None = None
    """All of a task's entries have the same."""
    probabilities: Mapping[str, float] | None = None
    call_fits: float | None = None
    """It is 1 for a valid tool call, and 0 for an invalid one."""


@dataclass(frozen=True, eq=False)
class Trace:
    """The arrays have one item per entry, task after task. Entries are called rows there."""

    name: str
    tasks: Sequence[Sequence[Entry]] = field(repr=False)
    chronological: bool = False
    """The tasks are in the order in which they happened, so they aren't shuffled unless that is asked for."""
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def rows(self) -> list[Entry]:
        return [entry for task in self.tasks for entry in task]

    @cached_property
    def agents(self) -> list[str]:
        return sorted({entry.agent for entry in self.rows})

    @cached_property
    def starts(self) -> Ints:
        """This has each task's first row."""
        return np.searchsorted(self.task, np.arange(len(self.tasks)))

    @cached_property
    def task(self) -> Ints:
        return np.repeat(np.arange(len(self.tasks)), [len(task) for task in self.tasks])

    @cached_property
    def agent(self) -> Ints:
        numbers = {agent: number for number, agent in enumerate(self.agents)}
        return np.array([numbers[entry.agent] for entry in self.rows])

    @cached_property
    def state(self) -> Ints:
        """Calibration is kept per agent, version and source of confidence."""
        return np.array(_numbered((entry.agent, entry.version, entry.source) for entry in self.rows))

    @cached_property
    def answer(self) -> Ints:
        """Rows that agree share a number, which no other task uses."""
        groups: Ints = np.array([vote.group for votes in self.votes for vote in votes])
        return self.starts[self.task] + groups

    @cached_property
    def confidence(self) -> Floats:
        return np.array([entry.confidence for entry in self.rows])

    @cached_property
    def correct(self) -> Floats:
        """It is NaN where it is unknown. Indirect feedback is no fair sample, so there estimates count."""
        is_indirect = self.rows[0].lessons is not None
        return self.grade if is_indirect else np.array([entry.correct for entry in self.rows], dtype=float)

    @cached_property
    def grade(self) -> Floats:
        """This is `correct`, or else the estimate."""
        return np.array(
            [entry.estimated_grade if entry.correct is None else entry.correct for entry in self.rows], float
        )

    @cached_property
    def is_estimated(self) -> Flags:
        return np.array([entry.correct is None and entry.estimated_grade is not None for entry in self.rows])

    @cached_property
    def votes(self) -> list[tuple[Vote, ...]]:
        return [votes_in(task) for task in self.tasks]

    @cached_property
    def exclusive(self) -> bool:
        """No task has two different answers that are both right, or that could be."""
        if any(entry.likeness for entry in self.rows):
            return False
        whole = (task for task in self.tasks if not task[0].fields)
        right = [{entry.answer for entry in task if (entry.correct or 0) >= PASS_MARK} for task in whole]
        return all(len(answers - {None}) <= 1 for answers in right)

    @cached_property
    def by_field(self) -> Flags:
        """On these tasks, a grade is a share of fields."""
        return np.array([bool(task[0].fields and task[0].fields.marks) for task in self.tasks])

    @cached_property
    def comparable(self) -> bool:
        """Where agents differed, does feedback mostly say more than how the shown answer did?"""
        answers = np.bincount(self.answer, minlength=len(self.rows))
        graded = np.bincount(self.answer, ~np.isnan(self.grade), len(self.rows))
        contested, compared = (
            np.count_nonzero(self.per_task(counts > 0) > 1) for counts in (answers, graded)
        )
        return bool(compared >= contested / 2)

    @cached_property
    def prices(self) -> dict[str, float | None]:
        """This has each agent's mean cost per answer."""
        costs: dict[str, list[float]] = {agent: [] for agent in self.agents}
        for entry in self.rows:
            if entry.cost is not None:
                costs[entry.agent].append(entry.cost)
        return {agent: math.fsum(known) / len(known) if known else None for agent, known in costs.items()}

    @cached_property
    def seconds(self) -> Floats:
        """It is NaN where it is unknown."""
        return np.array([entry.seconds for entry in self.rows], dtype=float)

    def per_task(self, values: NDArray[Any]) -> Floats:
        """Add up the values of each task's rows."""
        return np.add.reduceat(values.astype(float), self.starts)

    def of_agents(self, agents: Collection[str]) -> Trace:
        for agent in agents:
            _check_among(agent, self.agents, f"{self.name} has no agent")
        tasks = ([entry for entry in task if entry.agent in agents] for task in self.tasks)
        return replace(self, tasks=[task for task in tasks if task])

    def in_group(self, group: str) -> list[Sequence[Entry]]:
        groups = sorted({task[0].group for task in self.tasks} - {""})
        if not groups:
            raise InputError(
                f"{self.name} has no groups. Give a trace with the column `group`; a store keeps none."
            )
        _check_among(group, groups, f"{self.name} has no group")
        return [task for task in self.tasks if task[0].group == group]


def votes_in(entries: Sequence[Entry]) -> tuple[Vote, ...]:
    """An unknown answer agrees with no other. Going by its outcome would give the outcome away."""
    groups: dict[int | str, int] = {}
    votes = []
    for index, entry in enumerate(entries):
        group = groups.setdefault(index if entry.answer is None else entry.answer, len(groups))
        column = entry.fields.column if entry.fields else None
        votes.append(
            Vote(
                entry.agent,
                group,
                entry.confidence,
                entry.source,
                entry.version,
                entry.likeness,
                column,
                fits=entry.call_fits != 0,
                checksum="unknown" if entry.call_fits else "",
                prior=entry.prior,
            )
        )
        if entry.labelled:
            votes[-1] = entry.labelled.labels.placed(votes[-1], entry.answer or "", entry.probabilities)
    return tuple(votes)


def grades_of(entries: Sequence[Entry]) -> Grades:
    known = {entry.agent: entry.correct for entry in entries if entry.correct is not None}
    marks = entries[0].fields.marks if entries[0].fields else None
    label = None
    if labelled := entries[0].labelled:
        said = {entry.answer for entry in entries}
        unsaid = {name for name, grade in labelled.grades.items() if grade == 1} - said
        label = labelled.labels.places[unsaid.pop()] if unsaid else None
    return Grades(known, winner_only=len(known) < len(entries), marks=marks, label=label)


def _numbered(keys: Iterable[object]) -> list[int]:
    numbers: dict[object, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _check_among(name: str, names: list[str], problem: str) -> None:
    if name not in names:
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(map(repr, names[:40]))}."
        raise InputError(f"{problem} {name!r}. {hint}")
