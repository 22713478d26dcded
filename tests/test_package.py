import doctest
import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import margin_agents

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_public_names_are_kept():
    errors = [
        "Abstained",
        "Budget",
        "FeedbackConflict",
        "Input",
        "Margin",
        "MissingExtra",
        "NoAnswer",
        "Store",
        "UnknownDecision",
    ]
    others = ["Agent", "Decision", "Failure", "Kind", "MarginCalibrator", "Response", "Router", "Status"]
    others.append("default_models")
    assert set(margin_agents.__all__) == {f"{name}Error" for name in errors} | set(others)
    assert all(
        issubclass(getattr(margin_agents, f"{name}Error"), margin_agents.MarginError) for name in errors
    )
    assert [getattr(margin_agents, name).__name__ for name in others] == others


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("coding", "Assistant Attempt"),
        ("evaluation", "keep read_history read_trace replay shift warm_start write_report write_trace"),
        ("langchain", "ChatMargin MarginClassifier"),
        ("server", "create_app"),
        ("verify", "Check CodeKind CodeVerifier Limits NoSandbox Sandbox SandboxError find_sandbox"),
    ],
)
def test_the_other_public_modules_keep_their_names(module, names):
    imported = importlib.import_module(f"margin_agents.{module}")
    assert [getattr(imported, name).__name__ for name in imported.__all__] == names.split()


def test_nothing_heavy_is_imported_until_a_model_is_asked():
    code = (
        "import sys, margin_agents.cli; margin_agents.Router(['openai/x', 'ollama/y']); print(*sys.modules)"
    )
    heavy = {
        "litellm",
        "torch",
        "langchain_core",
        "matplotlib",
        "scipy",
        "fastapi",
        "psycopg",
        "ollama",
        "tenacity",
    }
    assert not heavy & set(python("-c", code).split())


@pytest.mark.parametrize("name", ["learning.calibration", "pool.agent", "router.router"])
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"margin_agents.{name}"))
    assert attempted
    assert not failed


def test_a_wheel_asks_in_one_process_and_takes_feedback_in_another(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)  # by way of the source archive
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    for file in ("py.typed", "ui/templates/base.html", "ui/static/ui.css", "reporting/page.css"):
        assert (site / "margin_agents" / file).exists()

    def installed(*arguments, **environment):
        return python(*arguments, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site), **environment})

    assert installed("-c", "import margin_agents; print(margin_agents.__file__)").startswith(str(site))
    command = site / "bin" / "margin-agents"
    asking = (
        "from margin_agents import Agent, Router\n"
        "agent = Agent(lambda messages: 'Answer: 42' if 'Confidence' in str(messages) else '', name='a')\n"
        "print(Router([agent], store='margin.db').ask('6 * 7?').id)"
    )
    decision_id = installed("-c", asking).strip()
    assert (
        installed(command, "feedback", decision_id, "--truth", "42", "--store", "margin.db") == "Recorded.\n"
    )
