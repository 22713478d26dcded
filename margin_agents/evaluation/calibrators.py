"""MARGIN's rivals. Each gets one agent's lessons, and may use only those that came before a prediction."""

import math
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from margin_agents.evaluation.metrics import BINS, bin_of
from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.trace import Floats, Ints, Trace
from margin_agents.learning.calibration import Settings, Trust

OFFSET_STEP, SLOPE_STEP = 0.1, 0.01
"""These are online Platt's learning rates. Log-odds run to several units, so the slope's is smaller."""
WINDOW = 100
"""The sliding histogram remembers this many outcomes of an agent."""
_MARGIN = 0.001
"""A confidence is kept this far from 0 and 1, which have no log-odds."""


class Stream(NamedTuple):
    """This has what one agent stated and what came of it, in the order in which a run learns of it."""

    stated: Floats
    outcomes: Floats
    held_out: int
    """A static method is fitted on this many of the lessons."""
    asked: Floats
    """These confidences are to be calibrated."""
    known: Ints
    """This many lessons had come before each of them."""


Calibrator = Callable[[Stream], Floats]


def raw(stream: Stream) -> Floats:
    return stream.asked


def temperature(stream: Stream) -> Floats:
    return _fitted(stream, lambda odds: odds[:, None])


def platt(stream: Stream) -> Floats:
    return _fitted(stream, lambda odds: np.column_stack([odds, np.ones_like(odds)]))


def histogram(stream: Stream) -> Floats:
    """A bin without lessons leaves a confidence as it is."""
    bins, asked = bin_of(stream.stated[: stream.held_out]), bin_of(stream.asked)
    counts = np.bincount(bins, minlength=BINS)[asked]
    right = np.bincount(bins, stream.outcomes[: stream.held_out], BINS)[asked]
    return np.where(counts, right / np.maximum(counts, 1), stream.asked)


def online_platt(stream: Stream) -> Floats:
    """Take one gradient step on the log loss per outcome, starting from the stated confidence."""
    slope, offset = 1.0, 0.0
    states = [(slope, offset)]
    for odds, outcome in zip(_logit(stream.stated).tolist(), stream.outcomes.tolist(), strict=True):
        error = outcome - (1 + math.tanh((slope * odds + offset) / 2)) / 2
        slope, offset = slope + SLOPE_STEP * error * odds, offset + OFFSET_STEP * error
        states.append((slope, offset))
    slopes, offsets = np.array(states)[stream.known].T
    return _sigmoid(slopes * _logit(stream.asked) + offsets)


def window_histogram(stream: Stream) -> Floats:
    """The stated confidence counts as one more outcome, which gives an empty bin its value."""
    in_bin = bin_of(stream.stated)[:, None] == np.arange(BINS)
    asked, oldest = bin_of(stream.asked), np.maximum(stream.known - WINDOW, 0)

    def in_window(values: Floats) -> Floats:
        totals = np.vstack([np.zeros(BINS), values.cumsum(axis=0)])
        recent: Floats = totals[stream.known, asked] - totals[oldest, asked]
        return recent

    return (in_window(in_bin * stream.outcomes[:, None]) + stream.asked) / (in_window(in_bin * 1.0) + 1)


def margin(settings: Settings) -> Calibrator:
    def calibrate(stream: Stream) -> Floats:
        states = [Trust.new(settings)]
        for stated, outcome in zip(stream.stated.tolist(), stream.outcomes.tolist(), strict=True):
            states.append(states[-1].after(stated, outcome, settings))
        pairs = zip(stream.known.tolist(), stream.asked.tolist(), strict=True)
        return np.array([states[known].calibrate(asked, settings) for known, asked in pairs])

    return calibrate


def rivals() -> dict[str, Calibrator]:
    """Temperature and Platt scaling are left out without SciPy."""
    fitted = {"temperature": temperature, "platt": platt} if find_spec("scipy") else {}
    online = {"online_platt": online_platt, "window_histogram": window_histogram}
    return {"raw": raw, **fitted, "histogram": histogram, **online}


def streams(trace: Trace, order: Order, fit_until: int, start: int) -> Iterator[tuple[Ints, Stream]]:
    """Give each agent's stream, with the rows that it asks about: those from the place `start` on.

    Static methods get the tasks before the place `fit_until`, as far as their outcomes came before `start`.
    """
    places = np.full(len(trace.tasks), -1)
    places[order.tasks] = np.arange(len(order.tasks))
    place = places[trace.task]
    rows = np.lexsort((place, trace.state))
    rows = rows[place[rows] >= 0]
    for of_agent in np.split(rows, np.flatnonzero(np.diff(trace.state[rows])) + 1):
        lessons = of_agent[order.taught[place[of_agent]] & ~np.isnan(trace.correct[of_agent])]
        asked = of_agent[place[of_agent] >= start]
        held_out = int(np.searchsorted(place[lessons], min(fit_until, start - order.delay)))
        known = np.searchsorted(place[lessons], place[asked] - order.delay)
        stated, outcomes = trace.confidence[lessons], trace.correct[lessons]
        yield asked, Stream(stated, outcomes, held_out, trace.confidence[asked], known)


def calibrated(trace: Trace, split: list[tuple[Ints, Stream]], calibrator: Calibrator) -> Floats:
    """Give a value for each row of the trace, which is NaN if the row wasn't asked about."""
    values = np.full(len(trace.rows), np.nan)
    for rows, stream in split:
        if len(rows):
            values[rows] = calibrator(stream)
    return values


def _fitted(stream: Stream, features: Callable[[Floats], Floats]) -> Floats:
    """Fit a logistic regression on features of the log-odds. The first weight is 1 / temperature."""
    from scipy.optimize import minimize

    if not stream.held_out:
        return stream.asked
    inputs, outcomes = (
        features(_logit(stream.stated[: stream.held_out])),
        stream.outcomes[: stream.held_out],
    )
    unchanged = np.eye(inputs.shape[1])[0]

    def loss(weights: Floats) -> tuple[float, Floats]:
        # A slight pull toward no change keeps the fit finite where an agent was always right.
        scores, pull = inputs @ weights, 0.1 * (weights - unchanged)
        value = (np.logaddexp(0, scores) - outcomes * scores).sum() + pull @ (weights - unchanged) / 2
        return value, inputs.T @ (_sigmoid(scores) - outcomes) + pull

    bounds = [(0, None)] if len(unchanged) == 1 else None  # A temperature is positive.
    weights = minimize(loss, unchanged, jac=True, method="L-BFGS-B", bounds=bounds).x
    return _sigmoid(features(_logit(stream.asked)) @ weights)


def _logit(confidence: Floats) -> Floats:
    kept = confidence.clip(_MARGIN, 1 - _MARGIN)
    odds: Floats = np.log(kept / (1 - kept))
    return odds


def _sigmoid(scores: Floats) -> Floats:
    chances: Floats = (1 + np.tanh(scores / 2)) / 2
    return chances
