"""The fit of who reports, on decisions whose probabilities are true."""

import random
from statistics import fmean

import pytest

from margin_agents.learning.silence import Fate, ReportRates, fit, runs_of


def fates(if_wrong, if_right, *, count=1000, delay=0, seed=0):
    rng, made = random.Random(seed), []
    for number in range(count):
        probability = rng.betavariate(6, 1.5)
        is_right = rng.random() < probability
        is_told = rng.random() < (if_right if is_right else if_wrong) and number + delay < count
        told = (number + delay + 0.5, is_right) if is_told else ()
        made.append(Fate((str(number),), None, number, probability, *told))
    return made


def fitted(made, untaught=0.8):
    return fit(made, lambda: [untaught])


@pytest.mark.parametrize("rates", [(0.5, 0), (0.6, 0.05), (0.03, 0.3)])
@pytest.mark.parametrize("delay", [0, 200])
def test_the_rates_are_found_however_late_the_reports_come(rates, delay):
    found = [fitted(fates(*rates, delay=delay, seed=seed)) for seed in range(3)]
    assert fmean(own.wrong for own in found) == pytest.approx(rates[0], rel=0.25, abs=0.05)
    assert fmean(own.right for own in found) == pytest.approx(rates[1], rel=0.25, abs=0.04)


@pytest.mark.parametrize("share", [0, 0.03, 0.2, 0.9, 1])
def test_fair_feedback_is_left_alone(share):
    assert not any(fitted(fates(share, share, seed=seed)).is_one_sided for seed in range(5))


def test_grading_the_least_sure_is_not_one_sided():
    made = fates(1, 1)
    lowest = sorted(fate.probability for fate in made)[100]
    assert not fitted([fate if fate.probability < lowest else Fate(*fate[:4]) for fate in made]).is_one_sided


def test_what_was_asked_for_is_not_volunteered():
    made = fates(0.5, 0)
    assert not fitted([fate._replace(is_picked=bool(fate.graded_at)) for fate in made]).is_one_sided


def test_a_labelled_stretch_hides_no_complaints_that_follow():
    rates = fitted(fates(1, 1, count=200, seed=1) + fates(0.5, 0)[200:])
    assert (rates.wrong, rates.right) == pytest.approx((0.5, 0), abs=0.12)


def test_reviews_show_that_a_pool_is_worse_than_it_says():
    """Half of the reports are complaints, which alone would suggest that people prefer to complain."""
    rng, made = random.Random(0), []
    for number in range(1000):
        told = (number + 0.5, rng.random() < 0.5, number % 2 == 0) if rng.random() < 0.15 else ()
        made.append(Fate((str(number),), None, number, 0.9, *told))
    assert fitted([Fate(*fate[:4]) if fate.is_picked else fate for fate in made], 0.9).is_one_sided
    assert not fitted(made, 0.9).is_one_sided


def test_a_fraction_of_an_outcome_adds_up_over_the_reports():
    latest = fates(0, 0, count=40)
    latest[-1] = latest[-1]._replace(graded_at=40)
    drawn = [unit for number in range(10) for unit in ReportRates(0.5, 0, 2.5).draw(latest, number)]
    assert len(drawn) == 25 and all(unit.is_right and not unit.graded_at for unit in drawn)
    latest[-1] = latest[-1]._replace(is_picked=True)
    assert ReportRates(0.5, 0, 2.5).draw(latest, 0) == []


def test_a_run_is_one_report():
    steps = [Fate((name,), "key", 0, 0.5, 1, is_right) for name, is_right in (("x", True), ("y", False))]
    [run] = runs_of(steps)
    assert (run.ids, run.probability, run.is_right) == (("x", "y"), 0.25, False)
