"""The last step: a logistic model of whether the chosen answer is right.

The vote's own chances assume one right answer and a full pool. This corrects them.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from margin_agents.learning.features import VoteFeatures, logit
from margin_agents.learning.linear.logit import Array, BayesianLogit, softmax

WEIGHTS = {
    "constant": (0.4, 0.1),
    "chance": (0.5, 0.03),  # of the answer, in the learned vote
    "calibrated": (0.0, 0.01),  # the confidence of its most trusted vote
    "stated": (0.35, 0.02),  # the mean confidence of its votes
    "dissent": (-1.5, 1.0),  # the share of votes against it
    "unheard": (0.0, 0.5),  # the share of the pool that failed or wasn't asked
}
"""Each weight's prior mean and variance. The store keeps weights by these names."""
PRIOR = BayesianLogit.new(WEIGHTS.values())
DRIFT = np.array([0.0075] + [0.0003] * 5)
"""Tasks get harder or easier sooner than anything else changes, so the constant moves fastest."""


def features_of(votes: Sequence[VoteFeatures], group: int, chance: float, unheard: int) -> Array:
    """Two rows of features: for "the answer of `group` is right", and for "it is wrong"."""
    behind = [one for one in votes if one.group == group]
    right = [
        1,
        logit(chance, 0.001),
        logit(max(one.relative for one in behind), 0.05),
        logit(fmean([one.stated for one in behind]), 0.01),
        1 - len(behind) / len(votes),
        unheard / (unheard + len(votes)),
    ]
    return np.array([right, [0] * len(right)])


def probability(model: BayesianLogit, features: Array) -> float:
    return float(softmax(features @ model.mean)[0])


def learned(model: BayesianLogit, features: Array, grade: float) -> BayesianLogit:
    observed = np.array([grade, 1 - grade])
    return model.updated(features, observed, softmax(features @ model.mean)).drifted(PRIOR, DRIFT)
