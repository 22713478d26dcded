from statistics import fmean

import pytest

from margin_agents import InputError, Router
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
    assert not router.status().scopes[0].findings


def test_a_score_is_a_grade_between_wrong_and_right():
    router = Router()
    decision = router.decide(responses(a="x", b="x"))
    assert [router.feedback(decision.id, correct=0.7) for _ in range(2)] == [1, 0]
    assert [response.grade for response in router.decision(decision.id).responses] == [0.7, 0.7]
    for bad in (1.5, -1, float("nan"), "yes"):
        with pytest.raises(InputError, match="correct"):
            router.feedback(decision.id, correct=bad)


def test_an_abstention_takes_feedback():
    router = Router(max_error=0.01)
    decision = router.decide(responses(a=("x", 0.3)))
    assert (decision.abstained, router.feedback(decision.id, truth="x")) == (True, 1)
