"""The measures of section 5.4, in points, and their intervals from a bootstrap over tasks.

A measure comes as `Draws`: its value on the trace, followed by its value on each resample. All measures of
a trace share the resamples, so the difference of two is a paired bootstrap.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import PASS_MARK
from margin_agents.evaluation.trace import Flags, Floats, Ints

BINS = 10
RESAMPLES = 1000
FEWEST_TASKS = 30
"""Below this, a bootstrap's interval is too narrow to rest a verdict on."""
_CELLS_AT_ONCE = 2_000_000

Draws = Floats
Call = Literal["better", "worse", "too close to call"]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Draws, lowest: Draws | None = None, highest: Draws | None = None) -> Estimate:
        """Give the 95% interval. Resampling inflates an ECE, so it is widened to hold the value."""
        value = float(draws[0])
        low = np.nanpercentile(draws if lowest is None else lowest, 2.5)
        high = np.nanpercentile(draws if highest is None else highest, 97.5)
        return cls(value, min(float(low), value), max(float(high), value))

    def call(self, tasks: int) -> Call:
        """Say what this means as a lead over a rival."""
        if tasks < FEWEST_TASKS or self.low <= 0 <= self.high:
            return "too close to call"
        return "better" if self.low > 0 else "worse"


class Bootstrap:
    """It resamples whole tasks, because the answers to one task rise and fall together."""

    def __init__(self, tasks: int, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self.tasks = tasks
        self._counts = np.ones((1 + RESAMPLES, tasks), np.uint8)
        for counts in self._counts[1:]:
            counts[:] = np.bincount(random.integers(tasks, size=tasks), minlength=tasks)

    def sums(self, per_task: Floats) -> Floats:
        step = max(_CELLS_AT_ONCE // self.tasks, 1)
        blocks = (self._counts[start : start + step] for start in range(0, len(self._counts), step))
        return np.concatenate([block.astype(float) @ per_task for block in blocks])


def points(part: Floats, whole: Floats) -> Draws:
    """The result is NaN where there is nothing to divide by."""
    share: Floats = 100 * part / np.where(whole > 0, whole, np.nan)
    return share


def bin_of(confidence: Floats) -> Ints:
    return np.minimum((confidence * BINS).astype(np.int64), BINS - 1)


def ece(confidence: Floats, correct: Floats) -> float:
    """Give the expected calibration error (Eq. 19)."""
    return float(100 * np.abs(np.bincount(bin_of(confidence), confidence - correct)).sum() / len(correct))


def measures(bootstrap: Bootstrap, task: Ints, confidence: Floats, correct: Floats) -> dict[str, Draws]:
    """Give the ECE, the Brier score and the pairwise resolution of some rows."""
    tasks, error = bootstrap.tasks, confidence - correct
    gaps = np.bincount(task * BINS + bin_of(confidence), error, tasks * BINS).reshape(tasks, BINS)
    per_task = [
        np.bincount(task, minlength=tasks),
        np.bincount(task, error**2, tasks),
        *_duels(task, confidence, correct >= PASS_MARK, tasks),
    ]
    rows, squares, won, duels, *by_bin = bootstrap.sums(np.column_stack([*per_task, gaps])).T
    return {
        "ece": points(np.abs(by_bin).sum(axis=0), rows),
        "brier": points(squares, rows),
        "pairwise": points(won, duels),
    }


def _duels(task: Ints, confidence: Floats, right: Flags, tasks: int) -> list[Floats]:
    """Count each task's pairs of a right and a wrong answer: those where the right is surer, and all.

    A tie counts half.
    """
    keys = task + confidence.round(6) / 2  # These sort by task, and then by confidence.
    wrong, their_tasks = np.sort(keys[~right]), task[right]
    first = np.searchsorted(wrong, their_tasks)
    beaten = (np.searchsorted(wrong, keys[right]) + np.searchsorted(wrong, keys[right], "right")) / 2 - first
    met = np.searchsorted(wrong, their_tasks + 1) - first
    return [np.bincount(their_tasks, weights, tasks).astype(float) for weights in (beaten, met)]
