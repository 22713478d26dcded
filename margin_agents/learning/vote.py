"""The learned vote: how much each voter adds, given the others. docs/method.md explains it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from margin_agents.learning.features import Voice
from margin_agents.learning.logit import Array, Belief, softmax

# Of the weights on a voice, only the one on calibrated confidence starts above 0. That is Eq. 8.
SHARED = (
    (0.0, 0.1),  # a vote
    (1.5, 0.1),  # its calibrated confidence
    (0.0, 0.2),  # its boldness
    (1.0, 1.0),  # "none of them"
)
OWN = (
    (0.0, 0.3),  # this voter's vote, beyond the shared weight
    (0.0, 0.03),  # and its boldness
)
DRIFT = 0.0003
MOST_VOTERS = 64
"""The update is quadratic in voters, so beyond this many the longest silent lose their own weights."""


@cache
def _prior(voters: int) -> Belief:
    return Belief.new(SHARED + OWN * voters)


@dataclass(frozen=True, eq=False)
class LearnedVote:
    """Scores each distinct answer, and "none of them", by a weighted sum over the voices behind it."""

    voters: tuple[int, ...] = ()
    belief: Belief = _prior(0)  # noqa: RUF009 - immutable

    def scores(self, voices: Sequence[Voice]) -> Array:
        """One per group, then one for "none of them". Their softmax is the chance that each is right."""
        return self._options(voices) @ self.belief.mean

    def strength(self, voter: int, calibrated: float) -> tuple[float, float]:
        """What a usual vote of this voter adds to a score: mean and standard deviation."""
        features = self._options([Voice(voter, 0, calibrated)])[0]
        variance = features @ self.belief.covariance @ features + (0 if voter in self.voters else OWN[0][1])
        return float(features @ self.belief.mean), float(variance) ** 0.5

    def after(self, voices: Sequence[Voice], grades: Mapping[int, float]) -> LearnedVote:
        """Learn from the grades of some or all groups."""
        present = [voice.voter for voice in voices]
        vote = self._with(present)
        options = vote._options(voices)
        chances = np.maximum(softmax(options @ vote.belief.mean), 1e-12)
        graded = list(grades)
        rest = [row for row in range(len(options)) if row not in grades]
        # What the feedback doesn't tell apart is one option: the ungraded answers and "none of them".
        other = chances[rest].sum()
        options = np.vstack([options[graded], chances[rest] @ options[rest] / other])
        # Where several answers are right, any of them would have done.
        credit, best = np.array([grades[row] for row in graded]) * chances[graded], max(grades.values())
        observed = np.append(best * credit / max(credit.sum(), 1e-300), 1 - best)
        belief = vote.belief.after(options, observed, np.append(chances[graded], other))
        active = [True] * len(SHARED) + [voter in present for voter in vote.voters for _ in OWN]
        return LearnedVote(vote.voters, belief.drifted(_prior(len(vote.voters)), DRIFT * np.array(active)))

    def without(self, gone: Collection[int]) -> LearnedVote:
        staying = [True] * len(SHARED) + [voter not in gone for voter in self.voters for _ in OWN]
        voters = tuple(voter for voter in self.voters if voter not in gone)
        return LearnedVote(voters, self.belief.about(np.flatnonzero(staying).tolist()))

    def _with(self, present: Sequence[int]) -> LearnedVote:
        new = tuple(voter for voter in present if voter not in self.voters)
        return LearnedVote(self.voters + new, self.belief.joined(Belief.new(OWN * len(new)))) if new else self

    def _options(self, voices: Sequence[Voice]) -> Array:
        rows = [[0.0] * len(self.belief.mean) for _ in range(max(voice.group for voice in voices) + 2)]
        for voice in voices:
            row = rows[voice.group]
            row[0] += 1
            row[1] += voice.calibrated
            row[2] += voice.boldness
            if voice.voter in self.voters:
                own = len(SHARED) + len(OWN) * self.voters.index(voice.voter)
                row[own : own + len(OWN)] = 1, voice.boldness
        rows[-1][3] = 1
        return np.array(rows)
