"""`code` in a repository of a few thousand lines."""

import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from margin_agents import Agent, Router
from margin_agents.cli import main
from margin_agents.cli.options import Setup
from margin_agents.verify import CodeVerifier, find_sandbox
from tests.support.edits import search, whole
from tests.support.machine import each_sandbox

pytestmark = pytest.mark.needs("sandbox")

PADDING = "".join(f"def step{n}(x):\n    return x + {n}\n\n\n" for n in range(150))
FILES = {
    ".gitignore": "node_modules\nbuild\n",
    **{f"shop/part{n}.py": PADDING for n in range(4)},
    "shop/__init__.py": "",
    "shop/tax.py": PADDING + "def tax(net):\n    return net * 20\n",
    "shop/bill.py": "from shop.tax import tax\n\n\ndef bill(net):\n    return net - tax(net)\n",
    "tests/test_tax.py": "from shop.tax import tax\ndef test_it():\n    assert tax(10) == 2\n",
    "tests/test_bill.py": "from shop.bill import bill\ndef test_it():\n    assert bill(10) == 12\n",
    "tests/test_tip.py": "from shop.tip import tip\ndef test_it():\n    assert tip(10) == 1\n",
    "package.json": '{"scripts": {"test": "node check.js"}}',
    "node_modules/adder/index.js": "module.exports = (a, b) => a + b;",
    "cart.js": 'const add = require("adder");\nexports.total = (prices) => prices.reduce(add, 1);\n',
    "check.js": 'require("assert").equal(require("./cart").total([1, 2]), 3);',
    "half.c": "int half(int n) {\n    return n / 3;\n}\n",
    "check.c": "int half(int);\nint main(void) { return half(8) != 4; }\n",
    "Makefile": "test: build\n\t./build\nbuild: half.c check.c\n\tcc -o build half.c check.c\n",
}
TAX = search("shop/tax.py", "    return net * 20", "    return net / 5")
BILL = search("shop/bill.py", "    return net - tax(net)", "    return net + tax(net)")
CART = search("cart.js", "reduce(add, 1)", "reduce(add, 0)")
HALF = search("half.c", "    return n / 3;", "    return n / 2;")
LAZY = whole("", "# ... rest unchanged ...\n\n\ndef tax(net):\n    return net / 5")
IN_TAX = "--file", "shop/tax.py", "--tests", "tests/test_tax.py"


def git(*arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def changed():
    git("add", "--all")
    return sorted(" ".join(line.split()) for line in git("diff", "--cached", "--numstat").splitlines())


@pytest.fixture
def code(project, tmp_path, monkeypatch):
    project(FILES, git=True)
    git("add", "--all")
    git("commit", "--quiet", "-m", "Start")
    monkeypatch.setenv("MARGIN_AGENTS_STORE", str(tmp_path / "store.db"))

    def run(scripts, *options, task="Fix it.", consent=("--yes",)):
        """A script is one model's replies, in turn."""

        def agent(name, replies):
            left = iter([replies] if isinstance(replies, str) else replies)
            return Agent(lambda messages: run.asked.append(messages) or next(left), name=name)

        monkeypatch.setattr(Setup, "agents", lambda *_: list(map(agent, "abcdef", scripts)))
        return CliRunner().invoke(main, ["code", task, *options, *consent], catch_exceptions=False)

    run.asked = []
    return run


def outcomes():
    return sum(scope.outcomes for scope in Router().status().scopes)


@pytest.mark.parametrize(
    ("reply", "options", "diff"),
    [
        (TAX, IN_TAX, ["1 1 shop/tax.py"]),
        (
            TAX + BILL,
            ("--file", "shop/tax.py", "--file", "shop/bill.py", "--tests", "tests/test_bill.py"),
            ["1 1 shop/bill.py", "1 1 shop/tax.py"],
        ),
        *(
            (
                whole("shop/tip.py", "def tip(net):\n    return net / 10"),
                ("--file", named, "--tests", "tests/test_tip.py"),
                ["2 0 shop/tip.py"],
            )
            for named in ("shop/tip.py", "shop/bill.py")
        ),
        pytest.param(
            CART,
            ("--file", "cart.js", "--test-command", "npm test"),
            ["1 1 cart.js"],
            marks=pytest.mark.needs("npm"),
        ),
        pytest.param(
            HALF,
            ("--file", "half.c", "--test-command", "make test"),
            ["1 1 half.c"],
            marks=pytest.mark.needs("cc"),
        ),
    ],
    ids=["long file", "two files", "new module", "unnamed module", "JavaScript", "C"],
)
def test_a_job_ends_with_passing_tests_and_a_minimal_diff(code, reply, options, diff):
    result = code([reply.replace("/ ", "* ").replace("add, 0", "add, 2"), reply], *options, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["agent"], report["verified"]) == (0, "b", True), result.stderr
    assert changed() == diff
    assert report["files"] == [line.split()[-1] for line in diff]
    assert ("SEARCH" in code.asked[0][2]["content"]) == ("shop/tax.py" in options)


@pytest.mark.parametrize("options", [IN_TAX, IN_TAX[:2]])
def test_bad_replies_leave_every_file_as_it_was(code, options):
    cheat = TAX + whole("tests/test_tax.py", "def test_it(): pass")
    short = whole("", "def tax(net):\n    return net / 5")
    result = code([LAZY, short, cheat, search("", "    return x + 1000", "")], *options)
    assert (result.exit_code, changed()) == (1, [])
    assert outcomes() == ("--tests" in options)


def test_without_tests_a_usable_edit_beats_any_vote_for_a_lossy_one(code):
    assert code([f"{LAZY}Confidence: 99%"] * 3 + [f"{TAX}Confidence: 5%"], *IN_TAX[:2]).exit_code == 0
    assert changed() == ["1 1 shop/tax.py"]


def test_the_reason_goes_into_the_repair_round(code):
    assert code([[TAX.replace("net * 20", "net*20"), TAX]], *IN_TAX, "--repairs", "1").exit_code == 0
    assert "not in the file" in code.asked[1][-1]["content"]


def test_a_question_that_nobody_can_answer_costs_nothing(code):
    result = code([TAX], *IN_TAX, consent=())
    assert (result.exit_code, code.asked, "--yes" in result.stderr) == (2, [], True)


@pytest.mark.parametrize("command", ["no-such-program", "npm run absent", "make absent", "node absent.js"])
def test_a_command_that_cannot_run_teaches_nothing(code, command):
    result = code([CART], "--file", "cart.js", "--test-command", command)
    assert (result.exit_code, code.asked, "can't run" in result.stderr) == (2, [], True)


@pytest.mark.needs("node")
def test_a_command_that_already_passes_rules_out_and_teaches_nothing(code):
    broken = search("cart.js", "reduce(add, 1)", "reduce(add, 1") + "Confidence: 99%"
    result = code(
        [broken, whole("", FILES["cart.js"]), CART], "--file", "cart.js", "--test-command", "node cart.js"
    )
    assert (result.exit_code, changed(), outcomes()) == (0, ["1 1 cart.js"], 0)
    assert "passed before the change too" in result.stderr


@each_sandbox
@pytest.mark.needs("node")
def test_the_one_copy_is_put_back_after_each_candidate(code, sandbox):
    verifier = CodeVerifier(command="node check.js", sandbox=find_sandbox(sandbox))
    right = FILES["cart.js"].replace("add, 1", "add, 0")
    spoil = """const fs = require("fs");
        fs.writeFileSync("check.js", " ".repeat(fs.statSync("check.js").size));
        fs.rmSync("shop", {recursive: true}); fs.rmSync("node_modules/adder"); fs.writeFileSync("shop", "");
        try { fs.writeFileSync(require.resolve("adder"), ""); } catch {}"""
    verifier.check({"cart.js": right + spoil, "extra.js": ""})
    sound = (
        'const fs = require("fs"); fs.readFileSync("shop/tax.py"); if (fs.existsSync("extra.js")) throw 1;'
    )
    assert [verifier.check({"cart.js": one + sound}).passed for one in (FILES["cart.js"], right)] == [
        False,
        True,
    ]
    assert Path("node_modules/adder/index.js").read_text()
