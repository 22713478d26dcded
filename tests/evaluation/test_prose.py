import json

import pytest

from margin_agents import Router
from margin_agents.evaluation import read_history, read_trace, replay, write_trace
from tests.support.chat import Chat, share_right

EVEN = dict.fromkeys("abcd", 0.7)


def written(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.slow
def test_long_replies_of_a_trace_agree_by_degree(tmp_path):
    chat, rows = Chat(**EVEN), []
    for task in range(150):
        shared = {"task": task, "prompt": chat.next_task(), "confidence": 0.9}
        rows += [
            shared | {"agent": agent, "answer": text, "correct": chat.right[agent]}
            for agent, (text, _) in chat.replies.items()
        ]
    result = replay(written(tmp_path / "trace.jsonl", rows), shuffles=1)
    assert result.accuracy["learned"] > result.accuracy["best_agent"] + 10


@pytest.mark.parametrize(
    "answer", ['{"note": "one two three four five six seven eight nine %s"}', "%s", "f([%s], 'abc')"]
)
def test_records_and_short_answers_are_no_prose(tmp_path, answer):
    rows = [
        {"task": task, "agent": agent, "answer": answer % agent, "confidence": 0.9, "correct": True}
        for task in range(5)
        for agent in "ab"
    ]
    assert not any(entry.likeness for entry in read_trace(written(tmp_path / "trace.jsonl", rows)).rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["history.csv", "history.jsonl"])
def test_a_history_without_its_text_replays_as_it_went_also_when_exported(tmp_path, name):
    played = Chat(**EVEN).play(Router(store=tmp_path / "margin.db"), 60, "all")
    history = read_history(tmp_path / "margin.db")
    write_trace(history, tmp_path / name)
    for trace in (history, read_trace(tmp_path / name)):
        result = replay(trace, shuffles=0)
        assert result.accuracy["learned"] == pytest.approx(100 * share_right(played))
        assert "can't compare" not in result.verdict


@pytest.mark.slow
def test_a_history_of_thumbs_cannot_compare_the_agents(tmp_path, cli):
    Chat(**EVEN).play(Router(store=tmp_path / "margin.db"), 40)
    for more in ([], ["--keep", 2]):
        assert "can't compare the agents" in " ".join(
            cli("replay", "--store", tmp_path / "margin.db", *more).stdout.split()
        )
