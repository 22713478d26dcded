"""A replay of a store, or of its export, must decide as the router did under each kind of feedback."""

import json
import random
from statistics import fmean

import pytest

from margin_agents import Agent, InputError, Router
from margin_agents.evaluation import read_history, read_trace, replay, warm_start, write_trace
from margin_agents.evaluation.orders import Schedule
from margin_agents.evaluation.prequential import play
from tests.support.teaching import KINDS, is_right, learner_of

TASKS = 75


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_store_and_its_exports_give_the_routers_decisions(tmp_path, kind):
    router = Router(store=tmp_path / "m.db")
    decisions = KINDS[kind](router, TASKS)
    history = read_history(tmp_path / "m.db")
    for name in ("t.csv", "t.jsonl"):
        write_trace(history, tmp_path / name)
    for trace in (history, read_trace(tmp_path / "t.csv"), read_trace(tmp_path / "t.jsonl")):
        run = play(trace, Schedule(0).orders(range(TASKS))[0], router.options)
        assert [trace.rows[row].answer for row in run.chosen["learned"]] == [own.answer for own in decisions]
        assert run.probability.tolist() == pytest.approx([own.probability for own in decisions])


@pytest.mark.slow
def test_runs_of_tool_calls_come_out_alike_too(tmp_path):
    rng = random.Random(0)
    tools = [{"type": "function", "function": {"name": "act", "parameters": {"type": "object"}}}]

    def caller(name, accuracy):
        async def reply(messages, tools):
            tool = "act" if name == "a" or rng.random() < 0.9 else "unknown"
            call = {"name": tool, "arguments": json.dumps({"x": rng.random() < accuracy})}
            return {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": call}]}

        return Agent(reply, name=name)

    router = Router([caller("a", 0.9), caller("b", 0.7), caller("c", 0.7)], store=tmp_path / "m.db")
    decisions = []
    for run in map(str, range(TASKS // 3)):
        decisions += [router.ask("?", kind="open", params={"tools": tools}, key=run) for _ in range(3)]
        router.feedback(key=run, correct=all("true" in step.answer for step in decisions[-3:]))
    write_trace(read_history(tmp_path / "m.db"), tmp_path / "t.csv")
    played = play(read_trace(tmp_path / "t.csv"), Schedule(0).orders(range(TASKS))[0], router.options)
    assert played.probability.tolist() == pytest.approx([own.probability for own in decisions])


@pytest.mark.slow
def test_complaints_are_not_taken_for_the_pools_accuracy(tmp_path):
    decisions = KINDS["complaints"](router := Router(store=tmp_path / "m.db"), 200)
    history = read_history(tmp_path / "m.db")
    result = replay(history)
    assert 65 < result.accuracy["learned"] < 100 * fmean(map(is_right, decisions)) + 5
    assert any("no fair sample" in note for note in result.notes)
    warm_start(history, tmp_path / "new.db", "text")
    imported = learner_of(Router(store=tmp_path / "new.db"))
    assert (imported.evidence, imported.hints) == (learner_of(router).evidence, learner_of(router).hints)


@pytest.mark.parametrize(
    "cell",
    [
        {"lessons": "["},
        {"lessons": [[-1, 1, "hint", {"known": {"a": 1}}]]},
        {"lessons": [[0, 1, "reset", {"known": {"a": 1}}]]},
        {"lessons": [[0, 1, "hint", {"known": {"a": 7}}]]},
        {"lessons": [[0, 1, "hint", {"known": {"a": 1}, "source": "rumour"}]]},
        {"checks": [["judge", "j", 2]]},
    ],
)
def test_a_damaged_cell_is_refused(tmp_path, cell):
    row = {"task": 1, "agent": "a", "confidence": 0.5, "correct": True}
    (path := tmp_path / "t.jsonl").write_text(json.dumps(row | cell))
    with pytest.raises(InputError, match=f"{next(iter(cell))} is not as an export writes it"):
        read_trace(path)
