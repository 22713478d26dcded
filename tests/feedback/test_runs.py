"""One outcome for all the decisions under a key."""

import math
from statistics import fmean

import pytest

from margin_agents import FeedbackConflictError, Router
from margin_agents.store.codec.learners import learner_text
from tests.support.simulation import World, responses
from tests.support.teaching import is_right, learner_of, with_runs


def run_of(router, key="run"):
    return [router.decide(responses(a=("x", sure)), key=key) for sure in (0.99, 0.8, 0.4)]


def grades(router, key="run"):
    return [decision.winner.grade for decision in router.decisions(key)]


def test_a_success_means_that_every_step_was_right():
    run_of(router := Router())
    assert [router.feedback(key="run", correct=True) for _ in range(2)] == [3, 0]
    assert grades(router) == [1, 1, 1]


def test_a_failure_gives_each_step_its_chance_of_having_been_right():
    router = Router()
    chances = [step.probability for step in run_of(router)]
    assert [router.feedback(key="run", correct=False) for _ in range(2)] == [3, 0]
    success = math.prod(chances)
    assert grades(router) == pytest.approx([(chance - success) / (1 - success) for chance in chances])


def test_a_score_lies_between_a_failure_and_a_success():
    router = Router()
    for key in ("failed", "half"):
        run_of(router, key)
    router.feedback(key="failed", correct=False)
    router.feedback(key="half", correct=0.5)
    assert grades(router, "half") == pytest.approx([(1 + grade) / 2 for grade in grades(router, "failed")])


@pytest.mark.parametrize("step_first", [False, True])
def test_a_wrong_step_explains_the_failure(step_first):
    steps = run_of(router := Router())
    told = [{"key": "run"}, {"decision_id": steps[1].id}]
    for about in reversed(told) if step_first else told:
        router.feedback(**about, correct=False)
    assert grades(router) == pytest.approx([steps[0].probability, 0, steps[2].probability])


def test_right_steps_leave_the_blame_to_the_last():
    steps = run_of(router := Router())
    router.feedback(key="run", correct=False)
    for step in steps[1:]:
        router.feedback(step.id, truth="x")
    assert grades(router) == pytest.approx([0, 1, 1])


def test_a_step_may_contradict_its_run_but_not_itself():
    steps = run_of(router := Router())
    router.feedback(key="run", correct=True)
    assert router.feedback(steps[0].id, correct=False) == 1
    assert grades(router) == [0, 1, 1]
    with pytest.raises(FeedbackConflictError):
        router.feedback(steps[0].id, correct=True)


def test_a_second_thought_about_a_run_takes_the_place_of_the_first():
    run_of(changed := Router())
    run_of(straight := Router())
    changed.feedback(key="run", correct=False)
    for router in (changed, straight):
        assert router.feedback(key="run", correct=True) == 3
    assert learner_text(learner_of(changed)) == learner_text(learner_of(straight))


def test_a_key_that_is_used_again_starts_a_new_run():
    router = Router()
    for outcome in (True, False):
        run_of(router)
        assert router.feedback(key="run", correct=outcome) == 3
    assert grades(router)[:3] == [1, 1, 1] and max(grades(router)[3:]) < 1


@pytest.mark.slow
def test_runs_teach_that_two_agents_err_alike():
    class Twins(World):
        def responses(self):
            given = super().responses()
            return [*given, given[-1].model_copy(update={"agent": "twin"})]

    decisions = with_runs(Router(), 450, world=Twins(large=0.98, small=0.75))
    assert fmean(map(is_right, decisions[300:])) > 0.93
