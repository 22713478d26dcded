"""Has an agent's accuracy suddenly changed? Routing and the warnings of `status` both ask this detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

FEWEST_BEFORE = 20
"""An agent needs this many outcomes before there is an accuracy to fall from."""
LEAST_DROP = 0.1
LATEST = 50
"""A fall is measured over at most this many of the latest outcomes, so that a recovery ends the warning."""


@dataclass(frozen=True)
class ChangeDetector:
    """Shiryaev's Bayesian detector, which tracks the chance that a change has happened.

    >>> detector, chance = ChangeDetector(), 0.0
    >>> for grade in [0] * 9:
    ...     chance = detector.after(chance, grade, usual=0.9, changed=detector.fallen(0.9))
    >>> chance > detector.alarm
    True
    """

    hazard: float = 1 / 4000
    """This is the chance of a change at any one outcome."""
    fall: float = 4.0
    """In a fall, the odds of being right drop by this factor."""
    rise: float = 2.0
    """After a rise, the odds of being right are this many times those of the best agent."""
    alarm: float = 0.8

    def fallen(self, accuracy: float) -> float:
        return accuracy / (accuracy + self.fall * (1 - accuracy))

    def risen(self, best: float) -> float:
        return self.rise * best / (self.rise * best + 1 - best)

    def after(self, chance: float, grade: float, usual: float, changed: float, waited: int = 1) -> float:
        """Update the chance that the accuracy is `changed`, by a grade that came `waited` outcomes later."""
        chance = 1 - (1 - chance) * (1 - self.hazard) ** waited
        ratio: float = (changed / usual) ** grade * ((1 - changed) / (1 - usual)) ** (1 - grade)
        return chance * ratio / (chance * ratio + 1 - chance)


DETECTOR = ChangeDetector()


class Fall(NamedTuple):
    start: int
    """This is the index of the outcome at which it most likely began."""
    before: float
    lately: float


def fall_in(grades: Sequence[float], least_drop: float = LEAST_DROP) -> Fall | None:
    """Find a fall that still lasts, in grades from 0 to 1 that come oldest first."""
    chance, start, right = 0.0, FEWEST_BEFORE, float(sum(grades[:FEWEST_BEFORE]))
    for count, grade in enumerate(grades[FEWEST_BEFORE:], FEWEST_BEFORE):
        if chance < 10 * DETECTOR.hazard:
            start = count
        usual, right = (right + 1) / (count + 2), right + grade
        if (chance := DETECTOR.after(chance, grade, usual, DETECTOR.fallen(usual))) > DETECTOR.alarm:
            fall = Fall(start, fmean(grades[:start]), fmean(grades[start:][-LATEST:]))
            # A short dip long ago and another one now are two accidents, and no fall.
            if fall.before - max(fall.lately, fmean(grades[start:])) >= least_drop:
                return fall
            chance = 0
    return None
