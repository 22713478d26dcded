"""The last step: a logistic model of whether the chosen answer is right.

The vote's own chances assume one right answer and a full pool. This corrects them.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from margin_agents.learning.features import Voice, log_odds
from margin_agents.learning.logit import Array, Belief, softmax

PRIOR = Belief.new(
    (
        (0.0, 0.25),  # a constant
        (0.5, 0.03),  # the answer's chance in the learned vote
        (0.2, 0.02),  # the calibrated confidence of its most trusted voice
        (0.2, 0.02),  # the confidence that its voices stated
        (-1.0, 0.3),  # the share of voices against it
        (0.0, 0.5),  # the share of the pool that wasn't heard
    )
)
DRIFT = np.array([0.003] + [0.0003] * 5)
"""Tasks get harder or easier sooner than anything else changes, so the constant moves fastest."""


def signs(voices: Sequence[Voice], group: int, chance: float, unheard: int) -> Array:
    """Two rows of features: for "the answer of `group` is right", and for "it is wrong"."""
    behind = [voice for voice in voices if voice.group == group]
    right = [
        1,
        log_odds(chance, 0.001),
        log_odds(max(voice.calibrated for voice in behind), 0.05),
        log_odds(fmean([voice.stated for voice in behind]), 0.01),
        1 - len(behind) / len(voices),
        unheard / (unheard + len(voices)),
    ]
    return np.array([right, [0] * len(right)])


def probability(belief: Belief, features: Array) -> float:
    return float(softmax(features @ belief.mean)[0])


def learned(belief: Belief, features: Array, grade: float) -> Belief:
    observed = np.array([grade, 1 - grade])
    return belief.after(features, observed, softmax(features @ belief.mean)).drifted(PRIOR, DRIFT)
