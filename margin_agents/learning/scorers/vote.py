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
    }
    OWN: ClassVar = {"vote": (0.0, 0.3), "centered_logit": (0.0, 0.03)}

    def scores(self, votes: Sequence[VoteFeatures]) -> Array:
        """One per group, then one for "none of them". Their softmax is the chance that each is right."""
        return self._options(votes) @ self.model.mean

    def strength(self, usual: VoteFeatures) -> tuple[float, float]:
        """What a usual vote of this agent adds to a score: mean and standard deviation."""
        features = self._options([usual])[0]
        variance = features @ self.model.covariance @ features + (
            0 if usual.agent in self.agents else self.OWN["vote"][1]
        )
        return float(features @ self.model.mean), float(variance) ** 0.5

    def information(self, votes: Sequence[VoteFeatures]) -> float:
        """The outcome's Fisher information, in units of the weights' variance."""
        joined = self.joined([one.agent for one in votes])
        options = joined._options(votes)  # noqa: SLF001
        chances = softmax(options @ joined.model.mean)
        spread = options - chances @ options
        return float(chances @ (spread @ joined.model.covariance * spread).sum(axis=1))

    def after(self, votes: Sequence[VoteFeatures], grades: Mapping[int, float]) -> Self:
        """Learn from the grades of some or all groups."""
        present = [one.agent for one in votes]
        vote = self.joined(present)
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
        return vote.drifted(model, present)

    def _options(self, votes: Sequence[VoteFeatures]) -> Array:
        rows = [[0.0] * len(self.model.mean) for _ in range(max(one.group for one in votes) + 2)]
        for one in votes:
            row = rows[one.group]
            row[0] += 1
            row[1] += one.relative
            row[2] += one.centered_logit
            row[4] += one.peer_score
            if one.agent in self.agents:
                row[self.own(one.agent)] = 1, one.centered_logit
        rows[-1][3] = 1
        return np.array(rows)
