from collections import Counter
from statistics import fmean

from margin_agents.learning.cascade import relative_costs
from margin_agents.learning.learner import Learner
from margin_agents.learning.round import Round
from margin_agents.learning.strategies import WAIT
from tests.support.simulation import Rounds, World, accuracy


def test_asking_everyone_waits_for_the_last_and_keeps_the_pools_order():
    round_ = Round(Learner(), Rounds().policy, dict.fromkeys("abc", 1), votes_in=None)
    assert round_.step().ask == ["a", "b", "c"]
    for agent, answer in (("c", "last"), ("b", None), ("a", "first")):
        assert round_.step() == WAIT
        round_.add(agent, answer)
    assert (round_.step(), round_.answers) == (None, ["first", "last"])


def test_the_cascade_finds_the_best_agent_and_writes_nobody_off():
    late = Rounds(strategy="cascade").play(World(a=0.6, b=0.6, c=0.6, d=0.6, best=0.97), 400)[200:]
    assert accuracy(late) > 0.93
    assert fmean(len(played.responses) for played in late) < 2.5
    assert 0 < sum(len(played.responses) == 5 for played in late) < 40


def test_the_cascade_spares_an_expensive_equal():
    rounds = Rounds(relative_costs({"dear": 20, "a": 1, "b": 1}), strategy="cascade")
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
