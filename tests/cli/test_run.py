import csv
import json
import multiprocessing
import re
import threading

import pytest
from click.testing import CliRunner

from margin_agents import Router
from margin_agents.cli import main
from margin_agents.cli.demo import TICKETS
from margin_agents.pool.backends.litellm import load_litellm
from margin_agents.router.file_task import FileTask
from tests.support.loopback import Loopback, Reply

POOL = ["-m", "openai/adder", "-m", "openai/boaster"]


def add(seen):
    return f"Answer: {sum(map(int, re.findall(r'[0-9]+', seen.prompt)))}\nConfidence: 80%"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"question": f"{n} + 1?", "answer": f"One more.\n#### {n + 1}"} for n in range(6)]
    (tmp_path / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with Loopback() as server:
        server.script("adder", add)
        server.script("boaster", "Answer: 3\nConfidence: 60%")
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_run_reports_each_agent_the_pool_and_the_oracle(server):
    result = invoke("run", "sums.jsonl", *POOL, "--limit", "4")
    assert result.exit_code == 0
    assert re.search(r"openai/boaster +4 +4 +1 +25.0% +4.6% to 69.9%", result.stdout)
    assert re.search(r"oracle \(any agent\) +4 +4 +4 +100.0%", result.stdout)
    assert "4/4 sums/4: 4 (probability" in result.stderr
    assert not any("One more" in str(request.messages) for request in server.requests)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_run_resumes_without_asking_or_learning_twice(server, tmp_path):
    arguments = ["run", "sums.jsonl", *POOL, "--store", "s.db", "--trace", "t.jsonl", "--json"]
    reached = threading.Event()

    def hang(seen):
        reached.set()
        return Reply("", delay=60)

    server.script("adder", add, add, add, hang, add)
    load_litellm()  # once, for this process and its fork
    (process := multiprocessing.get_context("fork").Process(target=invoke, args=arguments)).start()
    reached.wait(120)
    process.kill()
    process.join()
    summary = json.loads(invoke(*arguments).stdout)
    assert (summary["tasks"], summary["correct"], summary["resumed"]) == (6, 6, 3)
    assert [seen.prompt[0] for seen in server.seen("adder")] == list("0123345")
    assert len((tmp_path / "t.jsonl").read_text().splitlines()) == 12
    assert Router(["openai/adder"], store="s.db").ask("1 + 1?", kind="number").evidence == 6


def test_a_bad_row_stops_the_run_before_any_model_is_asked(server, tmp_path):
    (tmp_path / "late.csv").write_text("question,answer\nOne?,1\nTwo?,\n")
    result = invoke("run", "late.csv", *POOL)
    assert (result.exit_code, server.requests) == (2, [])
    assert "late.csv, line 3: the row has no answer" in result.stderr


@pytest.mark.parametrize("limit", ["2", "6"])
def test_a_run_without_any_answer_fails_and_says_why(server, limit):
    server.script("adder", Reply("Bad key", status=401))
    result = invoke("run", "sums.jsonl", "-m", "openai/adder", "--limit", limit)
    assert result.exit_code == 1
    assert "openai/adder failed" in result.stderr


def test_names_and_answers_cannot_steer_the_terminal(server, tmp_path):
    rows = [
        {"id": f"[red]{n}\x1b[2J", "group": f"\x1b[2J{n}", "question": "?", "answer": "x"} for n in (1, 2)
    ]
    (tmp_path / "odd.json").write_text(json.dumps(rows))
    server.script("adder", "Answer: \x1b]0;title\x07")
    result = CliRunner().invoke(main, ["run", "odd.json", "-m", "openai/adder"], color=True)
    assert "[red]1" in result.output
    assert "\x1b" not in result.output


def test_the_demo_finds_a_boaster_out_and_leaves_the_users_store_alone(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MARGIN_AGENTS_STORE", str(tmp_path / "mine.db"))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    server.script("boaster", "Answer: bug\nConfidence: 99%")
    shown = invoke("demo", "-m", "openai/boaster").stdout
    assert re.search(r"openai/boaster +all +99% +\d\d% +20%", shown)
    assert int(re.search(r"The pool got (\d+) of 125 right", shown)[1]) > 2 * 25
    [scope] = Router(store=re.search(r"margin-agents ui --store (.*)", shown)[1]).status().scopes
    assert scope.outcomes == 125
    assert not (tmp_path / "mine.db").exists()
    first = server.requests[0]
    assert (
        sum(text in str(first.messages) for text, _ in csv.reader(TICKETS.read_text().splitlines()[1:])) == 1
    )
    assert json.loads(invoke("demo", "-m", "openai/boaster", "--seconds", "0", "--json").stdout)["tasks"] == 1


@pytest.mark.parametrize("option", ["--vote=margin", "--max-error=0.1", "--max-tokens=900"])
def test_a_run_with_other_options_is_not_answered_from_an_earlier_one(server, option):
    def resumed(*options):
        return json.loads(invoke("run", "sums.jsonl", *POOL, "--limit=2", "--json", *options).stdout)[
            "resumed"
        ]

    assert [resumed(), resumed("--vote=learned", "--timeout=9"), resumed(option)] == [0, 2, 0]


def test_a_cascade_counts_no_task_against_an_agent_that_it_spared(server):
    for model in ("adder", "boaster"):
        server.script(model, lambda seen: add(seen).replace("80%", "99%"))
    result = invoke("run", "sums.jsonl", *POOL, "--strategy=cascade", "--seed=1", "--json")
    agents = json.loads(result.stdout)["agents"].values()
    assert sum(one["asked"] for one in agents) == len(server.requests) < 12
    assert {one["accuracy"] for one in agents if one["asked"]} == {1}


def test_a_resumed_run_still_names_an_agent_that_failed(server):
    server.script("boaster", Reply("Bad key", status=401))
    invoke("run", "sums.jsonl", *POOL)
    shown = invoke("run", "sums.jsonl", *POOL).stdout
    assert "openai/boaster failed, and that count against it: 6" in shown
    assert "another --scope" in shown


def test_a_run_resumes_from_the_keys_that_the_first_release_made(server):
    key = "run/212118f71fac160c8210f01dcf14d6b9"
    Router(["openai/adder"], store="s.db").ask("0 + 1?", kind="number", key=key, row=FileTask(key, None))
    result = invoke("run", "sums.jsonl", *POOL, "--store", "s.db", "--limit", "1", "--json")
    assert (json.loads(result.stdout)["resumed"], len(server.requests)) == (1, 1)
