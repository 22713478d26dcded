"""What `status` and `decision` tell of a pool's work."""

import csv
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from margin_agents import Agent, InputError, NoAnswerError, Response, Router, UnknownDecisionError
from margin_agents.learning.agents.drift import fall_in
from tests.cli.test_commands import as_json, run
from tests.support.agents import Puppet, pool
from tests.support.invoices import replies
from tests.support.simulation import World, responses

DAY = 24 * 3600


def days_ago(monkeypatch, days, now=time.time):
    monkeypatch.setattr(time, "time", lambda: now() - days * DAY)


def only(router, **options):
    return router.status(**options).scopes[0]


def test_a_period_is_set_against_the_one_before(monkeypatch, tmp_path):
    router = Router(store=(store := tmp_path / "m.db"))
    for days, answers in ((20, "xxxx"), (10, "xxxy"), (1, "xyyy")):
        days_ago(monkeypatch, days)
        for answer, seconds in zip(answers, (1, 2, 2, 9), strict=True):
            given = [Response(agent="a", answer=answer, cost=0.25, seconds=seconds)]
            router.feedback(router.decide(given).id, truth="x")
    days_ago(monkeypatch, 0)
    router.decide(responses(b="x"))
    scope = only(router, since="7d")
    now, before = scope.activity.of("a"), scope.before.of("a")
    assert (now.wins, now.accuracy, before.accuracy, now.cost, scope.awaiting_review) == (4, 0.25, 0.75, 1, 1)
    assert (now.median_seconds, now.slowest_seconds) == pytest.approx((2, 9), rel=0.03)
    assert (scope.activity.cost_in_words, only(router).activity.of("a").cost) == ("at least $1.00", 3)
    for since in (timedelta(7), "1w", (datetime.now(UTC) - timedelta(7)).date()):
        assert only(router, since=since).activity.decisions == 5
    shown = run("status", "--store", store, "--since", "7d").stdout
    assert "25% of 4 graded, against 75%" in shown and "factor" not in shown
    assert "factor" in run("status", "--store", store, "--bands").stdout


@pytest.mark.parametrize("since", ["7", "-1d", "0d", "2999-01-01", 7])
def test_a_bad_period(since):
    with pytest.raises(InputError, match="7d"):
        Router().status(since=since)


def test_an_agent_that_never_answers_is_listed_even_when_nobody_does():
    router = Router(pool(good := Puppet("good"), Puppet("bad", "")))
    for number in range(20):
        good.reply = "Answer: 4" if number < 15 else ""
        with suppress(NoAnswerError):
            router.ask("?")
    scope = only(router)
    assert [one.agent for one in scope.agents] == ["bad", "good"]
    assert (scope.activity.of("bad").failures, scope.activity.unanswered) == ({"unreadable": 20}, 5)
    assert "bad gave no answer to 20 of the latest 20 tasks" in scope.warnings[0]


def test_spending_is_set_against_the_budget_without_naming_it_again(tmp_path):
    router = Router(pool(Puppet("a", cost=0.19)), budget="1/day", store=tmp_path / "m.db")
    for scope in "aaaab":
        router.ask("?", scope=scope)
    shown = run("status", "--store", tmp_path / "m.db", "--scope", "b").stdout
    assert "running out: $0.95 of $1.00 is spent today, $0.19 of that in this scope" in shown


@pytest.mark.slow
def test_a_fall_is_warned_of_until_the_agent_recovers():
    router, world = Router(), World(a=0.93, b=0.8, c=0.8)
    for accuracy, tasks, warned in ((0.93, 120, []), (0.4, 40, ["a has got worse"]), (0.93, 80, [])):
        world.accuracy["a"] = accuracy
        world.play(router, tasks)
        assert [one.partition(":")[0] for one in only(router).warnings] == warned


@pytest.mark.slow
def test_a_review_of_the_hard_tasks_is_no_fall():
    router, world = Router(seed=0), World(a=0.9, b=0.85, c=0.85)
    world.play(router, 150)
    for _ in range(300):
        router.decide(world.responses())
    for decision in router.review(60):
        router.feedback(decision.id, truth="right")
    assert only(router).warnings == []


def test_falls_are_found_soon_and_noise_is_not():
    rng = random.Random(0)

    def grades(accuracy, count):
        return [float(rng.random() < accuracy) for _ in range(count)]

    assert sum(bool(fall_in(grades(0.9, 300) + grades(0.6, 50))) for _ in range(200)) >= 170
    assert sum(bool(fall_in(grades(accuracy, 1000))) for accuracy in (0.5, 0.9) * 25) <= 1


def test_a_dip_long_ago_and_a_poor_stretch_now_are_no_fall():
    steady = [1, 1, 1, 0] * 75
    assert fall_in(steady + [0] * 12)
    assert not fall_in(steady + [0] * 12 + steady + [1, 1, 0, 1, 0] * 10)


def test_a_review_in_the_terminal_shows_the_conversation(tmp_path):
    router = Router([Agent(lambda messages: "Yes.", name="a")], store=tmp_path / "s.db", store_text=True)
    turns = {"user": "Is the red one in stock?", "assistant": "It is.\x1b[2J"}
    messages = [{"role": role, "content": content} for role, content in turns.items()]
    router.ask([*messages, {"role": "user", "content": "And the blue one?"}], kind="open")
    shown = run("review", "--store", str(tmp_path / "s.db")).stdout
    assert (
        shown.index("user: Is the red one") < shown.index("assistant: It is.") < shown.index("| And the blue")
    )
    assert "\x1b" not in shown


def test_a_decision_has_its_weights_and_its_runner_up(tmp_path):
    router = Router(store=(store := tmp_path / "m.db"), store_text=True)
    made = router.decide(responses(a="x", b="x", c="y\x1b[2J", d=("z", 0.1)), task="Which?")
    router.feedback(made.id, truth="x")
    found = Router(store=store).decision(made.id)
    weights = {one.agent: one.weight for one in found.responses}
    assert (found.task, found.runner_up, found.winner.grade) == ("Which?", "c", 1)
    assert f"{weights['a'] + weights['b']:.2f} (a, b), against {weights['c']:.2f}" in found.reason
    shown = run("show", made.id, "--store", store).stdout
    assert "c (runner-up)" in shown and "Feedback: The right answer is x." in shown and "\x1b" not in shown
    assert as_json("show", made.id, "--store", store)["time"] == found.time
    with pytest.raises(UnknownDecisionError):
        router.decision("other")


@pytest.mark.slow
def test_a_decision_says_who_was_not_asked_and_why():
    router = Router(pool(Puppet("a"), Puppet("down", ConnectionError(), retries=0)))
    last = [router.ask("?") for _ in range(6)][-1]
    assert "outages" in router.decision(last.id).not_asked["down"]
    world = World(a=0.95, b=0.4)
    router = Router([world.agent("a"), world.agent("b")], strategy="route", seed=0)
    alone = next(one for one in world.play(router, 120) if len(one.responses) == 1)
    [(agent, why)] = router.decision(alone.id).not_asked.items()
    assert agent != alone.agent and "A route asks one agent" in why


def test_exports_carry_times_and_on_request_the_ungraded(tmp_path):
    router = Router(store=(store := tmp_path / "m.db"))
    ids = [router.decide(responses(a="x", b="y")).id for _ in range(3)]

    def exported(*flags):
        run("store", "export", path := tmp_path / "out.csv", "--store", store, "--force", *flags)
        with path.open(encoding="utf-8-sig") as file:
            return [(row["task"], row["time"], row["correct"]) for row in csv.DictReader(file)][::2]

    assert exported("--ungraded") == [(one, router.decision(one).time, "unknown") for one in ids]
    assert "too few known outcomes" in run("replay", tmp_path / "out.csv", status=2).stderr
    router.feedback(ids[1], truth="x")
    assert exported()[0] == exported("--ungraded")[1] == (ids[1], router.decision(ids[1]).time, "True")


def test_a_merged_record_counts_as_its_verifier_says_until_a_person_says_otherwise():
    router = Router(verifier=lambda task, answer: "1" in answer)
    passed, _ = (router.decide(replies(a={"n": n}, b={"n": n}), per_field=True) for n in (1, 2))
    assert only(router).activity.accuracy == 0.5
    router.feedback(passed.id, correct=False, replace=True)
    assert only(router).activity.accuracy == 0


def test_among_many_scopes_each_gets_one_line(tmp_path):
    router = Router(store=(store := tmp_path / "many.db"))
    for number in range(21):
        decision = router.decide(responses(alpha="x"), scope=f"tenant{number}")
    router.feedback(decision.id, correct=True)
    shown = run("status", "--store", store).stdout
    [line] = (line for line in shown.splitlines() if "tenant20" in line)
    assert (line.split()[:5], "alpha" in shown) == (["tenant20", "1", "1", "0", "100%"], False)
    assert "alpha" in run("status", "--store", store, "--scope", "tenant20").stdout
