"""On answers recorded from the three SmolLM2 models, against figures worked out from the file itself."""

import gzip
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

from margin_agents import Router
from margin_agents.evaluation import keep, read_trace, replay, warm_start

PATH = Path(__file__).parents[1] / "data/smollm2.jsonl.gz"


@pytest.fixture(scope="module")
def rows():
    return [json.loads(line) for line in gzip.decompress(PATH.read_bytes()).splitlines()]


def outcomes_by(column, rows):
    outcomes = defaultdict(list)
    for row in rows:
        outcomes[row[column]].append(row["correct"])
    return outcomes


def best_of(rows):
    by_agent = outcomes_by("agent", rows)
    return max(by_agent, key=lambda agent: fmean(by_agent[agent]))


@pytest.mark.slow
def test_replay(cli, rows):
    result = json.loads(cli("replay", PATH, "--json").stdout)
    tasks, best, accuracy = outcomes_by("task", rows).values(), best_of(rows), result["accuracy"]
    assert (result["tasks"], result["against_best"]["rival"]) == (len(tasks), best)
    assert accuracy["best_agent"] == pytest.approx(100 * fmean(outcomes_by("agent", rows)[best]))
    assert accuracy["oracle"] == pytest.approx(100 * fmean(map(max, tasks)))
    assert accuracy["random"] == pytest.approx(100 * fmean(map(fmean, tasks)))
    assert accuracy["random"] < accuracy["learned"] <= accuracy["oracle"]


@pytest.mark.slow
def test_calibration_is_scored_on_the_second_half(rows):
    tasks = list(outcomes_by("task", rows))
    late = [row for row in rows if row["task"] in tasks[len(tasks) // 2 :]]
    expected = 100 * fmean((row["confidence"] - row["correct"]) ** 2 for row in late)
    assert replay(PATH, shuffles=0).brier["raw"] == pytest.approx(expected)


@pytest.mark.slow
def test_the_one_to_keep_is_the_best(rows):
    assert keep(PATH, 1).kept == [best_of(rows)]


def test_a_warm_start_weighs_the_best_most(rows, tmp_path):
    warm_start(read_trace(PATH), tmp_path / "warm.db", "number")
    (scope,) = Router(store=tmp_path / "warm.db").status().scopes
    assert max(scope.agents, key=lambda agent: agent.weight).agent == best_of(rows)
