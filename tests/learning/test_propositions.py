"""Propositions 1 to 6 of the paper, against their closed forms. `Averages` runs many streams at once."""

import math
from statistics import NormalDist

import numpy as np
import pytest

from margin_agents.learning.calibration import Averages
from margin_agents.learning.features import VoteFeatures, summed_confidence

ALPHA = 0.04
STREAMS = 20_000
NOISE = 0.002
"""About four standard errors of a mean over the streams."""


def tracked(accuracies, start=0.5, alpha=ALPHA, seed=0):
    """Each stream's estimate after one outcome per item of `accuracies`."""
    random, average = np.random.default_rng(seed), Averages(start, 0.5)
    for accuracy in accuracies:
        average = average.after(0.5, random.random(STREAMS) < accuracy, alpha)
    return average.accuracy


def steady_noise(theta, alpha=ALPHA):
    return math.sqrt(alpha * theta * (1 - theta) / (2 - alpha))


@pytest.mark.parametrize("alpha", [0.01, 0.04, 0.5])
def test_1_the_average_discounts_exponentially(alpha):
    outcomes, average = np.random.default_rng(1).integers(2, size=80), Averages(0.3, 0.5)
    for outcome in outcomes:
        average = average.after(0.5, outcome, alpha)
    weights = alpha * (1 - alpha) ** np.arange(79, -1, -1)
    assert average.accuracy == pytest.approx((1 - alpha) ** 80 * 0.3 + weights @ outcomes)


@pytest.mark.parametrize("steps", [5, 50, 300])
def test_2_mean_and_variance_converge(steps):
    theta, start = 0.79, 0.2
    estimates = tracked([theta] * steps, start)
    assert estimates.mean() == pytest.approx(theta + (1 - ALPHA) ** steps * (start - theta), abs=NOISE)
    variance = steady_noise(theta) ** 2 * (1 - (1 - ALPHA) ** (2 * steps))
    assert estimates.var() == pytest.approx(variance, rel=0.04)


@pytest.mark.parametrize("steps", [10, 25, 75])
def test_3_the_bias_after_a_shift_decays_geometrically(steps):
    estimates = tracked([0.9] * 200 + [0.3] * steps, start=0.9)
    assert estimates.mean() - 0.3 == pytest.approx((1 - ALPHA) ** steps * 0.6, abs=NOISE)


def test_3_says_how_many_outcomes_a_recovery_takes():
    needed = math.ceil(math.log(0.6 / 0.05) / ALPHA)
    assert tracked([0.3] * needed, start=0.9).mean() - 0.3 < 0.05
    assert tracked([0.3] * (needed - 5), start=0.9).mean() - 0.3 > 0.05


@pytest.mark.parametrize(("drift", "alpha"), [(0.002, 0.04), (0.004, 0.04), (0.004, 0.1)])
def test_4_the_lag_is_about_twice_what_the_paper_says(drift, alpha):
    accuracies = np.arange(0.05, 0.9, drift)
    errors = accuracies[-1] - tracked(accuracies, start=0.05, alpha=alpha)
    lag = drift * (1 - alpha) / alpha
    assert errors.mean() == pytest.approx(lag, abs=2 * NOISE)
    assert errors.mean() > 1.6 * drift / (2 * alpha)
    assert np.abs(errors).mean() <= lag + steady_noise(accuracies[-1], alpha)


def test_4_as_printed_is_no_bound_under_a_fast_drift():
    drift = 0.006
    accuracies = np.arange(0.0, 0.9, drift)
    errors = accuracies[-1] - tracked(accuracies, start=0.0)
    assert np.abs(errors).mean() > drift / (2 * ALPHA) + steady_noise(accuracies[-1])


def test_4_the_error_is_u_shaped_in_alpha():
    accuracies = np.arange(0.1, 0.7, 0.002)
    slow, usual, fast = (
        np.abs(accuracies[-1] - tracked(accuracies, 0.1, alpha)).mean() for alpha in (0.005, ALPHA, 0.4)
    )
    assert usual < min(slow, fast) / 2


@pytest.mark.parametrize(("up", "down"), [(0.04, 0.04), (0.02, 0.06), (0.08, 0.02)])
def test_5_only_equal_rates_are_unbiased(up, down):
    theta, random, average = 0.8, np.random.default_rng(5), Averages(0.5, 0.5)
    for _ in range(300):
        right = random.random(STREAMS) < theta
        average = average.after(0.5, right, np.where(right, up, down))
    mean, weight = average.accuracy.mean(), up * theta + down * (1 - theta)
    assert mean == pytest.approx(up * theta / weight, abs=NOISE)
    assert abs(mean - theta) == pytest.approx(theta * (1 - theta) * abs(up - down) / weight, abs=NOISE)


def chance_of_choosing_the_best(accuracies, noise):
    """By Eq. 8, when every agent gives another answer."""
    wins = []
    for stated in np.random.default_rng(6).normal(accuracies, noise, (3000, len(accuracies))).tolist():
        voices = [VoteFeatures(index, index, confidence) for index, confidence in enumerate(stated)]
        wins.append(np.argmax(summed_confidence(voices)) == 0)
    return np.mean(wins)


@pytest.mark.parametrize("noise", [0.05, 0.1, 0.3])
def test_6_with_two_agents_follows_the_normal_curve(noise):
    expected = NormalDist(0, noise * math.sqrt(2)).cdf(0.1)
    assert chance_of_choosing_the_best([0.6, 0.5], noise) == pytest.approx(expected, abs=0.03)


def test_6_less_noise_picks_the_best_agent_more_often():
    chances = [chance_of_choosing_the_best([0.7, 0.6, 0.55, 0.4], noise) for noise in (0.01, 0.05, 0.1, 0.3)]
    assert chances[0] == 1
    assert all(np.diff(chances) < -0.05)
