import csv
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from margin_agents import Router
from margin_agents.batch import examples
from margin_agents.cli import main
from tests.support.loopback import Loopback
from tests.support.tickets import WORDS, Tickets

RUN = ["run", "tickets.csv", "-m", "openai/gpt-4o-mini", "--store", "s.db"]


def label(seen):
    """It takes refunds for billing."""
    text = seen.prompt.partition("</text>")[0]
    found = next(name for name, words in WORDS.items() if any(word in text for word in words))
    return f"Answer: {found.replace('refund', 'billing')}\nConfidence: 90%"


def write(rows):
    with Path("tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text", "label"), *rows])


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets = Tickets()
    rows = [(f"t{number}", tickets.next(), tickets.truth) for number in range(60)]
    write([("slip", "<b>parcel</b> courier tracking", "login"), *rows, ("new", "repay my money back", "")])
    with Loopback() as server:
        server.script("gpt-4o-mini", label)
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_dry_run_shows_the_prompt_the_calls_and_the_cost_and_leaves_nothing(server, tmp_path):
    result = invoke(*RUN, "--dry-run", "--out", "out.csv")
    assert re.search(r"Calls: 62\. Estimated cost: \$0\.0\d+\.", result.stdout)
    assert result.stderr.count("[assistant]") == 6
    assert not server.requests
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["tickets.csv"]


@pytest.mark.parametrize("options", [["--dry-run"], ["--limit", "3"]])
def test_the_examples_are_indexed_once(server, monkeypatch, options):
    made, index_for = [], examples.index_for
    monkeypatch.setattr(examples, "index_for", lambda embed: made.append(embed) or index_for(embed))
    assert invoke(*RUN, "--out", "out.csv", *options).exit_code == 0
    assert len(made) == 1


def test_the_figures_by_label_and_the_label_that_is_wrong(server):
    result = invoke(*RUN, "--out", "out.csv", "--report", "report.html")
    assert re.search(r"slip +login +delivery +\d+%", result.stdout)
    assert re.search(r"refund +billing +\d", result.stdout)
    page = Path("report.html").read_text()
    assert "&lt;b&gt;parcel" in page
    assert page.count("<polyline") == 2
    *_, new = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (new["prediction"], new["prediction_runner_up"]) == ("refund", "billing")

    by_label = json.loads(invoke(*RUN, "--out", "out.csv", "--report", "report.html", "--json").stdout)[
        "by_label"
    ]
    assert len(server.requests) == 62
    assert [suspect["task"] for suspect in by_label["suspects"]] == ["slip"]
    assert sum(count for row in by_label["confusion"].values() for count in row.values()) == 61
    assert by_label["curve"][-1]["pool"] > by_label["curve"][-1]["best_agent"]
    assert "would not be asked again: 62" in invoke(*RUN, "--dry-run").stdout


def test_a_report_replaces_no_other_file(server):
    Path("mine.html").write_text("<p>Mine</p>")
    result = invoke(*RUN, "--out", "out.csv", "--report", "mine.html")
    assert "no earlier report" in result.stderr
    assert not server.requests
    assert "no earlier report" in invoke("replay", "trace.jsonl", "--report", "mine.html").stderr


def test_a_trace_keeps_the_labels_for_replay(server):
    invoke(*RUN, "--out", "out.csv", "--trace", "trace.jsonl")
    accuracy = json.loads(invoke("replay", "trace.jsonl", "--json", "--shuffles", "1").stdout)["accuracy"]
    assert accuracy["learned"] > 0


def test_several_labels_go_from_a_file_through_review_and_back(server):
    write(
        [
            ("1", "late invoice", "billing; delivery"),
            ("2", "hello", "none"),
            ("3", "password", "login"),
            ("4", "x", ""),
        ]
    )
    server.script("gpt-4o-mini", "Answer: delivery, billing\nConfidence: 90%")
    run = [*RUN, "--multiple", "--out", "out.csv"]

    def last_prediction():
        assert invoke(*run).exit_code == 0
        *_, row = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
        return set(json.loads(row["prediction"]))

    assert last_prediction() == {"billing", "delivery"}
    CliRunner().invoke(main, ["review", "--store", "s.db"], input="tlogin, billing\n", catch_exceptions=False)
    assert last_prediction() == {"billing", "login"}
    assert len(server.requests) == 4


def test_a_label_typed_over_in_the_output_corrects_the_inputs_for_good(server):
    run, out = [*RUN, "--out", "out.csv"], Path("out.csv")
    invoke(*run)
    out.write_bytes(out.read_bytes().replace(b"tracking,login,", b"tracking,delivery,", 1))
    for _ in range(2):
        assert invoke("feedback", "--file", "out.csv", "--store", "s.db").exit_code == 0
        again = invoke(*run, "--json")
        assert "corrected since an earlier run: 1." in again.stderr
        assert json.loads(again.stdout)["by_label"]["suspects"] == []
    assert Router(store="s.db")._store.find("key", "slip")[0].grades.truth == "delivery"


def test_review_asks_again_after_a_mistyped_label(server):
    write([("1", "parcel", ""), ("2", "courier", "")])
    invoke(*RUN, "--choices", "delivery,billing,refund", "--out", "out.csv")
    CliRunner().invoke(
        main, ["review", "--store", "s.db"], input="1trefnd\nrefund\nq", catch_exceptions=False
    )
    truths = [stored.grades.truth for stored in Router(store="s.db")._store.find("key", "1", "2")]
    assert sorted(truths) == ["delivery", "refund"]


def test_a_lone_label_that_is_much_like_another_is_named(server):
    write(
        [(str(n), f"parcel {n}", label) for n, label in enumerate(["delivery", "billing"] * 6 + ["delivry"])]
    )
    assert "Only one row has 'delivry'. If it means 'delivery'" in invoke(*RUN, "--dry-run").stderr
