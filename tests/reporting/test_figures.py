"""The figures of `status` where agents are graded on different tasks, and what it says outright."""

import random
import re

import pytest

from margin_agents import Agent, Router
from margin_agents.reporting import summary
from tests.cli.test_commands import run
from tests.reporting.test_watching import only
from tests.support.agents import Puppet, eventually, pool
from tests.support.chat import Chat
from tests.support.simulation import World, learned, responses
from tests.support.teaching import KINDS


def assert_covers(agent, truth):
    low, high = agent.interval
    assert low < truth < high and high - low < 0.3


@pytest.mark.slow
def test_a_cascades_last_agent_is_not_judged_by_the_hard_tasks_alone():
    rng, hard = random.Random(0), {}

    def agent(name, if_hard, cost):
        async def reply(messages):
            is_hard = hard.setdefault(messages[-1]["content"], rng.random() < 0.3)
            is_right = rng.random() < (if_hard if is_hard else 0.98)
            return f"Answer: {'right' if is_right else name}\nConfidence: {50 if is_hard else 97}%"

        return Agent(reply, name=name, cost=cost)

    router = Router([agent("small", 0.2, 1), agent("big", 0.65, 10)], strategy="cascade", seed=0)
    for number in range(250):
        router.feedback(router.ask(f"Task {number}").id, truth="right")
    scope, agents = only(router), learned(router)
    assert_covers(agents["big"], 0.88)
    assert_covers(agents["small"], 0.75)
    assert scope.activity.of("big").accuracy < 0.83 and scope.activity.accuracy_of("big") is None


@pytest.mark.slow
def test_thumbs_on_other_replies_tell_nothing_of_a_shadow():
    chat = Chat(usual=0.85, new=0.4)
    usual, new = chat.pool()
    router = Router([usual, new.model_copy(update={"shadow": True})])
    chat.play(router, 60)
    eventually(lambda: learned(router, "open")["new"].answers == 60)
    agents = learned(router, "open")
    assert_covers(agents["usual"], 0.85)
    assert (agents["new"].estimated_accuracy, agents["new"].interval) == (None, None)
    assert "can't tell whether the shadow new would help" in only(router).findings[0]


@pytest.mark.slow
def test_a_shadow_that_would_help_is_named():
    world = World(usual=0.6, new=0.95)
    router = Router([world.agent("usual"), world.agent("new", shadow=True)])
    world.play(router, 80)
    eventually(lambda: learned(router)["new"].outcomes == 80)
    assert only(router).findings[0].startswith("The shadow new would help")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agents", "tasks", "options", "said"),
    [
        (dict.fromkeys("abcdefg", 0.72), 200, {}, "beats its best model"),
        (
            {"a": 0.95, "b": 0.6, "c": 0.6, "d": 0.6, "e": 0.6},
            200,
            {"vote": "margin"},
            "is behind its best model, a",
        ),
        ({"a": 0.99, "b": 0.5}, 40, {}, "can't be told from its best model, a"),
        ({"a": 0.99, "b": 0.5}, 5, {}, "too little feedback"),
    ],
)
def test_it_says_whether_the_pool_beats_its_best_model(agents, tasks, options, said):
    World(**agents).play(router := Router(**options), tasks)
    assert said in only(router).findings[0]


def test_without_feedback_no_accuracy_is_shown():
    router = Router()
    for _ in range(30):
        router.decide(responses(a="x", b="x", c="y"))
    assert [row[1:3] for row in summary.trust_table(only(router)).rows] == [["-", "-"]] * 3


def test_abstentions_stand_beside_the_pools_accuracy():
    router = Router(max_error=0.1)
    router.feedback(router.decide(responses(a="x")).id, correct=False)
    router.decide(responses(a="x"), verifier=lambda task, answer: True)
    done = only(router).activity
    assert (done.abstained, done.graded, done.accuracy, done.accuracy_if_answered) == (1, 1, 1, 0)


def test_the_terminal_tells_presumed_outcomes_from_graded_ones(tmp_path):
    KINDS["a judge and complaints"](Router(store=tmp_path / "m.db"), 60)
    shown = run("status", "--store", tmp_path / "m.db").stdout
    assert re.search(r"\d+ graded and \d+ presumed from silence", shown) and "check (judge)" in shown


def test_an_outage_is_warned_of_for_as_long_as_it_lasts():
    router = Router(pool(Puppet("good"), flaky := Puppet("flaky")))
    for reply, asks, warned in (("Answer: 4", 60, 0), ("", 12, 1), ("", 60, 1), ("Answer: 4", 5, 0)):
        flaky.reply = reply
        for _ in range(asks):
            router.ask("?")
        assert [own.startswith("flaky gave no answer") for own in only(router).warnings] == [True] * warned


@pytest.mark.slow
def test_a_fall_is_still_warned_of_when_its_start_is_out_of_sight(monkeypatch):
    monkeypatch.setattr("margin_agents.reporting.warnings.WATCHED_OUTCOMES", 210)
    router, world = Router(), World(a=0.95)
    world.play(router, 150)
    world.accuracy["a"] = 0.55
    world.play(router, 220)
    assert "some time before" in only(router).warnings[0]
