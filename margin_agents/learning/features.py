"""A response as the votes see it, and the paper's vote."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple


class Voice(NamedTuple):
    voter: int
    """Stands for one agent, version and source of confidence."""
    group: int
    calibrated: float
    stated: float = 0.5
    boldness: float = 0.0
    """How far the stated confidence lies above the voter's usual one, in log-odds."""


def log_odds(probability: float, margin: float = 0.02) -> float:
    """Kept `margin` away from certainty, since models state 100% all the time."""
    probability = min(max(probability, margin), 1 - margin)
    return math.log(probability / (1 - probability))


def summed_confidence(voices: Sequence[Voice]) -> list[float]:
    """Eq. 8: the score of each group."""
    members = defaultdict(list)
    for voice in voices:
        members[voice.group].append(voice.calibrated)
    return [math.fsum(members[group]) for group in range(len(members))]


def winner(voices: Sequence[Voice], scores: Sequence[float], names: Sequence[str]) -> int:
    """The most trusted voice of the best group. Ties go by trust, then by name, never by order."""

    def rank(index: int) -> tuple[float, float, str]:
        return -round(scores[voices[index].group], 9), -voices[index].calibrated, names[index]

    return min(range(len(voices)), key=rank)
