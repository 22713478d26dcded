"""Choosing each field of a record, and learning from what reviewers say of some or all of them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from margin_agents.answers.comparison.fields.grading import Marks, marks_if_right
from margin_agents.answers.comparison.fields.slots import NEEDS, NO_VOTE, Column, Slot
from margin_agents.learning.features import logit
from margin_agents.learning.linear.logit import Array, BayesianLogit, sigmoid
from margin_agents.learning.scorers.fields.known import KnownFields
from margin_agents.learning.scorers.fields.options import NONE, Flags, Options
from margin_agents.learning.scorers.fields.vote import FieldVote

CORRELATION = 0.1
"""Between the fields of one document. However many it has, it teaches at most as much as ten others' one."""
RECORD_WEIGHTS = {
    "constant": (0.0, 0.5),
    "product": (0.7, 0.05),  # the fields' probabilities, as if they were independent
    "weakest": (0.3, 0.05),
}
RECORD_PRIOR = BayesianLogit.new(RECORD_WEIGHTS.values())
RECORD_DRIFT = 0.001


class FieldPrediction(NamedTuple):
    """The first three go by slot."""

    chosen: list[int]
    chances: list[float]
    """That the choice is right, if those above it are."""
    probabilities: list[float]
    """That it is right, with all those above it."""
    record: float
    lead: float
    """In the closest vote."""
    shares: list[float]
    """By vote, how many of its answers were chosen."""
    expected: list[float]
    """By vote, the share of its answers that is likely to be right."""

    def column(self, slots: tuple[Slot, ...]) -> Column:
        return Column(slots, tuple(self.chosen), {})


@dataclass(frozen=True)
class FieldModel:
    vote: FieldVote = field(default_factory=FieldVote.new)
    known: KnownFields = field(default_factory=KnownFields)
    record: BayesianLogit = RECORD_PRIOR

    def predict(
        self, options: Options, names: Sequence[str], shown: Column | None, *, by_eq_8: bool
    ) -> FieldPrediction:
        """With `shown`, the probabilities are of that record."""
        scores = self._scores(options)
        chances = _softmax(scores)
        summed = options.behind @ [one.calibrated for one in options.votes]
        chosen = list(shown.groups) if shown else _chosen(options, summed if by_eq_8 else scores, names)
        reached, picked = np.array(chosen) >= 0, np.eye(scores.shape[1])[chosen]
        own = (chances * picked).sum(axis=1) * reached
        probabilities: list[float] = []
        for slot, chance in zip(options.slots, own.tolist(), strict=True):
            probabilities.append(chance * (probabilities[slot.parent] if probabilities else 1))
        counted = options.counted & reached
        rival = np.where(options.voted & (picked == 0), scores, 0).max(axis=1)
        leads = (np.where(picked > 0, scores, 0).sum(axis=1) - rival)[counted]
        return FieldPrediction(
            chosen,
            own.tolist(),
            probabilities,
            min(
                float(sigmoid(_record_features(own[counted]) @ self.record.mean)), *own[counted].tolist(), 1.0
            ),
            float(leads.min(initial=math.inf)),
            np.einsum("so,sov->v", picked[counted], options.behind[counted]).tolist(),
            (
                np.einsum("so,sov->v", chances[counted], options.behind[counted]) / max(counted.sum(), 1)
            ).tolist(),
        )

    def after(
        self, options: Options, shown: Column, marks: Marks | None, thumb: bool | None, now: int
    ) -> tuple[FieldModel, list[float]]:
        """Also returns the share of its answers that each vote is likely to have right."""
        chances = _softmax(self._scores(options))
        picked, in_shown = (
            np.eye(chances.shape[1])[list(shown.groups)],
            options.counted & (np.array(shown.groups) >= 0),
        )
        own = (chances * picked).sum(axis=1)
        observed, graded = _observed(options, marks)
        checked, certainty = graded & in_shown, np.ones(len(own))
        all_right = not (marks and marks.missed) and bool((observed * picked).sum(axis=1)[checked].all())
        if thumb is False and all_right:  # the fault is in one of the other fields, but nobody said which
            rest = in_shown & ~graded
            product = min(float(own[rest].prod()), 1 - 1e-9)
            observed[rest] = (chances[rest] - product * picked[rest]) / (1 - product)
            certainty[rest], graded, checked, all_right = product, graded | rest, in_shown, False
        if not graded.any():
            return self, []
        weights = graded / (1 + CORRELATION * (graded.sum() - 1))
        vote = self.vote.after(options, chances, (observed - chances) * weights[:, None], weights * certainty)
        record = self.record.updated_each(_record_features(own[checked])[None], np.array([all_right * 1.0]))
        known = self.known.after(options, chances, observed, graded, now)
        shares = np.einsum("so,sov->v", observed[graded], options.behind[graded]) / graded.sum()
        return FieldModel(vote, known, record.drifted(RECORD_PRIOR, RECORD_DRIFT)), shares.clip(0, 1).tolist()

    def without(self, gone: Collection[int]) -> FieldModel:
        return replace(self, vote=self.vote.without(gone), known=self.known.without(gone))

    def _scores(self, options: Options) -> Array:
        return np.where(options.possible, self.vote.scores(options) + self.known.scores(options), -np.inf)


def in_doubt(slots: Sequence[Slot], fields: FieldPrediction, max_error: float) -> set[int]:
    """The slots whose answer is more likely than `max_error` to be wrong. Leaving an item out is one too."""
    return {
        index
        for index, (slot, group) in enumerate(zip(slots, fields.chosen, strict=True))
        if slot.compared and group != NO_VOTE
        if 1 - (fields.chances if slot.role == "item" else fields.probabilities)[index] > max_error
    }


def from_outcomes(
    columns: Sequence[Column], grades: Sequence[float | None], shown: Column
) -> tuple[Marks | None, bool | None]:
    """What grades of whole records, such as a verifier's, say of the fields and of the shown record."""
    passed = [marks_if_right(one).right for one, grade in zip(columns, grades, strict=True) if grade == 1]
    failed = any(
        grade == 0 and one.groups == shown.groups for one, grade in zip(columns, grades, strict=True)
    )
    agreed = set.intersection(*(set(one.items()) for one in passed)) if passed else None
    return Marks(dict(agreed)) if agreed else None, False if failed else None


def _softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances: Array = odds / odds.sum(axis=1, keepdims=True)
    return chances


def _chosen(options: Options, scores: Array, names: Sequence[str]) -> list[int]:
    """The best option with a vote, in each slot that the choices above it lead to. Ties go by name."""
    ranks = np.argsort(np.argsort(names))
    first = (options.behind * (len(names) - ranks)).max(axis=2)
    best = np.where(options.voted, scores.round(8) + 1e-9 * first / len(names), -np.inf).argmax(axis=1)
    chosen: list[int] = []
    for slot, group, has_votes in zip(options.slots, best.tolist(), options.counts.sum(axis=1), strict=True):
        reached = slot.parent < 0 or chosen[slot.parent] == NEEDS[slot.role]
        chosen.append(group if reached and has_votes else NO_VOTE)
    return chosen


def _observed(options: Options, marks: Marks | None) -> tuple[Array, Flags]:
    observed = np.zeros(options.counts.shape)
    for index, group in marks.right.items() if marks else ():
        is_option = 0 <= group < len(observed[index]) and options.possible[index, group]
        observed[index, group if is_option else NONE] = 1
    return observed, options.counted & observed.any(axis=1) & options.voted.any(axis=1)


def _record_features(chances: Array) -> Array:
    return np.array([1, logit(float(chances.prod()), 1e-4), logit(float(chances.min(initial=1)), 1e-4)])
