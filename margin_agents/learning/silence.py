"""Who reports: wrong and right answers get feedback at different rates. docs/method.md explains it.

Where they do, silent decisions are presumed to have had the outcome that is reported too seldom, until both
outcomes are heard at the same rate. All that learns then sees a fair sample.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from margin_agents.learning.features import logit
from margin_agents.learning.linear.logit import Array, sigmoid

MOST_DECISIONS, MOST_REPORTS = 10_000, 400
"""The fit goes back until it has this many of either."""
FEWEST_SILENT = 8
MOST_PRESUMED = 50
"""One report brings at most this many presumed outcomes with it."""
LEVELS, SLOPES = np.arange(-5, 5.1, 0.2), np.array([0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.6])
"""The true log-odds are one of these levels, plus one of these slopes times the stated ones."""
BELOW, ABOVE = 0.65, 0.45
"""A pool's accuracy may lie about this far from what it would state untaught, in log-odds."""


class Habit(NamedTuple):
    """One guess at how people choose what to grade."""

    prior: float
    bias: float = 0
    """This is the logarithm of how much more often a wrong answer is reported than a right one."""
    focus: float = 0
    """People who pick the least sure decisions mostly find mistakes too, but hide nothing by it."""


HABITS = (
    Habit(0.6),
    *(Habit(0.02, focus=focus) for focus in (3, 8, 25)),
    *(Habit(0.03, bias) for bias in (1, 1.7, 2.4, 3.2, 4)),
    *(Habit(0.02, -bias) for bias in (1, 1.7, 2.4, 3.2, 4)),
    Habit(0.08, 9),
    Habit(0.03, -9),
)


class Fate(NamedTuple):
    """What has become of a decision, or of a run of them."""

    ids: tuple[str, ...]
    key: str | None
    made: float
    probability: float
    graded_at: float | None = None
    is_right: bool = False
    is_picked: bool = False
    """A review or an audit asked for its grade."""


class ReportRates(NamedTuple):
    """These are the shares of wrong and of right answers that people report. Both are 0 if they are equal."""

    wrong: float = 0.0
    right: float = 0.0
    presumed: float = 0.0
    """It takes so many presumed outcomes to balance one report."""
    by_runs: bool = False
    """People report on whole runs, and so keep silent on whole runs."""
    doubt: float = 0.0
    """This is the standard deviation of the pool's accuracy under the fit."""

    @property
    def is_one_sided(self) -> bool:
        return self.wrong != self.right

    def if_silent(self, probability: float) -> float:
        """Give the chance that an answer is right, given that nobody has reported it."""
        right = probability * (1 - self.right)
        return right / (right + (1 - probability) * (1 - self.wrong))

    def draw(self, latest: Sequence[Fate], number: int) -> list[Fate]:
        """Pick those to presume, each with its outcome. The last of the `latest` has report `number`."""
        count = math.floor((number + 1) * self.presumed) - math.floor(number * self.presumed)
        everything = runs_of(latest, by_key=self.by_runs)
        units = [unit for unit in everything if not (unit.graded_at or unit.is_picked)]
        is_thorough = _is_thorough(np.array([bool(unit.graded_at) for unit in everything]))[-1]
        if latest[-1].is_picked or is_thorough or not (count and units):
            return []
        is_right = self.wrong > self.right
        chances = (self.if_silent(unit.probability) for unit in units)
        weights = [1e-9 + (chance if is_right else 1 - chance) for chance in chances]
        return [unit._replace(is_right=is_right) for unit in Random(number).choices(units, weights, k=count)]


class Reports(NamedTuple):
    """What a scope knows of its reports."""

    number: int = 0
    surprise: float = 0.0
    """The last few outcomes, presumed ones included, lay this far above their probabilities."""
    rates: ReportRates = ReportRates()

    def is_fit_due(self, new: int) -> bool:
        every = min(1 + self.number // 5, 10 if self.rates.is_one_sided else 25)
        return self.number % every + new >= every or abs(self.surprise) > 0.4

    def after(self, outcome: float, probability: float) -> Reports:
        return self._replace(surprise=self.surprise + (outcome - probability - self.surprise) / 5)


def runs_of(fates: Iterable[Fate], *, by_key: bool = True) -> list[Fate]:
    """Merge the decisions of a key that were graded together, and with `by_key` also those that weren't."""
    runs = defaultdict(list)
    for fate in fates:
        is_step = fate.key is not None and (by_key or fate.graded_at is not None)
        runs[(fate.key, fate.graded_at) if is_step else fate.ids].append(fate)
    return [
        steps[-1]._replace(
            ids=tuple(step.ids[0] for step in steps),
            probability=math.prod(step.probability for step in steps),
            is_right=all(step.is_right for step in steps),
        )
        if steps[1:]
        else steps[0]
        for steps in runs.values()
    ]


def fit(fates: Sequence[Fate], untaught: Callable[[], Sequence[float]]) -> ReportRates:
    """Fit the rates to a scope's latest decisions, which come oldest first.

    `untaught` gives the mean probability that they would have had with no outcomes. The fit is anchored to
    that, since the stated probabilities rest on earlier fits. A check may be worth much or nothing, so there
    is one mean with the checks and one without, and the anchor is anywhere between.
    """
    if not (reports := runs_of(fate for fate in fates if fate.graded_at and not fate.is_picked)):
        return ReportRates()
    by_runs = sum(len(report.ids) > 1 for report in reports) > len(reports) / 2
    due = _silent_until(fates, reports)
    units = [
        unit
        for unit in runs_of(fates, by_key=by_runs)
        if unit.graded_at or (unit.made <= due and not unit.is_picked)
    ]
    graded, right, picked = np.array([(bool(u.graded_at), u.is_right, u.is_picked) for u in units]).T
    chosen = ~picked & ~_is_thorough(graded)
    if (chosen & ~graded).sum() < FEWEST_SILENT or not (chosen & graded).any():
        return ReportRates()
    scores = np.array([logit(unit.probability, 0.005) for unit in units])
    kinds = [
        chosen & graded & ~right,
        chosen & right,
        chosen & ~graded,
        ~chosen & graded & ~right,
        ~chosen & right,
    ]
    # A whole run gets the anchor of one step. The product would take every long run for a failure.
    rates = _likeliest(scores, kinds, [logit(mean) for mean in untaught()])
    # More complaints than usual mean more mistakes, so the balance is struck over the latest of them.
    mistakes = np.flatnonzero(kinds[0][chosen])
    lately = graded[chosen][mistakes[-41] + 1 if len(mistakes) > 40 else 0 :].mean()
    presumed = min(max(max(rates.wrong, rates.right) / lately - 1, 0), MOST_PRESUMED)
    return rates._replace(presumed=float(presumed), by_runs=by_runs) if rates.is_one_sided else rates


def _is_thorough(graded: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Find the stretches in which nobody chose what to report, as in a labelled file.

    There, nearly all decisions are graded, or more of them in a row than chance allows.
    """
    near = np.ones(21)
    is_dense = (np.convolve(graded, near) >= 0.8 * np.convolve(np.ones(len(graded)), near))[10:-10]
    streaks = np.cumsum(~graded)
    lengths = np.bincount(streaks, graded)[streaks]
    found: NDArray[np.bool_] = is_dense | (graded & (lengths >= 3) & (graded.mean() ** lengths < 0.001))
    return found


def _silent_until(fates: Sequence[Fate], reports: Sequence[Fate]) -> float:
    """Silence counts after the mean wait of the latest reports, in decisions.

    By Little's law, the reports on younger decisions then make up for those that older ones still await.
    """
    made = np.array([fate.made for fate in fates])
    latest = sorted(reports, key=lambda report: report.graded_at or 0)[-10:]
    waits = np.searchsorted(made, [(report.graded_at or 0, report.made) for report in latest], "right")
    return float(made[max(len(made) - 1 - round(fmean(np.maximum(waits[:, 0] - waits[:, 1], 0))), 0)])


def _likeliest(scores: Array, kinds: Sequence[Array], anchors: Sequence[float]) -> ReportRates:
    """Weigh each habit, level and slope. Arrays go by those three, and then by bin of the scores."""
    bins = np.unique(np.round(2 * scores), return_inverse=True)[1]
    wrong, right, silent, asked_wrong, asked_right = (np.bincount(bins, kind) for kind in kinds)
    centres, sizes = np.bincount(bins, scores - scores.mean()) / np.bincount(bins), wrong + right + silent
    chances = sigmoid(LEVELS[:, None, None] + SLOPES[:, None] * centres)
    accuracy = chances @ np.bincount(bins) / len(bins)
    priors, biases, focuses = np.array(HABITS).T
    attention = np.exp(-focuses[:, None] * (sizes.cumsum() - sizes / 2) / sizes.sum())
    if_wrong, if_right = (
        (attention * np.exp(np.minimum(sign * biases, 0))[:, None])[:, None, None] for sign in (1, -1)
    )
    # The higher of the two rates is the one that gives as many reports as there are.
    top = (wrong + right).sum() / ((if_wrong * (1 - chances) + if_right * chances) @ sizes)
    complaint = np.minimum(if_wrong * top[..., None], 0.99) * (1 - chances)
    praise = np.minimum(if_right * top[..., None], 0.99) * chances
    evidence = np.log(complaint) @ wrong + np.log(praise) @ right + np.log(1 - complaint - praise) @ silent
    evidence += np.log(1 - chances) @ asked_wrong + np.log(chances) @ asked_right
    # The prior on the level is Student's, since some pools are far worse than they say.
    odds = np.log(accuracy / (1 - accuracy))
    apart = odds - odds.clip(min(anchors), max(anchors))
    evidence -= 2.5 * np.log1p((apart / np.where(apart < 0, BELOW, ABOVE)) ** 2 / 4)
    evidence += np.log(priors)[:, None, None] - (np.log(SLOPES / 0.9) / 0.4) ** 2 / 2
    belief = np.exp(evidence - evidence.max())
    belief /= belief.sum()
    side = max((biases > 0, biases < 0), key=lambda habits: belief[habits].sum())
    if (sure := belief[side].sum()) < 0.5:
        return ReportRates()
    overall = (wrong + right).sum() / sizes.sum()
    # Complaints alone can't rule out a very poor pool, and a mean would be dragged down by that.
    higher = 1 / (sure / min(_median(top[side], belief[side]), 0.99) + (1 - sure) / overall)
    lower = max((belief * top * np.exp(-np.abs(biases))[:, None, None])[side].sum() + (1 - sure) * overall, 0)
    doubt = math.sqrt((belief * (accuracy - (belief * accuracy).sum()) ** 2).sum())
    both = float(higher), float(min(lower, overall))
    return ReportRates(*(both if biases[side][0] > 0 else both[::-1]), doubt=doubt)


def _median(values: Array, weights: Array) -> float:
    order = values.argsort(axis=None)
    below = weights.flat[order].cumsum()
    return float(values.flat[order[below.searchsorted(below[-1] / 2)]])
