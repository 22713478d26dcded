"""A logit model, learned one outcome at a time."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Prior = Iterable[tuple[float, float]]
"""Each weight has a mean and a variance."""

LONGEST_STEP = 3.0
"""One outcome moves the gap between two scores by at most this much, in log-odds."""


@lru_cache(maxsize=64)
def identity(size: int) -> Array:
    """Return a shared matrix, which must not be changed."""
    return np.eye(size)


def softmax(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    odds = [math.exp(score - top) for score in scores]
    total = sum(odds)
    return [own / total for own in odds]


def sigmoid(scores: Array | float) -> Array:
    return np.exp(-np.logaddexp(0, -scores))


class BayesianLogit(NamedTuple):
    """A Gaussian over weights. Each option is a row of features, and its score is their weighted sum."""

    mean: Array
    covariance: Array

    @classmethod
    def new(cls, prior: Prior) -> BayesianLogit:
        mean, variance = np.array(list(prior), dtype=float).T
        return cls(mean.copy(), np.diag(variance))

    def belief(self, options: Array) -> tuple[Array, Array]:
        """Give the mean and the covariance of the options' scores."""
        return options @ self.mean, options @ self.covariance @ options.T

    def probability(self, option: Array) -> float:
        return (1 + math.tanh(float(option.dot(self.mean)) / 2)) / 2

    def updated_once(self, option: Array, grade: float, chance: float | None = None) -> BayesianLogit:
        """Learn whether one option was right, which needs no solve. Its chance is by default this model's."""
        reach = self.covariance.dot(option)
        chance = self.probability(option) if chance is None else chance
        variance, curvature = float(option.dot(reach)), chance * (1 - chance)
        gain = 1 / (1 + curvature * variance)
        step = gain * (grade - chance)
        step *= LONGEST_STEP / max(abs(variance * step), LONGEST_STEP)
        return self.moved(reach, step, gain * curvature)

    def moved(self, direction: Array, step: float, shrinkage: float) -> BayesianLogit:
        """Move the mean in one direction, and grow surer along it."""
        narrowed = direction * math.sqrt(shrinkage)
        return BayesianLogit(self.mean + step * direction, self.covariance - narrowed[:, None] * narrowed)

    def updated(self, options: Array, observed: Array, chances: Array) -> BayesianLogit:
        """Learn which one of the options it was."""
        curvature = (identity(len(chances)) - chances) * chances[:, None]
        return self._stepped(options, observed - chances, curvature, lambda moves: max(moves) - min(moves))

    def updated_in_part(
        self, options: Array, chances: Sequence[float], grades: Mapping[int, float]
    ) -> BayesianLogit:
        """Learn from the grades of some or all of the options, of which one is right."""
        chances = [max(chance, 1e-12) for chance in chances]
        # What the feedback doesn't tell apart is one option.
        rest = [0 if row in grades else chance for row, chance in enumerate(chances)]
        other = rest @ options / max(sum(rest), 1e-300)
        if len(grades) == 1:  # A choice between two options is a yes or a no, which is quicker to learn.
            [(row, grade)] = grades.items()
            return self.updated_once(options[row] - other, grade, chances[row])
        best = max(grades.values())
        if not any(rest) and not best:
            return self
        merged = np.concatenate([options.take(list(grades), axis=0), [other]])
        # Where several answers are right, any of them would have done.
        shares, best = [grade * chances[row] for row, grade in grades.items()], best if any(rest) else 1
        observed = [*(best * share / max(sum(shares), 1e-300) for share in shares), 1 - best]
        return self.updated(
            merged, np.array(observed), np.array([*map(chances.__getitem__, grades), sum(rest)])
        )

    def updated_each(self, options: Array, observed: Array) -> BayesianLogit:
        """Learn of each option, apart from the others, whether it was right."""
        chances = sigmoid(options @ self.mean)
        curvature = np.diag(chances * (1 - chances))
        return self._stepped(options, observed - chances, curvature, lambda moves: max(map(abs, moves)))

    def updated_by(
        self, weights: Sequence[int], gradient: Array, curvature: Array, options: Array
    ) -> BayesianLogit:
        """Learn from many outcomes at once, summed over these `weights`. The `options` bound the step."""
        picked = np.eye(len(self.mean))[list(weights)]
        return self._stepped(picked, gradient, curvature, lambda moves: np.abs(options @ moves).max())

    def _stepped(
        self, options: Array, surprise: Array, curvature: Array, length: Callable[[list[float]], float]
    ) -> BayesianLogit:
        """Make Laplace's update in Kalman's form: one small solve serves however many weights there are."""
        reach = self.covariance @ options.T
        gain = reach @ np.linalg.inv(identity(len(surprise)) + curvature @ options @ reach)
        shrink = gain @ curvature @ reach.T
        step = gain @ surprise
        # Near certainty there is no curvature to brake the step, and one surprise could flip every weight.
        step *= LONGEST_STEP / max(length((options @ step).tolist()), LONGEST_STEP)
        return BayesianLogit(self.mean + step, self.covariance - (shrink + shrink.T) / 2)

    def drifted(self, drift: Drift) -> BayesianLogit:
        kept, added = drift
        return BayesianLogit(
            self.mean * kept.mean + added.mean, self.covariance * kept.covariance + added.covariance
        )

    def joined(self, other: BayesianLogit) -> BayesianLogit:
        size = len(self.mean)
        covariance = np.zeros((size + len(other.mean),) * 2)
        covariance[:size, :size], covariance[size:, size:] = self.covariance, other.covariance
        return BayesianLogit(np.concatenate([self.mean, other.mean]), covariance)

    def marginal(self, weights: Sequence[int]) -> BayesianLogit:
        return BayesianLogit(self.mean[list(weights)], self.covariance[np.ix_(weights, weights)])

    def stored(self, names: Sequence[str]) -> dict[str, Any]:
        packed = base64.b64encode(self.covariance.astype("<f8").tobytes()).decode()
        return {"weights": names, "mean": self.mean.tolist(), "covariance": packed}

    def restored(self, data: Mapping[str, Any], names: Sequence[str]) -> BayesianLogit:
        """Lay stored weights over this prior. They go by name, so a model can gain one or lose one."""
        places = {name: place for place, name in enumerate(data["weights"])}
        ours = [place for place, name in enumerate(names) if name in places]
        stored = [places[names[place]] for place in ours]
        packed = np.frombuffer(base64.b64decode(data["covariance"]), "<f8").reshape(len(places), len(places))
        mean, covariance = self.mean.copy(), self.covariance.copy()
        mean[ours] = np.array(data["mean"], dtype=float)[stored]
        covariance[np.ix_(ours, ours)] = packed[np.ix_(stored, stored)]
        return BayesianLogit(mean, covariance)


class Drift(NamedTuple):
    """Forgetting a share of the evidence on each weight keeps a model able to change."""

    kept: BayesianLogit
    added: BayesianLogit

    @classmethod
    def toward(cls, prior: BayesianLogit, rates: Sequence[float] | float) -> Drift:
        lost = np.broadcast_to(rates, prior.mean.shape)
        kept = np.sqrt(1 - lost)
        added = BayesianLogit(prior.mean * (1 - kept), prior.covariance * lost)
        return cls(BayesianLogit(kept, np.outer(kept, kept)), added)
