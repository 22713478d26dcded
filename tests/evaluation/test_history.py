import json

import pytest

from margin_agents import Agent, Response, Router
from margin_agents.errors import InputError
from margin_agents.evaluation import read_history, read_trace, replay, warm_start, write_trace
from tests.support.traces import made_up

TRACE = made_up({"good": 0.9, "bad": 0.2}, 60)
SPLIT = [Response(agent="a", answer="Oslo", confidence=0.9, cost=0.01), Response(agent="b", answer="Rome")]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "margin.db"


@pytest.mark.slow
def test_a_store_replays_in_its_own_order_to_the_decisions_that_it_made(store):
    router, right = Router(store=store, alpha=0.2), []
    for task in TRACE.tasks:
        decision = router.decide(
            [Response(agent=e.agent, answer=e.answer, confidence=e.confidence) for e in task]
        )
        router.feedback(decision.id, truth="truth")
        right.append(decision.answer == "truth")
    history = read_history(store)
    assert [(e.agent, e.answer, e.correct) for e in history.rows] == [
        (e.agent, e.answer, e.correct) for e in TRACE.rows
    ]
    result = replay(history)
    assert (result.shuffles, history.settings.alpha) == (0, 0.2)
    assert result.accuracy["learned"] == pytest.approx(100 * sum(right) / 60)


def test_feedback_on_the_winner_leaves_open_what_it_does_not_settle(store):
    router = Router(store=store)
    router.decide(SPLIT)  # never graded
    for correct in (True, False):
        router.feedback(router.decide(SPLIT).id, correct=correct)
    history = read_history(store)
    assert [entry.correct for entry in history.rows] == [1, 0, 0, None]
    assert [(entry.source, entry.cost) for entry in history.tasks[0]] == [
        ("verbalized", 0.01),
        ("unstated", None),
    ]


def test_outcomes_that_an_audit_did_not_draw_are_left_out(store):
    router = Router(store=store, audit=0.5, seed=0)
    decisions = [router.decide(SPLIT) for _ in range(12)]
    for decision in decisions:
        router.feedback(decision.id, truth="Oslo")
    assert [task[0].task for task in read_history(store).tasks] == [one.id for one in decisions if one.audit]


def test_prose_that_was_not_stored_is_not_exported(store):
    router = Router(store=store)
    decision = router.decide(SPLIT, kind="open")
    router.feedback(decision.id, outcomes={"a": 1, "b": 0.5})
    assert [entry.answer for entry in read_history(store).rows] == ["answer 1", "answer 2"]


def test_a_warm_start_is_trusted_by_live_agents(store):
    warm_start(TRACE, store, "text")
    agents = [
        Agent(lambda messages: "Answer: Oslo\nConfidence: 85%", name="good", version="2"),
        Agent(lambda messages: "Answer: Rome\nConfidence: 95%", name="bad"),
    ]
    assert Router(agents).ask("Capital of Norway?").answer == "Rome"
    decision = Router(agents, store=store).ask("Capital of Norway?")
    assert (decision.answer, decision.evidence) == ("Oslo", 60)


@pytest.mark.slow
def test_import_export_and_replay_from_the_command_line(cli, store, tmp_path):
    write_trace(TRACE, source := tmp_path / "in.csv")
    assert "--scope" in cli("store", "import", source, "--store", store, status=2).stderr
    importing = ("store", "import", source, "--store", store, "--scope", "work")
    assert "60 tasks" in cli(*importing).stdout
    assert "--add" in cli(*importing, status=2).stderr

    cli("store", "export", out := tmp_path / "out.csv", "--store", store)
    assert read_trace(out).correct.tolist() == TRACE.correct.tolist()
    assert read_trace(out).answer.tolist() == TRACE.answer.tolist()
    assert "--force" in cli("store", "export", out, "--store", store, status=2).stderr
    stored, exported = (
        json.loads(cli("replay", *where, "--json").stdout)
        for where in (["--store", store], [out, "--shuffles", 0])
    )
    assert stored | {"trace": ""} == exported | {"trace": ""}

    cli(*importing, "--add", "--shuffle")
    assert len(cli("store", "export", "--store", store).stdout.splitlines()) == 240


def test_a_missing_store_is_not_made_and_several_scopes_need_a_choice(store):
    with pytest.raises(InputError, match="no store"):
        read_history(store)
    assert not store.exists()
    for scope in ("one", "two"):
        warm_start(made_up({"a": 1}, 2), store, scope)
    with pytest.raises(InputError, match="'one', 'two'"):
        read_history(store)
    assert len(read_history(store, "two").tasks) == 2
