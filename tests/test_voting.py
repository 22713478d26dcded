import itertools
import random
from statistics import fmean

import pytest

from margin_agents import MarginCalibrator, Router
from margin_agents.learning.cascade import relative_costs
from margin_agents.learning.vote import MOST_AGENTS
from tests.simulation import World, accuracy, counts, learned, responses


def test_the_papers_vote_sums_what_the_calibrator_gives():
    router, calibrator, rng = Router(vote="margin"), MarginCalibrator(), random.Random(1)
    for _ in range(150):
        given = responses(**{agent: (rng.choice("xyz"), rng.random()) for agent in "abcd"})
        calibrated = [calibrator.calibrate(one.agent, one.confidence) for one in given]
        score = {
            y: sum(c for c, one in zip(calibrated, given, strict=True) if one.answer == y) for y in "xyz"
        }
        decision = router.decide(given)
        assert [one.calibrated for one in decision.responses] == calibrated
        assert decision.answer == max(score, key=score.get)
        router.feedback(decision.id, truth="x")
        for one in given:
            calibrator.update(one.agent, one.confidence, one.answer == "x")


@pytest.mark.parametrize("vote", ["margin", "learned"])
def test_a_tie_goes_to_the_most_trusted_agent_in_any_order(vote):
    router, tied = Router(vote=vote), responses(a=("x", 0.1), b=("x", 0.2), c=("y", 0.3))
    assert {router.decide(order).answer for order in itertools.permutations(tied)} == {"y"}


def test_with_no_history_the_learned_vote_is_the_papers():
    ours, papers, rng = Router(), Router(vote="margin"), random.Random(2)
    for _ in range(100):
        given = responses(**{agent: (rng.choice("xyz"), rng.random()) for agent in "abcde"})
        assert ours.decide(given).agent == papers.decide(given).agent


def test_a_strong_agent_is_not_outvoted_by_weak_ones():
    pool = {"strong": 0.95, "w1": 0.55, "w2": 0.55, "w3": 0.55, "w4": 0.55}
    ours = World(**pool).play(Router(), 400)[100:]
    assert accuracy(ours) > 0.92 > accuracy(World(**pool).play(Router(vote="margin"), 400)[100:])
    assert fmean(decision.probability for decision in ours) == pytest.approx(accuracy(ours), abs=0.04)


def test_one_unanimous_mistake_does_not_turn_a_large_pool_upside_down():
    router, crowd = Router(), [f"agent{number}" for number in range(30)]
    router.feedback(router.decide(responses(**dict.fromkeys(crowd, "wrong"))).id, truth="right")
    assert router.decide(responses(**dict.fromkeys(crowd, "many"), loner="one")).answer == "many"


def test_clones_share_the_weight_of_one():
    weights = []
    for clones in (1, 4):
        router, world = Router(), World(good=0.85, fair=0.7)
        for _ in range(400):
            copied = dict.fromkeys(map(str, range(clones)), world.answer("fair"))
            router.feedback(router.decide(responses(good=world.answer("good"), **copied)).id, truth="right")
        weights.append(sum(agent.weight for name, agent in learned(router).items() if name != "good"))
    assert weights[1] == pytest.approx(weights[0], abs=0.2)
    assert router.decide(responses(good="x", **dict.fromkeys("0123", "y"))).answer == "x"


def test_the_vote_leaves_an_agent_that_turns_bad():
    router, world = Router(), World(first=0.95, second=0.85, third=0.6)
    world.play(router, 300)
    world.accuracy["first"] = 0.4
    assert accuracy(world.play(router, 400)[150:]) > 0.8


def test_a_newcomer_starts_from_the_pools_overconfidence():
    router = Router()
    World(a=0.4, b=0.4).play(router, 110)
    assert router.decide(responses(a="x", new="y")).responses[1].calibrated < 0.6


def test_agents_can_come_and_go_without_end():
    router = Router()
    for number in range(MOST_AGENTS + 10):
        decision = router.decide(responses(regular="right", **{f"guest{number}": "wrong"}))
        router.feedback(decision.id, truth="right")
    assert len(router._store.learner("text").vote.agents) == MOST_AGENTS
    assert counts(router)["guest0"] == 1
    assert router.decide(responses(regular="right", guest0="wrong")).answer == "right"


def test_feedback_on_the_winner_alone_leaves_every_agent_calibrated():
    router, world, calibrated = Router(), World(a=0.85, b=0.7, c=0.6), []
    for _ in range(600):
        decision = router.decide(world.responses())
        router.feedback(decision.id, correct=decision.answer == "right")
        calibrated.append([response.calibrated for response in decision.responses])
    means = [fmean(column) for column in zip(*calibrated[200:], strict=True)]
    assert means == pytest.approx([0.85, 0.7, 0.6], abs=0.07)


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


def test_one_sided_feedback_drags_the_probability_down_and_is_warned_of():
    router = Router()
    assert complain(router, 300)[-1].probability < 0.3
    assert "audit=" in router.status().scopes[0].warnings[0]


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


def test_abstaining_holds_the_error_when_tasks_get_harder():
    router, rng, decisions = Router(max_error=0.1), random.Random(0), []
    for lowest in [0.8] * 300 + [0.3] * 700:
        sure = rng.uniform(lowest, 1)
        decisions.append(router.decide(responses(a=("right" if rng.random() < sure else "wrong", sure))))
        assert router.feedback(decisions[-1].id, truth="right") == 1
    answered = [decision for decision in decisions if not decision.abstained]
    assert accuracy(decisions) < 0.8
    assert accuracy(answered) > 0.885
    assert len(answered) > 350


def test_a_pool_that_recovers_answers_again():
    router, world = Router(max_error=0.1), World(a=0.4, b=0.4)
    assert all(decision.abstained for decision in world.play(router, 150)[50:])
    world.accuracy.update(a=0.99, b=0.99)
    assert sum(decision.abstained for decision in world.play(router, 300)[-20:]) < 3


def cascade(seed=0, tasks=300, costs=None, **pool):
    world = World(**pool)
    agents = [world.agent(name, cost=(costs or {}).get(name)) for name in pool]
    return world, world.play(Router(agents, strategy="cascade", seed=seed), tasks)


def test_the_cascade_finds_the_best_agent_and_writes_nobody_off():
    world, decisions = cascade(a=0.6, b=0.6, c=0.6, d=0.6, best=0.97, tasks=400)
    late = decisions[200:]
    assert accuracy(late) > 0.93
    assert fmean(len(decision.responses) for decision in late) < 2.5
    assert 0 < sum(len(decision.responses) == 5 for decision in late) < 40
    assert len(world.calls) == sum(len(decision.responses) for decision in decisions)


def test_the_cascade_spares_an_expensive_equal():
    world, _ = cascade(dear=0.95, a=0.95, b=0.95, costs={"dear": 20, "a": 1, "b": 1})
    assert world.calls.count("dear") < world.calls.count("a") / 2


def test_a_seed_reproduces_a_cascade():
    first, again, other = (cascade(seed, 60, a=0.9, b=0.8, c=0.7)[0].calls for seed in (1, 1, 2))
    assert first == again != other


def test_the_cascade_goes_past_a_failing_agent():
    world = World(b=1.0)
    router = Router([world.agent("a"), world.agent("b")], strategy="cascade", seed=0)
    assert accuracy(world.play(router, 10)) == 1
    assert counts(router) == {"b": 10}


def test_an_unknown_price_is_not_free():
    assert relative_costs({"a": None, "b": 0}) == {"a": 1, "b": 1}
    assert relative_costs({"paid": 3.0, "unknown": None, "local": 0}) == {
        "paid": 1.5,
        "unknown": 1.5,
        "local": 0.05,
    }
