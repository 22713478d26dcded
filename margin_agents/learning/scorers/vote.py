"""The learned vote: how much each agent adds, given the others. docs/method.md explains it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from margin_agents.learning.features import VoteFeatures
from margin_agents.learning.linear.logit import Array, softmax
from margin_agents.learning.linear.weights import AgentWeights


class LearnedVote(AgentWeights):
    """Scores each distinct answer, and "none of them", by a weighted sum over the votes behind it."""

    # Of the weights on a vote, only those on calibrated confidence and on peers start above 0.
    SHARED: ClassVar = {
        "vote": (0.0, 0.1),
        "calibrated": (1.5, 0.1),
        "centered_logit": (0.0, 0.2),
        "none": (1.0, 1.0),
        "peers": (1.0, 0.2),
        # Agreement on a tool call can be worth far more, and would else be credited to the best agent.
        "call": (0.0, 1.0),
    }
    OWN: ClassVar = {"vote": (0.0, 0.3), "centered_logit": (0.0, 0.03)}

    def scores(self, votes: Sequence[VoteFeatures]) -> list[float]:
        """Score each group, and then "none of them". Their softmax is the chance that each is right."""
        return list((self.options(votes) @ self.model.mean).tolist())

    def strength(self, usual: VoteFeatures) -> tuple[float, float]:
        """Say what a usual vote adds to a score, as a mean and a standard deviation."""
        joined = self.joined([usual.agent])
        mean, variance = joined.model.belief(joined.options([usual])[:1])
        return float(mean.item()), float(variance.item()) ** 0.5

    def information(self, options: Array) -> float:
        """Give the outcome's Fisher information, in units of the weights' variance."""
        chances = np.array(softmax((options @ self.model.mean).tolist()))
        spread = options - chances @ options
        return float(chances @ (spread @ self.model.covariance * spread).sum(axis=1))

    def after(self, present: Sequence[int], options: Array, grades: Mapping[int, float]) -> Self:
        """Learn from the grades of some or all groups. The `present` agents must have joined."""
        chances = softmax((options @ self.model.mean).tolist())
        return self.drifted(self.model.updated_in_part(options, chances, grades), present)

    def options(self, votes: Sequence[VoteFeatures]) -> Array:
        """Give a row of features for each group, and a last one for "none of them"."""
        groups, places = max(vote.group for vote in votes) + 1, self.places
        shared = [[0.0] * len(self.SHARED) for _ in range(groups)]
        rows = np.zeros((groups + 1, len(self.model.mean)))
        for vote in votes:
            sums = shared[vote.group]
            sums[0] += 1
            sums[1] += vote.relative
            sums[2] += vote.centered_logit
            sums[4] += vote.peer_score
            sums[5] += vote.calls_tools
            place = places[vote.agent]
            rows[vote.group, place], rows[vote.group, place + 1] = 1, vote.centered_logit
        rows[:groups, : len(self.SHARED)], rows[groups, 3] = shared, 1
        return rows
