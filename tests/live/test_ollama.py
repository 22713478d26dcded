"""A small form of a live run in docs/performance.md. The Ollama at $OLLAMA_HOST must have its models."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.arithmetic import arithmetic_tasks
from margin_agents.cli import main

pytestmark = pytest.mark.live

POOL = Path(__file__).parents[2] / "benchmarks" / "smollm2.toml"


def test_three_real_models_answer_with_both_sources_of_confidence_and_the_run_resumes(tmp_path):
    tasks, trace = tmp_path / "tasks.jsonl", tmp_path / "trace.jsonl"
    rows = [
        {"group": task.group, "question": task.prompt, "answer": task.truth} for task in arithmetic_tasks(2)
    ]
    tasks.write_text(json.dumps(rows))

    def run(*options):
        arguments = ["run", tasks, "--config", POOL, "--trace", trace, "--seed", 0, "--json", *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    run("--limit", 3)
    summary = run()
    assert (summary["tasks"], summary["resumed"]) == (6, 3)
    assert summary["groups"]["easy"]["pool"]["correct"] >= 1
    assert [score["answered"] >= 4 for score in summary["agents"].values()] == [True] * 3
    sources = {json.loads(line)["source"] for line in trace.read_text().splitlines()}
    assert sources >= {"verbalized", "consistency"}
