from statistics import fmean

import pytest

from margin_agents import Router
from tests.support.simulation import World, counts, responses


def test_a_good_reply_says_nothing_of_other_prose():
    router = Router()
    router.feedback(router.decide(responses(a=("One.", 0.9), b=("Two.", 0.5)), kind="open").id, correct=True)
    assert counts(router, "open") == {"a": 1, "b": 0}


def complain(router, tasks):
    """People report every mistake, and a right answer only when an audit asks."""
    world, decisions = World(a=0.8), []
    for _ in range(tasks):
        decisions.append(decision := router.decide(world.responses()))
        if decision.audit or decision.answer != "right":
            router.feedback(decision.id, correct=decision.answer == "right")
    return decisions


@pytest.mark.slow
def test_one_sided_feedback_drags_the_probability_down_and_is_warned_of():
    router = Router()
    assert complain(router, 300)[-1].probability < 0.3
    assert "audit=" in router.status().scopes[0].warnings[0]


@pytest.mark.slow
def test_under_an_audit_only_the_drawn_decisions_teach():
    router = Router(audit=0.25, seed=0)
    decisions = complain(router, 600)
    [scope] = router.status().scopes
    assert scope.outcomes == sum(decision.audit for decision in decisions) == pytest.approx(150, abs=30)
    assert fmean(decision.probability for decision in decisions[300:]) == pytest.approx(0.8, abs=0.07)
    assert not scope.warnings


def test_full_feedback_on_a_poor_pool_is_not_one_sided():
    router = Router()
    World(a=0.1).play(router, 40)
    assert not router.status().scopes[0].warnings


def test_an_abstention_takes_feedback():
    router = Router(max_error=0.01)
    decision = router.decide(responses(a=("x", 0.3)))
    assert (decision.abstained, router.feedback(decision.id, truth="x")) == (True, 1)
