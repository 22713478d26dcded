"""MARGIN, Eq. 2 to 7 (Armstrong, arXiv 2605.22949)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from margin_agents.errors import InputError

MAX_BANDS = 100


def check_share(value: Any, what: str) -> float:
    """Return a bool or a number from 0 to 1 as a float, and refuse all else, NaN included."""
    try:
        if 0 <= value <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be a number from 0 to 1 (write 85% as 0.85), not {value!r}.")


class Averages(NamedTuple):
    """Moving averages of outcome and stated confidence, and how many outcomes went into them."""

    accuracy: float
    confidence: float
    outcomes: int = 0

    @property
    def factor(self) -> float:
        """This is Eq. 5. The floor is for an agent that keeps stating 0."""
        return self.accuracy / max(self.confidence, 1e-9)

    def after(self, confidence: float, outcome: float, alpha: float) -> Averages:
        """Apply Eq. 3 and 4."""
        accuracy, stated, outcomes = self
        kept = 1 - alpha
        return Averages(kept * accuracy + alpha * outcome, kept * stated + alpha * confidence, outcomes + 1)


@dataclass(frozen=True)
class Settings:
    """MARGIN's three parameters."""

    alpha: float = 0.04
    bands: int = 3
    shrinkage: float = 100

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, int | float) and 0 < self.alpha < 1):
            raise InputError(f"alpha must lie between 0 and 1, such as 0.04, not {self.alpha!r}.")
        if not (type(self.bands) is int and 1 <= self.bands <= MAX_BANDS):
            raise InputError(f"bands must be a whole number from 1 to {MAX_BANDS}, not {self.bands!r}.")
        if not (isinstance(self.shrinkage, int | float) and 0 <= self.shrinkage < math.inf):
            raise InputError(f"shrinkage must be 0 or more, such as 100, not {self.shrinkage!r}.")


class Trust(NamedTuple):
    """What is known of one agent: a pair of averages per band, and one over all bands."""

    overall: Averages
    bands: tuple[Averages, ...]

    @classmethod
    def new(cls, settings: Settings) -> Trust:
        midpoints = [(band + 0.5) / settings.bands for band in range(settings.bands)]
        return cls(Averages(0.5, 0.5), tuple(Averages(middle, middle) for middle in midpoints))

    def band_of(self, confidence: float) -> int:
        """Find the band by Eq. 2."""
        return int(confidence * len(self.bands)) if confidence < 1 else len(self.bands) - 1

    def factor(self, confidence: float, settings: Settings) -> float:
        """Blend the band's factor with the overall one by Eq. 6."""
        band = self.bands[self.band_of(confidence)]
        weight = band.outcomes / (band.outcomes + settings.shrinkage) if settings.shrinkage else 1
        return weight * band.factor + (1 - weight) * self.overall.factor

    def calibrate(self, confidence: float, settings: Settings) -> float:
        """Apply Eq. 7, and clip it at 1."""
        return min(self.factor(confidence, settings) * confidence, 1.0)

    def after(self, confidence: float, outcome: float, settings: Settings) -> Trust:
        bands, index = list(self.bands), self.band_of(confidence)
        bands[index] = bands[index].after(confidence, outcome, settings.alpha)
        return Trust(self.overall.after(confidence, outcome, settings.alpha), tuple(bands))


class MarginCalibrator:
    """This is the paper's calibrator, which works without a router too.

    It learns how often each agent is really right, in each band of stated confidence. The arguments are the
    router's options of the same names.

    >>> calibrator = MarginCalibrator()
    >>> for outcome in [True, False] * 100:
    ...     calibrator.update("boaster", 0.95, outcome)
    >>> round(calibrator.calibrate("boaster", 0.95), 1)
    0.5
    """

    def __init__(self, alpha: float = 0.04, bands: int = 3, shrinkage: float = 100) -> None:
        self._settings = Settings(alpha, bands, shrinkage)
        self._stranger = Trust.new(self._settings)
        self._trust: dict[str, Trust] = {}

    def calibrate(self, agent: str, confidence: float) -> float:
        """Give the probability that the agent is right when it states this confidence. Nothing changes."""
        confidence = check_share(confidence, "A confidence")
        return self._trust.get(agent, self._stranger).calibrate(confidence, self._settings)

    def update(self, agent: str, confidence: float, outcome: bool | float) -> None:
        """Learn from one outcome: a bool, or a grade from 0 to 1."""
        confidence, outcome = check_share(confidence, "A confidence"), check_share(outcome, "An outcome")
        self._trust[agent] = self._trust.get(agent, self._stranger).after(confidence, outcome, self._settings)
