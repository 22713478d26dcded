"""A router under feedback that people give mostly when an answer is wrong, or mostly when it is right."""

import re
from statistics import fmean

import pytest

from margin_agents import Router
from tests.support.chat import Chat
from tests.support.simulation import World, learned
from tests.support.teaching import (
    POOL,
    erring_check,
    is_right,
    learner_of,
    overconfidence,
    with_runs,
    with_thumbs,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("if_wrong", "if_right", "delay"), [(0.5, 0, 0), (0.5, 0, 200), (0.03, 0.3, 0)])
def test_the_probability_is_about_as_true_as_without_feedback(if_wrong, if_right, delay):
    router, untaught = Router(), overconfidence(with_thumbs(Router(), 300))
    decisions = with_thumbs(router, 350 + delay, if_wrong, if_right, delay=delay)
    assert abs(overconfidence(decisions[-200:])) < abs(untaught) + 0.08
    [scope] = router.status().scopes
    assert scope.findings[-1].startswith("Feedback looks one-sided")
    assert scope.outcomes == scope.activity.graded and scope.activity.presumed
    may_be_off = int(re.search(r"off by (\d+) points", scope.findings[-1])[1]) / 100
    assert abs(scope.activity.accuracy - fmean(map(is_right, decisions))) < may_be_off < 0.3
    low, high = learned(router)["a"].interval
    assert low < POOL["a"] < high


def test_a_review_tells_the_level_that_complaints_leave_open():
    router, world = Router(seed=0), World(a=0.97, b=0.6)
    before = with_thumbs(router, 200, 0.8, world=world)[100:]
    for decision in router.review(50):
        router.feedback(decision.id, truth="right")
    after = with_thumbs(router, 200, 0.8, world=world)[100:]
    assert abs(overconfidence(after)) < min(0.06, abs(overconfidence(before)))


def test_complaints_about_prose_find_the_better_agent():
    router, chat, played = Router(seed=0), Chat(good=(0.9, 0.8), loud=(0.5, 0.9)), []
    for _ in range(300):
        played += chat.play(router, 1, feedback=None)
        if not played[-1][1]:
            router.feedback(played[-1][0].id, correct=False)
    assert fmean(right for _, right in played[150:]) > 0.8
    assert fmean(decision.probability for decision, _ in played[150:]) > 0.55


def test_only_failed_runs_are_reported():
    assert abs(overconfidence(with_runs(Router(), 450, failures_only=True)[225:])) < 0.1


def test_complaints_do_not_end_all_answers_under_max_error():
    router, world = Router(max_error=0.2), World(a=0.9, b=0.8, c=0.8)
    world.play(router, 60)
    answered = [own for own in with_thumbs(router, 300, 0.8, world=world)[150:] if not own.abstained]
    assert len(answered) > 120 and fmean(map(is_right, answered)) > 0.8


def test_a_verifiers_passes_are_no_praise():
    router = Router(verifier=erring_check(0.97, 0.05))
    decisions = with_thumbs(router, 250, 0.2, 0.2)
    assert not learner_of(router).hints and abs(overconfidence(decisions[125:])) < 0.05
