"""The weights that all fields share."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from margin_agents.learning.linear.logit import Array
from margin_agents.learning.linear.weights import AgentWeights
from margin_agents.learning.scorers.fields.options import Options


class FieldVote(AgentWeights):
    """The learned vote, held on each slot. `Options` has the features."""

    SHARED: ClassVar = {
        "vote": (1.0, 0.1),
        "calibrated": (1.0, 0.1),
        "centered_logit": (0.0, 0.1),
        "accord": (1.0, 1.0),
        "unfit": (-0.2, 0.1),
        "long_vote": (0.0, 0.02),
        "empty": (0.0, 0.5),
        "empty_vote": (-0.2, 0.1),
        "none": (0.0, 1.0),
        "none_voters": (0.1, 0.05),
        "none_size": (0.2, 0.2),
        "none_accord": (-1.0, 2.0),
        "none_unheard": (0.0, 0.5),
        "none_distinct": (0.0, 0.1),
        "item": (0.3, 0.5),
        "item_vote": (0.4, 0.1),
        "item_share": (1.0, 0.5),
        "item_accord": (0.5, 1.0),
        "item_record_accord": (0.0, 2.0),
    }
    OWN: ClassVar = {"vote": (0.0, 0.3), "empty_vote": (0.0, 0.2), "item_vote": (0.0, 0.1)}

    def scores(self, options: Options) -> Array:
        joined = self.joined([vote.agent for vote in options.votes])
        weights, features = joined._features(options)  # noqa: SLF001
        return features @ joined.model.mean[weights]

    def strength(self, agent: int, calibrated: float) -> tuple[float, float]:
        """Say what a usual vote adds to a value's score, as a mean and a standard deviation."""
        joined = self.joined([agent])
        features = np.zeros(len(joined.model.mean))
        features[[0, 1, joined.own(agent).start]] = 1, calibrated - 0.5, 1
        return float(features @ joined.model.mean), float(
            features @ joined.model.covariance @ features
        ) ** 0.5

    def after(self, options: Options, chances: Array, surprise: Array, evidence: Array) -> Self:
        """`evidence` is how far each slot counts, and `surprise` is weighted already."""
        present = [vote.agent for vote in options.votes]
        joined = self.joined(present)
        weights, features = joined._features(options)  # noqa: SLF001
        spread = features - np.einsum("so,sof->sf", chances, features)[:, None]
        rows = (spread * np.sqrt(chances * evidence[:, None])[..., None]).reshape(-1, len(weights))
        gradient = np.einsum("so,sof->f", surprise, features)
        model = joined.model.updated_by(weights, gradient, rows.T @ rows, spread[options.possible])
        return joined.drifted(model, present)

    def _features(self, options: Options) -> tuple[Sequence[int], Array]:
        """Give the places of the weights that have a part in this task, and their features."""
        own = [place for vote in options.votes for place in range(len(self.model.mean))[self.own(vote.agent)]]
        shared = np.stack([options.shared[name] for name in self.SHARED], axis=-1)
        theirs = np.stack([options.own[name] for name in self.OWN], axis=-1).reshape(*shared.shape[:2], -1)
        return [*range(len(self.SHARED)), *own], np.concatenate([shared, theirs], axis=-1)
