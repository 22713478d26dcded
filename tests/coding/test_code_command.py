import json
import re
import runpy
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from margin_agents import Agent, Router
from margin_agents.cli import main, testing
from margin_agents.cli.options import Setup
from margin_agents.coding import Assistant
from margin_agents.verify import SandboxError, find_sandbox

pytestmark = pytest.mark.needs("sandbox")

RIGHT = "def double(x):\n    return 2 * x"
ALSO_RIGHT = "def double(x):\n    return x + x"
WRONG = "def double(x):\n    return x * x"
TESTED = ("--tests", "check.py", "--out", "twice.py")


class Model:
    """Gives its programs in turn, and then the last one again."""

    def __init__(self, name, confidence, *programs, cost=None):
        self.asked = []

        def reply(messages):
            self.asked.append(messages[-1]["content"])
            program = programs[min(len(self.asked), len(programs)) - 1]
            return f"```python\n{program}\n```\nConfidence: {confidence}%" if program else "No idea."

        self.agent = Agent(reply, name=name, cost=cost)


@pytest.fixture
def code(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("MARGIN_AGENTS_STORE", str(tmp_path / "store.db"))
    Path("check.py").write_text(
        "from twice import double\nassert double(3) == 6, 'three gave something else'"
    )

    def run(models, *options, task="Write double(x).", input=None):
        monkeypatch.setattr(Setup, "agents", lambda *_: [model.agent for model in models])
        return CliRunner().invoke(main, ["code", task, *options], input=input, catch_exceptions=False)

    return run


def learned(scope="code"):
    """How many graded decisions stand behind the next one in a scope."""
    return Router([Model("new", 50, RIGHT).agent]).ask("x", kind="code", scope=scope).evidence


def test_a_pass_outranks_the_vote_and_every_result_is_learned(code):
    models = [Model("a", 99, WRONG), Model("b", 99, WRONG), Model("c", 20, RIGHT), Model("d", 40, ALSO_RIGHT)]
    result = code(models, *TESTED)
    assert (result.exit_code, result.stdout) == (0, ALSO_RIGHT + "\n")
    assert Path("twice.py").read_text() == result.stdout
    assert f"Sandbox: {find_sandbox().name}" in result.stderr
    assert "a 99% 99% failed" in " ".join(result.stderr.split())
    again = json.loads(code(models, *TESTED, "--json", "-y").stdout)["responses"]
    assert [one["calibrated"] > one["confidence"] for one in again] == [False, False, True, True]


def test_if_none_passes_nothing_is_written(code):
    result = code([Model("a", 90, WRONG)], *TESTED)
    assert (result.exit_code, result.stdout) == (1, WRONG + "\n")
    assert "three gave something else" in result.stderr
    assert "--repairs" in result.stderr
    assert not Path("twice.py").exists()


def test_a_repair_sees_the_failure_and_is_learned_apart(code):
    model = Model("a", 90, WRONG, WRONG, RIGHT)
    result = code([model], *TESTED, "--repairs", "5", "--json", "--scope", "mine")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verified"], report["written"]) == (0, True, "twice.py")
    assert [one["scope"] for one in report["rounds"]] == ["mine", "mine/repair", "mine/repair"]
    assert all(part in model.asked[2] for part in ("Write double(x).", WRONG, "three gave something else"))
    assert (learned("mine"), learned("mine/repair")) == (1, 2)


def test_repairs_end_at_their_number_or_when_nobody_answers(code):
    stubborn = Model("a", 90, WRONG)
    assert code([stubborn], *TESTED, "--repairs", "2").exit_code == 1
    assert len(stubborn.asked) == 3
    result = code([Model("a", 90, WRONG, None)], *TESTED, "--repairs", "2")
    assert (result.exit_code, result.stdout) == (1, WRONG + "\n")


def test_the_cascade_stops_at_the_first_pass(code):
    models = [Model("a", 50, WRONG, cost=1), Model("b", 50, RIGHT, cost=2), Model("c", 50, RIGHT, cost=300)]
    runs = [code(models, *TESTED, "--strategy", "cascade", "--seed", str(n), "-y") for n in range(12)]
    assert {run.stdout for run in runs} == {RIGHT + "\n"}
    assert len(models[2].asked) < len(models[1].asked) == 12


def test_without_tests_behaviour_votes_and_nothing_is_learned(code):
    models = [Model("a", 80, WRONG), Model("b", 60, RIGHT), Model("c", 70, ALSO_RIGHT)]
    result = code(models, task="Write double(x), as in double(3).")
    assert (result.exit_code, result.stdout) == (0, ALSO_RIGHT + "\n")
    assert "unverified" in result.stderr
    assert learned() == 0
    assert [path.name for path in Path().iterdir()] == ["check.py"]


def test_unverified_code_that_does_not_compile_is_not_written(code):
    assert code([Model("a", 80, "def double(:")], "--out", "twice.py").exit_code == 1
    assert not Path("twice.py").exists()


def test_an_abstention_prints_and_writes_no_code(code):
    result = code([Model("a", 10, RIGHT)], "--out", "twice.py", "--max-error", "0.01")
    assert (result.exit_code, result.stdout) == (3, "")
    assert not Path("twice.py").exists()


@pytest.mark.parametrize(
    "options, typed, status, replaced",
    [((), "y\n", 0, True), ((), "n\n", 0, False), (("--yes",), "", 0, True)],
)
def test_an_existing_file_is_replaced_only_with_consent(code, options, typed, status, replaced):
    Path("twice.py").write_text(WRONG + "\n")
    Path("notes.md").write_text("Doubling is $task ``` adding.")
    model = Model("a", 80, RIGHT)
    result = code(
        [model], "--tests", "check.py", "--file", "twice.py", "--context", "notes.md", *options, input=typed
    )
    assert result.exit_code == status
    assert "-    return x * x\n+    return 2 * x" in result.stderr
    assert Path("twice.py").read_text() == (RIGHT if replaced else WRONG) + "\n"
    assert WRONG in model.asked[0]
    assert "````\nDoubling is $task ``` adding.\n````" in model.asked[0]


@pytest.mark.parametrize(
    "text, message", [("assert (", "don't compile"), ("assert True", "never load twice.py")]
)
def test_useless_tests_are_found_before_any_model_is_asked(code, text, message):
    Path("check.py").write_text(text)
    model = Model("a", 80, RIGHT)
    result = code([model], *TESTED)
    assert (result.exit_code, model.asked, learned()) == (2, [], 0)
    assert message in result.stderr


def test_only_the_flag_runs_code_without_a_sandbox(code, monkeypatch):
    def none_here():
        raise SandboxError("No sandbox works here.")

    monkeypatch.setattr(testing, "find_sandbox", none_here)
    model = Model("a", 80, RIGHT)
    Path("margin.toml").write_text("no_sandbox = true\nsandbox = 'none'")
    for options in ((), ("--config", "margin.toml")):
        assert (code([model], *TESTED, *options).exit_code, model.asked) == (2, [])
    result = code([model], *TESTED, "--no-sandbox")
    assert result.exit_code == 0
    assert "Sandbox: none" in result.stderr


def test_what_a_candidate_prints_cannot_steer_the_terminal(code):
    result = code([Model("a", 80, "print(chr(27) + ']0;title' + chr(7))\n" + WRONG)], *TESTED)
    assert r"\x1b]0;title\x07" in result.stderr


KEY = "sk-" + "aB3" * 8
WITH_KEYS = f'PASSWORD = "swordfish"\nCLIENT = str("{KEY}")\n\n\n'


class Copying:
    """It gives back the last file that it is shown, with its replacements in turn."""

    def __init__(self, *replacements, name="a", confidence=80):
        self.asked = []

        def reply(messages):
            self.asked.append(messages[-1]["content"])
            program = re.findall(r"```\n(.*?)\n```", self.asked[0], re.S)[-1]
            for old, new in replacements[min(len(self.asked), len(replacements)) - 1].items():
                program = re.sub(old, new, program)
            return f"```python\n{program}\n```\nConfidence: {confidence}%"

        self.agent = Agent(reply, name=name)


def test_no_key_is_sent_and_each_comes_back_in_the_file_and_the_output(code):
    Path("twice.py").write_text(WITH_KEYS + WRONG + "\n")
    Path("site.yml").write_text("password: letmein\n")
    Path("vault.py").write_text('SECRET = "hunter2-x9"\n')
    # The first attempt moves a key to where nothing marks it, and prints one that it was never shown.
    nosy = {'PASSWORD = (".*")': r"WORDS = [\1]; PASSWORD = WORDS[0]"}
    model = Copying(nosy | {r"x \* x": "int(__import__('vault').SECRET)"}, {r"x \* x": "2 * x"})
    options = "--tests", "check.py", "--file", "twice.py", "--context", "site.yml", "--repairs", "1", "-y"
    result = code([model], *options, task=f"Mend double. It fails with {KEY}.")
    assert "invalid literal" in model.asked[1]
    assert [key for key in (KEY, "swordfish", "letmein", "hunter2") if key in str(model.asked)] == []
    assert Path("twice.py").read_text() == result.stdout == WITH_KEYS + RIGHT + "\n"


@pytest.mark.parametrize("slip", [{r"(__SECRET_\w+)__": r"\g<1>7__"}, {r"__(SECRET_\w+)__": r"\1"}])
def test_a_misspelt_stand_in_is_never_written(code, slip):
    Path("twice.py").write_text(WITH_KEYS + WRONG + "\n")
    result = code([Copying(slip | {r"x \* x": "2 * x"})], "--file", "twice.py", "-y")
    assert (result.exit_code, Path("twice.py").read_text()) == (1, WITH_KEYS + WRONG + "\n")
    assert "stands for no key" in result.stderr


@pytest.mark.parametrize("flag", ["--file", "--context"])
def test_a_file_for_keys_is_not_sent(code, flag):
    Path(".env").write_text("MODE=test\n")
    model = Model("a", 80, RIGHT)
    result = code([model], flag, ".env", "-y")
    assert (result.exit_code, model.asked) == (2, [])
    assert "is for keys" in result.stderr


def test_programs_run_with_their_keys_and_judges_see_none(code):
    Path("twice.py").write_text('PASSWORD = "swordfish"\n\n\ndef size():\n    return 0\n')
    right = Copying({"return 0": "return len(PASSWORD)"}, name="right", confidence=20)
    wrong, judged = Copying({"return 0": "return 1"}, name="wrong", confidence=90), []
    router = Router([right.agent, wrong.agent], judges=[lambda *seen: judged.append(seen)])
    attempt = Assistant(router).write("Make size() == 9.", file="twice.py")
    assert attempt.decision.agent == "right"
    assert all("swordfish" in response.answer for response in attempt.decision.responses)
    assert judged
    assert "swordfish" not in str(judged)


def test_the_example_repairs_and_passes(monkeypatch, capsys):
    right = "def initials(name): return ''.join(word[0] for word in name.upper().split())"
    monkeypatch.setattr("margin_agents.default_models", lambda: [Model("a", 80, WRONG, right).agent])
    monkeypatch.setattr(sys, "argv", ["example"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/coding_assistant.py"))
    assert capsys.readouterr().out.endswith(f"This code passed:\n{right}\n")
