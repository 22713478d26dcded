import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents import InputError, MarginCalibrator


@pytest.mark.parametrize("confidence", [0, 0.2, 0.5, 0.9, 1])
def test_a_stranger_is_taken_at_its_word(confidence):
    assert MarginCalibrator().calibrate("new", confidence) == confidence


def test_one_outcome_worked_by_hand():
    calibrator = MarginCalibrator()
    calibrator.update("a", 0.9, False)
    band = (0.96 * 5 / 6) / (0.96 * 5 / 6 + 0.04 * 0.9)
    overall = 0.48 / (0.48 + 0.04 * 0.9)
    assert calibrator.calibrate("a", 0.8) == pytest.approx(0.8 * (band + 100 * overall) / 101)
    assert calibrator.calibrate("a", 0.5) == pytest.approx(0.5 * overall)
    assert calibrator.calibrate("b", 0.8) == 0.8


@pytest.mark.parametrize(("taught", "same", "other"), [(1 / 3, 0.6, 0.33), (2 / 3, 1, 0.66), (0, 0.3, 1 / 3)])
def test_a_band_holds_its_lower_edge(taught, same, other):
    calibrator = MarginCalibrator(shrinkage=0)
    calibrator.update("a", taught, 0.1)
    assert calibrator.calibrate("a", same) != same
    assert calibrator.calibrate("a", other) == other


def test_graded_outcomes_converge_on_the_grade():
    calibrator = MarginCalibrator()
    for _ in range(400):
        calibrator.update("a", 0.9, 0.3)
    assert calibrator.calibrate("a", 0.9) == pytest.approx(0.3, abs=1e-5)


def test_calibrating_learns_nothing():
    calibrator = MarginCalibrator()
    calibrator.update("a", 0.7, True)
    assert len({calibrator.calibrate("a", 0.7) for _ in range(3)}) == 1


def test_an_agent_that_always_states_zero_breaks_nothing():
    calibrator = MarginCalibrator(alpha=0.9)
    for _ in range(400):
        calibrator.update("a", 0, True)
    assert (calibrator.calibrate("a", 0), calibrator.calibrate("a", 0.2)) == (0, 1)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1))), st.floats(0, 1))
def test_the_result_is_always_a_probability(history, confidence):
    calibrator = MarginCalibrator(alpha=0.5, shrinkage=1)
    for stated, outcome in history:
        calibrator.update("a", stated, outcome)
    assert 0 <= calibrator.calibrate("a", confidence) <= 1


@pytest.mark.parametrize("bad", [math.nan, math.inf, -0.1, 85, "0.5", None])
def test_a_bad_number_is_refused_and_changes_nothing(bad):
    calibrator = MarginCalibrator()
    for call in (lambda: calibrator.update("a", bad, 1), lambda: calibrator.update("a", 0.5, bad)):
        with pytest.raises(ValueError, match="from 0 to 1"):
            call()
    assert calibrator.calibrate("a", 0.5) == 0.5


@pytest.mark.parametrize(
    "bad", [{"alpha": 0}, {"alpha": 1}, {"bands": 0}, {"bands": 2.5}, {"shrinkage": math.nan}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        MarginCalibrator(**bad)
