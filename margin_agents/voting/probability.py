"""The last step: a logistic model of whether the chosen answer is right.

The vote's own chances are made for ranking. They assume one right answer and a full pool, so this corrects them.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from margin_agents.voting.belief import Array, Belief, softmax
from margin_agents.voting.voice import Voice, log_odds

PRIOR = Belief.new(
    (
        (0.0, 0.5),  # a constant
        (0.5, 0.1),  # the answer's chance in the learned vote
        (0.4, 0.05),  # the calibrated confidence of its most trusted voice
        (0.0, 0.1),  # the boldness of its voices
        (-1.0, 1.0),  # the share of voices against it
        (0.0, 1.0),  # the share of the pool that wasn't heard
    )
)
DRIFT = np.array([0.01, 0.001, 0.001, 0.001, 0.001, 0.001])
"""Tasks get harder or easier sooner than anything else changes, so the constant moves fastest."""


def signs(voices: Sequence[Voice], group: int, chance: float, unheard: int) -> Array:
    """Two rows of features: for "the answer of `group` is right", and for "it is wrong"."""
    behind = [voice for voice in voices if voice.group == group]
    right = [
        1,
        log_odds(chance, 0.001),
        log_odds(max(voice.calibrated for voice in behind), 0.05),
        fmean([voice.boldness for voice in behind]),
        1 - len(behind) / len(voices),
        unheard / (unheard + len(voices)),
    ]
    return np.array([right, [0] * len(right)])


def probability(belief: Belief, features: Array) -> float:
    return float(softmax(features @ belief.mean)[0])


def learned(belief: Belief, features: Array, grade: float) -> Belief:
    observed = np.array([grade, 1 - grade])
    return belief.after(features, observed, softmax(features @ belief.mean)).drifted(PRIOR, DRIFT)
