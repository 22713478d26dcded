"""The scorer for records: it chooses each field, and learns from what is said of some or all of them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, FieldChances, Grades, Vote
from margin_agents.answers.comparison.fields.grading import Marks, marks_if_right
from margin_agents.answers.comparison.fields.slots import NEEDS, NO_VOTE, Column
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.features import logit
from margin_agents.learning.linear.logit import Array, BayesianLogit, Drift
from margin_agents.learning.observation import Observation
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.scorers.base import Scorer, Scores
from margin_agents.learning.scorers.fields.known import Field, KnownFields, Skill, Weight
from margin_agents.learning.scorers.fields.options import NONE, Flags, Options
from margin_agents.learning.scorers.fields.vote import FieldVote

CORRELATION = 0.1
"""A document's fields are correlated, so however many it has, it teaches at most as much as ten."""
RECORD_WEIGHTS = {
    "constant": (0.0, 0.5),
    "product": (0.7, 0.05),  # This takes the fields' probabilities to be independent.
    "weakest": (0.3, 0.05),
}
RECORD_PRIOR = BayesianLogit.new(RECORD_WEIGHTS.values())
RECORD_DRIFT = Drift.toward(RECORD_PRIOR, 0.001)


class Lesson(NamedTuple):
    """What feedback says of each slot."""

    observed: Array
    """This is the chance that each option is the right one."""
    graded: Flags
    certainty: Array
    signs: Array
    """These are the record's features, over the fields that were checked."""
    all_right: float


class FieldScores(Scores):
    def __init__(self, scorer: "FieldScorer", observation: Observation, roster: Roster) -> None:
        super().__init__(observation, roster)
        columns = [vote.column for vote in observation.votes if vote.column]
        self.options = options = Options(columns, self.features, observation.unheard)
        scores = scorer.vote.scores(options) + scorer.known.scores(options)
        self._record, self._scores = scorer.record, np.where(options.possible, scores, -np.inf)
        odds = np.exp(self._scores - self._scores.max(axis=1, keepdims=True))
        self.by_option: Array = odds / odds.sum(axis=1, keepdims=True)

    def candidates(self, rule: VoteRule) -> list[Candidate]:
        """The merged record comes first, and then each agent's whole record."""
        merged = self._merged(rule)
        expected = self._expected(merged)
        order = sorted(range(len(expected)), key=lambda vote: (-round(expected[vote], 9), self.names[vote]))
        return [Candidate(None, merged), *(Candidate(vote, self.options.columns[vote]) for vote in order)]

    def probability(self, candidate: Candidate) -> float:
        column = _column(candidate)
        own = self._chances_of(column)[self._counted(column)]
        return min(self._record.probability(_signs(own)), *own.tolist(), 1.0)

    def weights(self) -> list[float]:
        return self._expected(self._merged("learned"))

    def chances(self, grades: Grades) -> list[float]:
        if not grades.doubts_record or (lesson := self.lesson(grades)) is None:
            return self.weights()
        right = np.einsum("so,sov->v", lesson.observed[lesson.graded], self.options.behind[lesson.graded])
        return list((right / lesson.graded.sum()).clip(0, 1).tolist())

    def information(self) -> float:
        chances = self._chances_of(self._merged("learned"))
        return math.log1p(float(chances @ (1 - chances)))

    def speaker(self, candidate: Candidate) -> int:
        """For the merged record, it is the vote that gave most of its fields."""
        if candidate.vote is not None:
            return candidate.vote
        column = _column(candidate)
        counted = self._counted(column)
        given = np.einsum("so,sov->v", self._picked(column)[counted], self.options.behind[counted]).tolist()
        return min(range(len(given)), key=lambda n: (-given[n], -self.calibrated[n], self.names[n]))

    def lead(self, candidate: Candidate) -> float:
        """A record leads by as much as it does in its closest vote."""
        column = _column(candidate)
        picked = self._picked(column) > 0
        rivals = np.where(self.options.voted & ~picked, self._scores, 0).max(axis=1)
        leads = np.where(picked, self._scores, 0).sum(axis=1) - rivals
        return float(leads[self._counted(column)].min(initial=math.inf))

    def expected_grade(self, candidate: Candidate) -> float:
        return fmean(self._chances_of(_column(candidate)).tolist())

    def is_doubtful(
        self, candidate: Candidate, probability: float, max_error: float, budget: ErrorBudget
    ) -> bool:
        """Each field must meet `max_error` by itself, and enough fields must have been graded to show it."""
        graded = self.roster.outcomes * self._counted(_column(candidate)).sum()
        return bool(graded * max_error < 1 or self.fields(candidate, abstained=True).doubts)

    def fields(self, candidate: Candidate, *, abstained: bool) -> FieldChances:
        column, max_error = _column(candidate), self.observation.max_error
        chances = self._chances_of(column).tolist()
        probabilities: list[float] = []
        for slot, chance in zip(column.slots, chances, strict=True):
            probabilities.append(chance * (probabilities[slot.parent] if probabilities else 1))
        # Leaving an item out is an answer too, and can be in doubt.
        doubts = {
            index
            for index, (slot, group) in enumerate(zip(column.slots, column.groups, strict=True))
            if abstained and max_error and slot.compared and group != NO_VOTE
            if 1 - (chances if slot.role == "item" else probabilities)[index] > max_error
        }
        return FieldChances(chances, probabilities, doubts)

    def lesson(self, grades: Grades) -> Lesson | None:
        shown = self.observation.shown or self._merged("learned")
        marks, thumb = grades.marks, grades.thumb
        if marks is None and thumb is None:
            marks, thumb = _from_outcomes(
                self.options.columns, list(map(grades.known.get, self.names)), shown
            )
        picked, in_shown, own = self._picked(shown), self._counted(shown), self._chances_of(shown)
        observed, graded = _observed(self.options, marks)
        checked, certainty = graded & in_shown, np.ones(len(own))
        all_right = not (marks and marks.missed) and bool((observed * picked).sum(axis=1)[checked].all())
        outcome = float(all_right)
        if thumb is not None and thumb < 1 and all_right:
            # The fault is in one of the other fields, but nobody said which.
            rest = in_shown & ~graded
            product = min(float(own[rest].prod()), 1 - 1e-9)
            if_wrong = (self.by_option[rest] - product * picked[rest]) / (1 - product)
            observed[rest] = thumb * picked[rest] + (1 - thumb) * if_wrong
            certainty[rest], graded, checked, outcome = product, graded | rest, in_shown, thumb
        return Lesson(observed, graded, certainty, _signs(own[checked]), outcome) if graded.any() else None

    def _merged(self, rule: VoteRule) -> Column:
        """Take the best option with a vote, in each slot that the choices above it lead to."""
        options, ranks = self.options, np.argsort(np.argsort(self.names))
        scores = options.behind @ self.calibrated if rule == "margin" else self._scores
        first_by_name = (options.behind * (len(ranks) - ranks)).max(axis=2) / len(ranks)
        best = np.where(options.voted, scores.round(8) + 1e-9 * first_by_name, -np.inf).argmax(axis=1)
        chosen: list[int] = []
        for slot, group, has_votes in zip(
            options.slots, best.tolist(), options.counts.sum(axis=1), strict=True
        ):
            is_reached = slot.parent < 0 or chosen[slot.parent] == NEEDS[slot.role]
            chosen.append(group if is_reached and has_votes else NO_VOTE)
        return Column(options.slots, tuple(chosen), {})

    def _picked(self, column: Column) -> Array:
        picked: Array = np.eye(self._scores.shape[1])[list(column.groups)]
        return picked

    def _counted(self, column: Column) -> Flags:
        return self.options.counted & (np.array(column.groups) >= 0)

    def _chances_of(self, column: Column) -> Array:
        chances: Array = (self.by_option * self._picked(column)).sum(axis=1) * (np.array(column.groups) >= 0)
        return chances

    def _expected(self, column: Column) -> list[float]:
        """Give the share of each vote's fields that is likely to be right."""
        counted = self._counted(column)
        right = np.einsum("so,sov->v", self.by_option[counted], self.options.behind[counted])
        return list((right / max(counted.sum(), 1)).tolist())


@dataclass(frozen=True)
class FieldScorer(Scorer[FieldScores]):
    name = "field"

    vote: FieldVote = field(default_factory=FieldVote.new)
    known: KnownFields = field(default_factory=KnownFields)
    record: BayesianLogit = RECORD_PRIOR

    @staticmethod
    def takes(votes: Sequence[Vote]) -> bool:
        return votes[0].column is not None

    @staticmethod
    def agreement(votes: Sequence[Vote]) -> Array:
        groups = np.array([vote.column.groups for vote in votes if vote.column])
        alike: Array = (groups[:, None] == groups[None]).mean(axis=2)
        return alike

    def predict(self, observation: Observation, roster: Roster) -> FieldScores:
        return FieldScores(self, observation, roster)

    def learn(self, scores: FieldScores, grades: Grades) -> Self:
        if (lesson := scores.lesson(grades)) is None:
            return self
        options, chances = scores.options, scores.by_option
        weights = lesson.graded / (1 + CORRELATION * (lesson.graded.sum() - 1))
        surprise = (lesson.observed - chances) * weights[:, None]
        return type(self)(
            self.vote.after(options, chances, surprise, weights * lesson.certainty),
            self.known.after(options, chances, lesson.observed, lesson.graded, scores.roster.outcomes),
            self.record.updated_once(lesson.signs, lesson.all_right).drifted(RECORD_DRIFT),
        )

    def strength(self, agent: int, roster: Roster) -> tuple[float, float]:
        return self.vote.strength(agent, roster.state(agent).trust.overall.accuracy)

    @property
    def agents(self) -> Sequence[int]:
        return self.vote.agents

    def without(self, gone: Collection[int]) -> Self:
        return type(self)(self.vote.without(gone), self.known.without(gone), self.record)

    def field_accuracies(self, agent: int) -> Mapping[str, tuple[int, float]]:
        skills = ((name, known.skills.get(agent)) for name, known in self.known.by_name.items())
        return {name: (skill.outcomes, skill.accuracy) for name, skill in skills if skill}

    def stored(self) -> dict[str, Any]:
        if not self.agents:
            return {}
        known = {
            name: [*own.offset, own.outcomes, own.last_outcome]
            + [[index, *skill.weight, skill.outcomes, skill.accuracy] for index, skill in own.skills.items()]
            for name, own in self.known.by_name.items()
        }
        record = self.record.stored(list(RECORD_WEIGHTS))
        return {"fields": {"vote": self.vote.stored(), "record": record, "known": known}}

    @classmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        if not (data := data.get("fields") or {}):
            return cls()
        known = {
            name: Field(
                Weight(*row[:2]), {own[0]: Skill(Weight(*own[1:3]), *own[3:5]) for own in row[4:]}, *row[2:4]
            )
            for name, row in data["known"].items()
        }
        record = RECORD_PRIOR.restored(data["record"], list(RECORD_WEIGHTS))
        return cls(FieldVote.restored(data["vote"]), KnownFields(known), record)


def _column(candidate: Candidate) -> Column:
    assert candidate.column
    return candidate.column


def _from_outcomes(
    columns: Sequence[Column], grades: Sequence[float | None], shown: Column
) -> tuple[Marks | None, float | None]:
    """Work out what grades of whole records, such as a verifier's, say of the fields and the shown record."""
    graded = list(zip(columns, grades, strict=True))
    passed = [set(marks_if_right(column).right.items()) for column, grade in graded if grade == 1]
    failed = any(grade == 0 and column.groups == shown.groups for column, grade in graded)
    agreed = set.intersection(*passed) if passed else None
    return Marks(dict(agreed)) if agreed else None, False if failed else None


def _observed(options: Options, marks: Marks | None) -> tuple[Array, Flags]:
    observed = np.zeros(options.counts.shape)
    for index, group in marks.right.items() if marks else ():
        is_option = 0 <= group < len(observed[index]) and options.possible[index, group]
        observed[index, group if is_option else NONE] = 1
    return observed, options.counted & observed.any(axis=1) & options.voted.any(axis=1)


def _signs(chances: Array) -> Array:
    """Give the features of a record's probability, in the order of `RECORD_WEIGHTS`."""
    return np.array([1, logit(float(chances.prod()), 1e-4), logit(float(chances.min(initial=1)), 1e-4)])
