"""The learned vote: how much each agent adds, given the others. docs/method.md explains it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from margin_agents.learning.features import VoteFeatures
from margin_agents.learning.logit import Array, BayesianLogit, softmax

# Of the weights on a vote, only the one on calibrated confidence starts above 0. That is Eq. 8.
SHARED = {"vote": (0.0, 0.1), "calibrated": (1.5, 0.1), "centered_logit": (0.0, 0.2), "none": (1.0, 1.0)}
"""Each weight's prior mean and variance. The store keeps weights by these names."""
OWN = {"vote": (0.0, 0.3), "centered_logit": (0.0, 0.03)}
"""Each agent's own, on top of the shared ones."""
DRIFT = 0.0003
MOST_AGENTS = 64
"""The update is quadratic in agents, so the longest silent lose their own weights beyond this many."""


@cache
def _prior(agents: int) -> BayesianLogit:
    return BayesianLogit.new([*SHARED.values()] + [*OWN.values()] * agents)


@dataclass(frozen=True, eq=False)
class LearnedVote:
    """Scores each distinct answer, and "none of them", by a weighted sum over the votes behind it."""

    agents: tuple[int, ...] = ()
    model: BayesianLogit = _prior(0)  # noqa: RUF009 - immutable

    @classmethod
    def new(cls, agents: tuple[int, ...]) -> LearnedVote:
        return cls(agents, _prior(len(agents)))

    @property
    def weights(self) -> list[str]:
        return [*SHARED, *(f"{agent}.{name}" for agent in self.agents for name in OWN)]

    def scores(self, votes: Sequence[VoteFeatures]) -> Array:
        """One per group, then one for "none of them". Their softmax is the chance that each is right."""
        return self._options(votes) @ self.model.mean

    def strength(self, agent: int, calibrated: float) -> tuple[float, float]:
        """What a usual vote of this agent adds to a score: mean and standard deviation."""
        features = self._options([VoteFeatures(agent, 0, calibrated)])[0]
        variance = features @ self.model.covariance @ features + (
            0 if agent in self.agents else OWN["vote"][1]
        )
        return float(features @ self.model.mean), float(variance) ** 0.5

    def after(self, votes: Sequence[VoteFeatures], grades: Mapping[int, float]) -> LearnedVote:
        """Learn from the grades of some or all groups."""
        present = [one.agent for one in votes]
        vote = self._with(present)
        options = vote._options(votes)  # noqa: SLF001
        chances = np.maximum(softmax(options @ vote.model.mean), 1e-12)
        graded = list(grades)
        rest = [row for row in range(len(options)) if row not in grades]
        # What the feedback doesn't tell apart is one option: the ungraded answers and "none of them".
        other = chances[rest].sum()
        options = np.vstack([options[graded], chances[rest] @ options[rest] / other])
        # Where several answers are right, any of them would have done.
        credit, best = np.array([grades[row] for row in graded]) * chances[graded], max(grades.values())
        observed = np.append(best * credit / max(credit.sum(), 1e-300), 1 - best)
        model = vote.model.updated(options, observed, np.append(chances[graded], other))
        active = [True] * len(SHARED) + [agent in present for agent in vote.agents for _ in OWN]
        return LearnedVote(vote.agents, model.drifted(_prior(len(vote.agents)), DRIFT * np.array(active)))

    def without(self, gone: Collection[int]) -> LearnedVote:
        staying = [True] * len(SHARED) + [agent not in gone for agent in self.agents for _ in OWN]
        agents = tuple(agent for agent in self.agents if agent not in gone)
        return LearnedVote(agents, self.model.marginal(np.flatnonzero(staying).tolist()))

    def _with(self, present: Sequence[int]) -> LearnedVote:
        if not (new := tuple(agent for agent in present if agent not in self.agents)):
            return self
        return LearnedVote(
            self.agents + new, self.model.joined(BayesianLogit.new([*OWN.values()] * len(new)))
        )

    def _options(self, votes: Sequence[VoteFeatures]) -> Array:
        rows = [[0.0] * len(self.model.mean) for _ in range(max(one.group for one in votes) + 2)]
        for one in votes:
            row = rows[one.group]
            row[0] += 1
            row[1] += one.calibrated
            row[2] += one.centered_logit
            if one.agent in self.agents:
                own = len(SHARED) + len(OWN) * self.agents.index(one.agent)
                row[own : own + len(OWN)] = 1, one.centered_logit
        rows[-1][3] = 1
        return np.array(rows)
