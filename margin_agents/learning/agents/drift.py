"""Has an agent's accuracy fallen, by more than chance explains? See docs/watching.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ACCURACIES = np.linspace(0.01, 0.99, 50)
"""What it may have been before. Each is as likely as the others."""
FALLS = {2.5: 0.2, 5.0: 0.8}
"""By how much the odds of being right may have dropped, and how likely that is."""
ALARM = 9000
"""For the statistic of Shiryaev and Roberts, which without a fall grows by about 1 an outcome."""
FEWEST_BEFORE, FEWEST_SINCE, LATEST, LEAST_DROP = 20, 15, 50, 0.1


class Fall(NamedTuple):
    start: int
    """The index of the outcome at which it most likely began."""
    before: float
    lately: float
    """Over the latest outcomes since, so that the warning ends when the agent recovers."""


def fall_in(grades: Sequence[float]) -> Fall | None:
    """The grades are from 0 to 1, oldest first."""
    if len(grades) < FEWEST_BEFORE + FEWEST_SINCE:
        return None
    odds = ACCURACIES / (1 - ACCURACIES)
    right, count = np.append(0, np.cumsum(grades))[:, None], np.arange(len(grades) + 1)[:, None]
    so_far = right * np.log(odds) - count * np.log1p(odds)  # log-likelihoods, by start and accuracy
    steady, logs = np.logaddexp.reduce(so_far[-1]), []
    for fallen in (odds / fall for fall in FALLS):
        since = (right[-1] - right) * np.log(fallen) - (len(grades) - count) * np.log1p(fallen)
        logs.append((so_far + since)[FEWEST_BEFORE:-FEWEST_SINCE] - steady)
    top = np.max(logs)
    ratios = list(FALLS.values()) @ np.exp(logs - top).sum(axis=2)  # by start, and scaled against overflow
    start = FEWEST_BEFORE + int(ratios.argmax())
    found = Fall(start, float(np.mean(grades[:start])), float(np.mean(grades[start:][-LATEST:])))
    is_real = top + np.log(ratios.sum()) > np.log(ALARM)
    return found if is_real and found.before - found.lately >= LEAST_DROP else None
