"""The student: a scope's latest verified labels, and what they say of a new task. See docs/method.md."""

from __future__ import annotations

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import PASS_MARK, Grades, Vote
from margin_agents.answers.comparison.labels import LabelSet
from margin_agents.learning.linear.logit import Array
from margin_agents.learning.observation import Shortlist
from margin_agents.learning.student.index import Embed, index_for

MOST_EXAMPLES = 6000
"""A new process can learn so many within two seconds of its launch."""
NEIGHBOURS, RIDGE = 40, 0.5
SHORTLIST = 12
PSEUDO_COUNT = 4
"""What an agent's label means starts from so many made-up cases, in which its mistakes are spread evenly."""

AgentVersion = tuple[str, str]


class Example(NamedTuple):
    """A task whose outcome is known, at least in part."""

    answers: Mapping[AgentVersion, str]
    truth: str | None
    wrong: frozenset[str] = frozenset()
    """Without a truth, these labels are known to be wrong."""
    number: int = 0
    """This is its place in the scope's log."""
    decision: str = ""

    @classmethod
    def of(
        cls, labels: Sequence[str], votes: Sequence[Vote], answers: Sequence[str], grades: Grades
    ) -> Example | None:
        """A guess makes no example, since the student would learn the pool's own opinion from it."""
        pairs = list(zip(votes, answers, strict=False))
        graded = {answer: grades.known[vote.agent] for vote, answer in pairs if vote.agent in grades.known}
        if grades.is_guess or not graded:
            return None
        wrong = frozenset(answer for answer, grade in graded.items() if grade < PASS_MARK)
        right = graded.keys() - wrong or (set(labels) - wrong if len(labels) == len(wrong) + 1 else ())
        truth = grades.truth if grades.label is None else labels[grades.label]
        truth = truth or (next(iter(right)) if len(right) == 1 else None)
        given = {(vote.agent, vote.version): answer for vote, answer in pairs if not vote.is_students}
        return cls(given, truth, frozenset() if truth else wrong)


class Lesson(NamedTuple):
    name: Hashable
    example: Example | None
    """Without one, the student drops what it has under this name."""
    text: str | None = None


def name_of(key: str | None, task: str | None) -> int | None:
    """A task that is asked again under its key keeps its name, so it counts once and never helps itself."""
    return hash((key, task)) if key and task else None


class Student:
    """All that it knows follows from its examples, so a new process learns the same from the store."""

    def __init__(self, embed: Embed | None = None) -> None:
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, int] = OrderedDict()
        self._examples: dict[int, Example] = {}
        self._free: list[int] = []
        self._index = index_for(embed)
        self.has_texts = False
        self._truths: defaultdict[Hashable, Counter[str | None]] = defaultdict(Counter)
        """They are counted for all tasks under `None`, and under each agent together with its label."""
        self._records: Counter[tuple[AgentVersion, bool]] = Counter()

    def __len__(self) -> int:
        return len(self._slots)

    def learn(self, lessons: Sequence[Lesson]) -> None:
        """Take each example in the place of any other with its name. The oldest ones make room."""
        texts = list(dict.fromkeys(text for _, example, text in lessons if example and text and text.strip()))
        readings: dict[str | None, Any] = dict(zip(texts, self._index.read(texts), strict=True))
        for name, example, text in lessons:
            with self._lock:
                self._drop(name)
                if example is None:
                    continue
                if len(self._slots) >= MOST_EXAMPLES:
                    self._drop(next(iter(self._slots)))
                self._slots[name] = slot = self._free.pop() if self._free else len(self._slots)
                self._examples[slot] = example
                self._count(example, 1)
                if text in readings:
                    self._index.add(slot, readings[text])
                    self.has_texts = True

    def drop_until(self, number: int) -> None:
        with self._lock:
            while self._slots and self._examples[next(iter(self._slots.values()))].number <= number:
                self._drop(next(iter(self._slots)))

    def forget(self, agent: str) -> None:
        with self._lock:
            for slot, example in self._examples.items():
                others = {own: answer for own, answer in example.answers.items() if own[0] != agent}
                self._examples[slot] = example._replace(answers=others)
                self._count(example, -1)
                self._count(self._examples[slot], 1)

    def consult(self, labels: LabelSet, text: str, name: Hashable = None) -> Advice:
        """Score each label by kernel ridge regression on the most similar texts."""
        if not (self.has_texts and text.strip()):
            return Advice(self, labels, name, np.zeros(len(labels.names)), [])
        [reading] = self._index.read([text])
        with self._lock:
            slots, similarities = self._index.nearest(reading, NEIGHBOURS, self._slots.get(name))
            found = [self._examples[slot] for slot in slots]
        shares = np.linalg.solve(similarities[:-1, :-1] + RIDGE * np.eye(len(slots)), similarities[-1, :-1])
        scores = np.zeros(len(labels.names))
        for example, share in zip(found, shares.tolist(), strict=True):
            for label, target in [(example.truth, 1), *((label, -0.5) for label in example.wrong)]:
                if label in labels.places:
                    scores[labels.places[label]] += share * target
        return Advice(self, labels, name, scores, [own for own in found if own.truth in labels.places])

    def counts(self, labels: LabelSet, votes: Sequence[Vote], name: Hashable) -> tuple[Array, Array]:
        """Say how frequent each label is, and for each vote how much more often than expected it was true."""
        size = len(labels.names)
        confusions = np.zeros((len(votes), size))
        with self._lock, self._without(name):
            seen = self._counted(None, labels)
            for row, vote in zip(confusions, votes, strict=True):
                agent, said = (vote.agent, vote.version), labels.names[vote.label or 0]
                if truths := self._truths.get((agent, said)):
                    right, wrong = self._records[agent, True], self._records[agent, False]
                    accuracy = (right + 1.4) / (right + wrong + 2)
                    expected = np.full(size, (1 - accuracy) / (size - 1))
                    expected[vote.label] = accuracy
                    found = self._counted((agent, said), labels) / expected
                    row[:] = np.log((found + PSEUDO_COUNT) / (truths.total() + PSEUDO_COUNT))
        return np.log((seen + 2) / (seen.mean() + 2)), confusions

    def _counted(self, under: Hashable, labels: LabelSet) -> Array:
        counts = np.zeros(len(labels.names))
        for label, count in self._truths.get(under, Counter()).items():
            if label in labels.places:
                counts[labels.places[label]] = count
        return counts

    @contextmanager
    def _without(self, name: Hashable) -> Iterator[None]:
        """A task that is asked again must not be answered from its own outcome."""
        same = [self._examples[self._slots[name]]] if name in self._slots else []
        for example in same:
            self._count(example, -1)
        try:
            yield
        finally:
            for example in same:
                self._count(example, 1)

    def _drop(self, name: Hashable) -> None:
        if (slot := self._slots.pop(name, None)) is not None:
            self._count(self._examples.pop(slot), -1)
            self._index.remove(slot)
            self._free.append(slot)

    def _count(self, example: Example, step: int) -> None:
        for under in (None, *example.answers.items()):
            truths = self._truths[under]
            truths[example.truth] += step
            if not truths[example.truth]:
                del truths[example.truth]
            if not truths:
                del self._truths[under]
        for agent, answer in example.answers.items():
            if example.truth or answer in example.wrong:
                self._records[agent, answer == example.truth] += step


@dataclass(frozen=True)
class Advice:
    """What the student makes of one task."""

    student: Student
    labels: LabelSet
    name: Hashable
    scores: Array
    """They go by label, and run from about 0 to 1. All are 0 without a similar text."""
    similar: Sequence[Example]
    """The closest comes first."""

    def shortlist(self, votes: Sequence[Vote]) -> Shortlist:
        """Pick the labels that the agents gave and those that anything speaks for, and describe them."""
        heard = [vote for vote in votes if not vote.is_students]
        frequencies, confusions = self.student.counts(self.labels, heard, self.name)
        merits = 6 * self.scores + 0.1 * frequencies + confusions.sum(axis=0) / max(len(heard), 1)
        given = {vote.label or 0 for vote in votes}
        for vote in heard:
            for label, probability in vote.probabilities:
                merits[label] += probability**0.25
            if self.labels.is_ordered:
                merits -= abs(np.arange(len(merits)) - (vote.label or 0)) / len(heard)
        merits[list(given)] = np.inf
        picked = np.argsort(-merits, kind="stable")[: max(SHORTLIST, len(given) + 1)]
        blank = Shortlist(len(merits), self.labels.is_ordered, picked.tolist())
        scores, frequencies, *rows = blank.rows_of([self.scores, frequencies, *confusions]).round(2).tolist()
        by_agent = {vote.agent: row for vote, row in zip(heard, rows, strict=True) if any(row)}
        return blank._replace(scores=scores, frequencies=frequencies, confusions=by_agent)
