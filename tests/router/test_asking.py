"""Deadlines, the race, and the route's fallback."""

import pytest

from margin_agents import InputError, NoAnswerError, Router
from tests.support.agents import Puppet, causes, eventually, pool
from tests.support.chat import Chat
from tests.support.simulation import World, counts


@pytest.mark.parametrize(("on_router", "on_call"), [(0.2, None), (600, 0.2)])
def test_a_deadline_decides_with_whoever_has_answered(on_router, on_call):
    router = Router(pool(Puppet("slow", hangs=True), Puppet("quick")), deadline=on_router)
    decision = router.ask("?", deadline=on_call)
    assert (decision.agent, causes(decision)) == ("quick", {"slow": "late"})


def test_with_nobody_in_time_there_is_no_answer():
    with pytest.raises(NoAnswerError, match=r"deadline of 0\.05 s"):
        Router(pool(Puppet("slow", hangs=True))).ask("?", deadline=0.05)


@pytest.mark.parametrize("strategy", ["route", "cascade"])
def test_at_half_of_the_deadline_the_next_agent_is_asked_too(strategy):
    router = Router(pool(Puppet("slow", hangs=True), Puppet("b"), c := Puppet("c")), strategy=strategy)
    assert (router.ask("?", deadline=1).agent, c.calls) == ("b", 0)


@pytest.mark.parametrize("kind", ["text", "open"])
def test_a_race_ends_when_the_first_agree(kind):
    slow = Puppet("slow", hangs=True, cost=0.5)
    router = Router(pool(Puppet("a", cost=0), slow, Puppet("b", cost=0)), strategy="race", seed=0)
    decision = router.ask("?", kind=kind)
    assert (causes(decision), decision.cost) == ({"slow": "late"}, 0.5)
    eventually(lambda: not slow.in_flight)


def test_a_race_waits_while_they_differ():
    slow = Puppet("slow", hangs=True)
    router = Router(pool(Puppet("a"), Puppet("b", "Answer: 5\nConfidence: 90%"), slow), strategy="race")
    assert "deadline" in router.ask("?", deadline=0.3).failures[0].error


def test_with_a_verifier_the_first_pass_wins_a_race():
    router = Router(pool(Puppet("a"), Puppet("slow", hangs=True)), strategy="race")
    assert router.ask("?", verifier=lambda task, answer: answer == "4").verified


@pytest.mark.slow
def test_an_agent_that_is_always_late_is_graded_now_and_then():
    slow = Puppet("slow")
    router = Router(pool(Puppet("a"), Puppet("b"), slow), strategy="race", seed=0)
    for _ in range(40):
        slow.hangs = True
        router.feedback(router.ask("?").id, truth="4")
        slow.hangs = False
        router.close()
    assert 3 <= counts(router)["slow"] <= 20


def test_a_route_makes_one_call_and_falls_back_on_the_next():
    first, second, third = Puppet("a"), Puppet("b"), Puppet("c")
    router = Router(pool(first, second, third), strategy="route")
    assert [router.ask("?").agent for _ in range(10)] == ["a"] * 10
    first.reply = ""
    assert (router.ask("?").agent, second.calls, third.calls) == ("b", 1, 0)


@pytest.mark.slow
def test_under_thumbs_a_route_tries_others_in_the_leaders_place():
    chat = Chat(a=0.4, b=0.5, c=0.9)
    played = chat.play(Router(chat.pool(), strategy="route", seed=0), 200)
    assert sum(decision.agent == "c" for decision, _ in played[100:]) > 85
    assert any(decision.explored for decision, _ in played)
    assert len(chat.calls) < 1.1 * len(played)


@pytest.mark.slow
def test_a_new_worker_takes_up_the_steering_where_it_stood(tmp_path):
    world = World(cheap=0.5, dear=0.95)
    agents = [world.agent("cheap", cost=0.001), world.agent("dear", cost=0.01)]
    options = {"strategy": "route", "cost_target": 0.004, "store": tmp_path / "margin.db"}
    costs = [world.play(Router(agents, seed=number, **options), 3)[-1].cost for number in range(60)]
    assert sum(costs[30:]) / 30 == pytest.approx(0.004, abs=0.0025)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"deadline": 0}, "greater than 0, such as 2.0 seconds"),
        ({"cost_target": "0.01", "strategy": "route"}, "a number, such as 0.008 dollars"),
        ({"cost_target": 0.01}, "'cascade' or 'route'"),
        ({"cost_target": 0.01, "strategy": "route"}, "cost=0.002"),
    ],
)
def test_bad_options_get_advice(options, advice):
    with pytest.raises(InputError, match=advice):
        Router(pool(puppet := Puppet("a")), **options).ask("?")
    assert not puppet.calls
