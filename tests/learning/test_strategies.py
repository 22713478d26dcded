from collections import Counter
from statistics import fmean

import pytest

from margin_agents.learning.learner import Learner
from margin_agents.learning.routing.cost_controller import relative_costs
from margin_agents.learning.routing.round import Round
from margin_agents.learning.routing.strategies import WAIT
from tests.support.simulation import Rounds, World, accuracy


def test_asking_everyone_waits_for_the_last_and_keeps_the_pools_order():
    round_ = Round(Learner(), Rounds().policy, dict.fromkeys("abc", 1), votes_in=None)
    assert round_.step().ask == ["a", "b", "c"]
    for agent, answer in (("c", "last"), ("b", None), ("a", "first")):
        assert round_.step() == WAIT
        round_.add(agent, answer)
    assert (round_.step(), round_.answers) == (None, ["first", "last"])


def cost_of(played, prices):
    return fmean(sum(prices.get(response.agent, 1) for response in one.responses) for one in played)


@pytest.mark.slow
def test_the_cascade_finds_the_best_agent_and_writes_nobody_off():
    late = Rounds(strategy="cascade").play(World(a=0.6, b=0.6, c=0.6, d=0.6, best=0.97), 500)[200:]
    assert accuracy(late) > 0.93
    assert cost_of(late, {}) < 1.3
    assert len({response.agent for played in late for response in played.responses}) > 2


@pytest.mark.slow
@pytest.mark.parametrize("cheap", [0.6, 0.8, 0.85])
def test_the_cascade_costs_no_more_than_a_best_agent_that_it_cannot_beat(cheap):
    prices = {"cheap": 1, "dear": 20}
    late = Rounds(prices, strategy="cascade").play(World(cheap=cheap, dear=0.9), 1000)[600:]
    assert cost_of(late, prices) < 1.01 * prices["dear"]


@pytest.mark.slow
def test_the_cascade_opens_with_a_cheap_agent_that_knows_when_it_is_wrong():
    prices, world = {"cheap": 1, "dear": 20}, World(cheap=0.75, dear=0.92)
    rounds, played = Rounds(prices, strategy="cascade"), []
    for _ in range(700):
        cheap, dear = world.responses()
        sure = 0.95 if cheap.answer == "right" else 0.4
        played.append(rounds.teach([cheap.model_copy(update={"confidence": sure}), dear]))
    assert accuracy(played[400:]) > 0.92
    assert cost_of(played[400:], prices) < 10


@pytest.mark.slow
def test_a_route_settles_on_one_call_to_the_agent_that_gives_most_for_its_cost():
    prices = {"dear": 100, "fair": 1, "poor": 1}
    late = Rounds(prices, strategy="route").play(World(dear=0.9, fair=0.89, poor=0.6), 600)[400:]
    assert Counter(one.responses[0].agent for one in late)["fair"] > 190
    assert cost_of(late, {}) < 1.15


@pytest.mark.slow
@pytest.mark.parametrize("winner_only", [False, True])
@pytest.mark.parametrize("change", [{"a": 0.4}, {"c": 0.99}])
def test_a_route_notices_a_change(change, winner_only):
    world, rounds = World(a=0.8, b=0.7, c=0.5), Rounds(strategy="route")
    rounds.play(world, 400, winner_only=winner_only)
    world.accuracy |= change
    late = rounds.play(world, 600, winner_only=winner_only)[-100:]
    assert Counter(one.responses[0].agent for one in late)[max(world.accuracy, key=world.accuracy.get)] > 80


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["cascade", "route"])
@pytest.mark.parametrize("target", [3, 12])
def test_a_cost_target_is_met(strategy, target):
    prices = {"a": 1, "b": 5, "c": 20}
    played = Rounds(prices, strategy=strategy, cost_target=target).play(World(a=0.5, b=0.7, c=0.95), 500)
    assert cost_of(played, prices) == pytest.approx(target, rel=0.1)


@pytest.mark.slow
def test_the_cascade_spares_an_expensive_equal():
    rounds = Rounds({"dear": 20, "a": 1, "b": 1}, strategy="cascade")
    played = rounds.play(World(dear=0.95, a=0.95, b=0.95), 300)
    calls = Counter(response.agent for one in played for response in one.responses)
    assert calls["dear"] < calls["a"] / 2


def test_an_unknown_price_is_not_free():
    assert relative_costs({"a": None, "b": 0}) == {"a": 1, "b": 1}
    assert relative_costs({"paid": 3.0, "unknown": None, "local": 0}) == {
        "paid": 1.5,
        "unknown": 1.5,
        "local": 0.05,
    }
