import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from margin_agents import Router
from margin_agents.cli import main
from margin_agents.cli.options import Setup
from tests.support.bugs import REPORT, Model
from tests.support.bugs import UNITTEST as SHOP

pytestmark = pytest.mark.needs("sandbox")
RIGHT, NARROW = SHOP.fix(SHOP.right) + SHOP.test(4), SHOP.fix(SHOP.narrow) + SHOP.test(4)


@pytest.fixture
def fix(project, tmp_path, monkeypatch):
    project(SHOP.files(), git=True)
    monkeypatch.setenv("MARGIN_AGENTS_STORE", str(tmp_path / "store.db"))

    def run(models, *options, report=REPORT, input=None):
        if models:
            monkeypatch.setattr(Setup, "agents", lambda *_: [model.agent for model in models])
        arguments = ["fix", report, "--test-command", SHOP.command, *options]
        return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)

    return run


def is_fixed():
    return SHOP.right in Path(SHOP.basket).read_text()


@pytest.mark.parametrize(
    ("options", "typed", "written", "grade"),
    [((), "y\n", True, 1), ((), "\nn\n", False, 0), ((), "", False, None), (("--yes",), "", True, None)],
)
def test_a_yes_or_a_no_teaches_and_silence_does_not(fix, options, typed, written, grade):
    models = [Model("right", 60, RIGHT), Model("breaking", 99, SHOP.fix(SHOP.breaking))]
    models.append(Model("narrow", 99, SHOP.fix(SHOP.narrow)))
    result = fix(models, "--json", *options, input=typed)
    data = json.loads(result.stdout)
    assert (result.exit_code, is_fixed(), Path("tests/test_quantity.py").exists()) == (0, written, written)
    assert data["files"] == (["shop/basket.py", "tests/test_quantity.py"] if written else [])
    assert data["tests"][0]["passed_by"] == ["right"]
    grades = [response.grade for response in Router().decision(data["id"]).responses]
    assert grades == [grade, 0, 0 if grade else None]
    assert ("To teach" in result.stderr) == (grade is None)


def test_the_diff_alone_goes_to_stdout(fix):
    result = fix([Model("a", 60, RIGHT)], report="-", input=REPORT)
    assert result.stdout.startswith("--- a/shop/basket.py\n")
    assert "+++ b/tests/test_quantity.py" in result.stdout
    assert "it passes 1 of 1, and that is its own" in result.stderr
    assert not is_fixed()


def test_a_dry_run_shows_the_message_and_its_cost_and_asks_nobody(fix):
    models = [Model("a", 60, RIGHT, cost=0.02), Model("b", 60, RIGHT)]
    result = fix(models, "--dry-run")
    assert (result.exit_code, models[0].asked) == (0, [])
    assert f"shop/basket.py all {len(SHOP.code)}" in " ".join(result.stderr.split())
    assert "about $0.02, or $0.04 if" in result.stderr
    assert "price of b is unknown" in result.stderr
    fix(models)
    assert models[0].asked[0][-1]["content"] + "\n" == result.stdout


def test_if_nothing_passes_a_repair_is_offered(fix):
    result = fix([Model("a", 60, NARROW, RIGHT)], "--yes")
    assert (result.exit_code, is_fixed(), "--repairs" in result.stderr) == (1, False, True)
    result = fix([Model("a", 60, NARROW, RIGHT)], "--yes", "--repairs", "3", "--json")
    assert [entry["scope"] for entry in json.loads(result.stdout)["rounds"]] == ["fix", "fix/repair"]
    assert is_fixed()


def test_only_a_person_can_accept_a_fix_that_no_test_supports(fix):
    untested = [Model("a", 99, SHOP.fix(SHOP.right))]
    assert (fix(untested, "--yes").exit_code, is_fixed()) == (1, False)
    assert (fix(untested, input="y\n").exit_code, is_fixed()) == (0, True)


def test_an_abstention_prints_and_writes_no_diff(fix):
    result = fix([Model("a", 10, RIGHT)], "--yes", "--max-error", "0.001")
    assert (result.exit_code, result.stdout, is_fixed()) == (3, "", False)


def test_an_ollama_model_gets_a_context_that_holds_the_code(fix, server):
    server.install("small")
    Path("shop/basket_rules.py").write_text("BASKET_TOTAL = 1\n" * 1000)
    result = fix([], "-m", "ollama_chat/small")
    assert "The replies cost nothing" in result.stderr
    assert server.seen("small")[0].body["options"]["num_ctx"] >= 12288


def test_a_person_can_overrule_a_wrong_test_but_not_the_suite(fix):
    assert (
        fix([Model("a", 90, SHOP.fix(SHOP.breaking))], input="y\n").exit_code,
        Path(SHOP.basket).read_text(),
    ) == (1, SHOP.code)
    mistested = [Model("a", 90, SHOP.fix(SHOP.right) + SHOP.test(3, 16))]
    assert (fix(mistested, input="n\n").exit_code, is_fixed()) == (1, False)
    result = fix(mistested, "--json", input="y\n")
    assert (result.exit_code, json.loads(result.stdout)["files"], is_fixed()) == (0, [SHOP.basket], True)


def test_a_no_outranks_a_suite_that_the_fix_mends(fix):
    Path("tests/test_mine.py").write_text(SHOP.test_form % ("mine", 5, 3, 15))
    data = json.loads(fix([Model("a", 90, SHOP.fix(SHOP.narrow))], "--json", input="n\n").stdout)
    assert (data["verified"], data["files"]) == (True, [])
    assert Router().decision(data["id"]).responses[0].grade == 0


def test_the_diff_of_a_file_from_windows_applies(fix):
    Path(SHOP.basket).write_text(SHOP.code, newline="\r\n")
    subprocess.run(["git", "apply"], input=fix([Model("a", 60, RIGHT)]).stdout_bytes, check=True)
    assert Path(SHOP.basket).read_bytes().decode() == SHOP.code.replace(SHOP.line, SHOP.right).replace(
        "\n", "\r\n"
    )
