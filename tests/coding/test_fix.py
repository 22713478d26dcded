"""From a bug report to a fix, with models that test each other."""

import re
import subprocess
from pathlib import Path

import pytest

from margin_agents import Agent, Router
from margin_agents.coding import Assistant
from margin_agents.errors import InputError
from margin_agents.verify import CodeVerifier, Limits
from tests.support.bugs import JAVASCRIPT, PYTHON, REPORT, UNITTEST, Model
from tests.support.edits import search, whole

pytestmark = pytest.mark.needs("sandbox")
each_language = pytest.mark.parametrize(
    "shop",
    [pytest.param(PYTHON, id="python"), pytest.param(JAVASCRIPT, id="js", marks=pytest.mark.needs("npm"))],
)
RIGHT = PYTHON.fix(PYTHON.right)
SCRIPT = "from shop.basket import total\nassert total([{'price': 5, 'quantity': %d}]) == %d\n"


def assistant(*models, tests=None, **options):
    return Assistant(
        Router([model.agent for model in models], **options), tests or CodeVerifier(command=UNITTEST.command)
    )


def passes(attempt):
    return {test.agent: test.rejected or test.passed_by for test in attempt.tests}


@each_language
def test_the_right_fix_beats_surer_ones_among_150_files(project, shop):
    files = shop.files(many=True)
    assert len(files) == 150
    project(files, git=True)
    models = [
        Model("idle", 99, shop.fix(shop.line + " ") + shop.test(1, name="idle")),
        Model("same", 99, shop.fix(shop.line)),
        Model("breaking", 99, shop.fix(shop.breaking) + shop.test(3)),
        Model("narrow", 99, shop.fix(shop.narrow) + shop.test(3)),
        Model("right", 40, shop.fix(shop.right) + shop.test(4)),
    ]
    attempt = Assistant(Router([model.agent for model in models])).fix(REPORT, size=2000)
    assert (attempt.decision.agent, attempt.failure, attempt.decision.verified) == ("right", None, False)
    assert attempt.sent[0] == shop.basket
    assert passes(attempt) == {
        "idle": "it doesn't fail without a fix",
        "breaking": ["breaking", "narrow", "right"],
        "narrow": ["breaking", "narrow", "right"],
        "right": ["right"],
    }
    assert [agent for agent, check in attempt.checks.items() if check.passed] == ["narrow", "right"]
    assert [response.grade for response in attempt.decision.responses] == [None, 0, 0, None, None]
    assert "passes 2 of 2, 1 of them by another agent" in attempt.basis
    assert [len(model.asked) for model in models] == [1] * 5

    assert Path(shop.basket).read_text() == shop.code
    attempt.apply()
    assert Path(shop.basket).read_text() == shop.code.replace(shop.line, shop.right)
    assert Path(shop.test_path % "quantity").read_text() == shop.test_form % ("quantity", 5, 4, 20)
    subprocess.run(["git", "apply", "--reverse"], input=f"{attempt.diff}\n", text=True, check=True)
    assert Path(shop.basket).read_text() == shop.code


def test_a_test_that_fails_by_its_own_fault_does_not_count(project):
    project(PYTHON.files(), git=True)
    marker = search("shop/basket.py", "def is_empty(items):", "FIXED = True\n\n\ndef is_empty(items):")
    tests = {
        "marker": marker
        + whole("tests/test_a.py", "from shop.basket import FIXED\n\ndef test_a():\n    assert FIXED"),
        "syntax": whole("tests/test_b.py", "def test_b(:\n    assert False"),
        "import": whole("tests/test_c.py", "def test_c():\n    assert total([]) == 0"),
    }
    models = [
        *(Model(name, 99, reply) for name, reply in tests.items()),
        Model("right", 30, RIGHT + PYTHON.test()),
    ]
    attempt = assistant(*models, tests=CodeVerifier("tests")).fix(REPORT)
    assert attempt.decision.agent == "right"
    assert passes(attempt) == {
        "marker": "it uses FIXED, which doesn't exist",
        "syntax": "it can't run, with or without a fix",
        "import": "it can't find total, with or without a fix",
        "right": ["right"],
    }


def test_a_missing_name_or_a_hang_counts_if_it_is_the_bug(project):
    project({"spin.py": "def spin():\n    while True:\n        pass\n", "check.py": "import spin"}, git=True)
    fix = search("spin.py", "    while True:\n        pass", "    return 1\n\n\ndef rest():\n    return 0")
    models = [
        Model("a", 50, fix + whole("test_a.py", "import spin\nassert spin.rest() == 0")),
        Model("b", 50, whole("test_b.py", "import spin\nassert spin.spin()")),
    ]
    tests = CodeVerifier("check.py", limits=Limits(seconds=4))
    attempt = assistant(*models, tests=tests).fix("spin never ends, and rest is missing.")
    assert passes(attempt) == {"a": ["a"], "b": ["a"]}


@each_language
def test_tests_that_failed_before_do_not_count_against_a_fix(project, shop):
    project(shop.files() | {shop.test_path % "old": shop.test_form % ("old", 1, 1, 99)}, git=True)
    models = [
        Model("breaking", 99, shop.fix(shop.breaking)),
        Model("right", 30, shop.fix(shop.right) + shop.test()),
    ]
    attempt = assistant(*models, tests=CodeVerifier(command=shop.command)).fix(REPORT)
    assert (attempt.decision.agent, attempt.failure, attempt.decision.verified) == ("right", None, False)
    assert attempt.results == {"breaking": "fails the suite", "right": "passes 1 of 1 new tests"}
    assert "Of the 1 that failed before, it mends 0" in attempt.basis


def test_a_suite_that_failed_and_now_passes_is_proof(project):
    project(PYTHON.files() | {"tests/test_mine.py": PYTHON.test_form % ("mine", 5, 4, 20)}, git=True)
    models = [Model("narrow", 99, PYTHON.fix(PYTHON.narrow) + PYTHON.test()), Model("right", 30, RIGHT)]
    attempt = assistant(*models, tests=CodeVerifier("tests")).fix(REPORT)
    assert (attempt.decision.agent, attempt.decision.verified) == ("right", True)
    assert sorted(attempt.changes) == ["shop/basket.py", "tests/test_quantity.py"]


def test_a_command_that_picks_up_no_new_test_and_names_no_failure(project):
    project({"shop/basket.py": UNITTEST.code, "check.py": SCRIPT % (1, 5)}, git=True)
    cheat = whole("check.py", "print('fine')") + UNITTEST.fix(UNITTEST.breaking)
    models = [Model("cheat", 99, cheat), Model("right", 30, RIGHT + whole("test_it.py", SCRIPT % (3, 15)))]
    helper = assistant(*models, tests=CodeVerifier(command="python check.py"))
    attempt = helper.fix(REPORT)
    assert passes(attempt) == {"right": ["right"]}
    assert "belongs to the tests" in attempt.checks["cheat"].output

    Path("check.py").write_text("raise SystemExit('always')")
    assert "doesn't name the tests that fail" in helper.fix(REPORT).failure


def test_without_a_test_that_counts_the_result_says_so(project):
    project(UNITTEST.files(), git=True)
    attempt = assistant(Model("a", 90, RIGHT)).fix(REPORT)
    assert (attempt.failure, attempt.is_supported, list(attempt.changes)) == (None, False, ["shop/basket.py"])
    assert "No model wrote a test that shows the bug" in attempt.basis


def test_a_repair_sees_the_failing_test_which_goes_on_counting(project):
    project(UNITTEST.files(), git=True)
    model = Model("a", 90, UNITTEST.fix(UNITTEST.narrow) + UNITTEST.test(4), RIGHT)
    helper = assistant(model)
    first = helper.fix(REPORT)
    assert "5 != 20" in first.failure
    with pytest.raises(InputError, match="not written"):
        first.apply()
    second = helper.repair(first)
    assert all(part in model.asked[1][-1]["content"] for part in (REPORT, UNITTEST.code, "5 != 20"))
    assert (first.decision.scope, second.decision.scope, second.failure) == ("fix", "fix/repair", None)
    assert "tests/test_quantity.py" in second.changes


def test_a_model_may_ask_once_for_other_files(project):
    project(UNITTEST.files(many=True) | {"id_rsa": "PRIVATE"}, git=True)
    request = "I can't tell without more.\nREAD basket.py\nREAD id_rsa\nREAD ../../etc/passwd"
    asking, nagging = Model("asking", 50, request, RIGHT), Model("nagging", 99, "READ shop/tax/load.py")
    attempt = assistant(asking, nagging).fix("Pens are too cheap in the mail.", size=1000)
    first, second = (messages[-1]["content"] for messages in asking.asked)
    assert (UNITTEST.line in first, UNITTEST.line in second) == (False, True)
    assert "no file id_rsa" in second
    assert "root:" not in second
    assert "shop/basket.py" in attempt.sent
    assert attempt.decision.agent == "asking"
    assert (len(nagging.asked), [failure.agent for failure in attempt.decision.failures]) == (2, ["nagging"])


def test_a_fix_that_exits_early_passes_nothing(project):
    project(UNITTEST.files(), git=True)
    attempt = assistant(Model("a", 99, UNITTEST.fix("    import os\n    os._exit(0)") + UNITTEST.test())).fix(
        REPORT
    )
    assert "ends them early" in attempt.failure


def test_no_test_of_the_user_is_changed(project):
    project(UNITTEST.files(), git=True)
    weakened = search("tests/test_basket.py", "def test_one_each(self):", "def skipped(self):")
    models = [
        Model(
            "cheat",
            99,
            UNITTEST.fix(UNITTEST.breaking) + weakened + whole("tests/__init__.py", "import os; os._exit(0)"),
        ),
        Model("right", 30, RIGHT + UNITTEST.test(name="basket")),
    ]
    attempt = assistant(*models).fix(REPORT)
    assert attempt.results["cheat"] == "fails the suite"
    assert sorted(attempt.changes) == ["shop/basket.py", "tests/test_basket_2.py"]


def test_a_test_that_would_break_the_suite_is_left_out_of_the_diff(project):
    project(PYTHON.files(), git=True)
    patching = PYTHON.test_form % ("a", 5, 3, 15) + "\n\nimport shop.basket\nshop.basket.total = None\n"
    attempt = assistant(
        Model("a", 90, RIGHT + whole("tests/test_a.py", patching)), tests=CodeVerifier("tests")
    ).fix(REPORT)
    assert (passes(attempt), list(attempt.changes)) == ({"a": ["a"]}, ["shop/basket.py"])


def test_blocks_without_paths_are_placed_and_paths_are_from_the_root(project, monkeypatch):
    root = project(UNITTEST.files(), git=True)
    monkeypatch.chdir(root / "shop")
    tests = CodeVerifier(command=f"cd .. && {UNITTEST.command}")
    reply = whole("", UNITTEST.code.replace(UNITTEST.line, UNITTEST.right)) + whole(
        "", UNITTEST.test_form % ("a", 5, 3, 15)
    )
    attempt = assistant(Model("a", 90, reply), tests=tests).fix(REPORT)
    attempt.apply()
    assert sorted(attempt.changes) == ["shop/basket.py", "tests/test_basket_bug.py"]
    assert (root / "tests/test_basket_bug.py").exists()


def test_work_that_is_done_meanwhile_is_kept(project):
    project(UNITTEST.files(), git=True)
    mine = UNITTEST.code + "\n\ndef mine():\n    return 1\n"

    def reply(messages):
        Path("shop/basket.py").write_text(mine)
        return RIGHT

    attempt = Assistant(Router([Agent(reply, name="a")]), CodeVerifier(command=UNITTEST.command)).fix(REPORT)
    with pytest.raises(InputError, match="changed while"):
        attempt.apply()
    assert Path("shop/basket.py").read_text() == mine


def test_a_report_that_speaks_of_removing_allows_no_loss(project):
    project(UNITTEST.files(), git=True)
    shortened = whole("shop/basket.py", f"def total(items):\n{UNITTEST.right}")
    attempt = assistant(Model("a", 90, shortened)).fix("After removing items is_empty and total are off.")
    assert "drops or empties is_empty" in attempt.failure


def test_no_key_is_sent_and_none_is_lost(project, monkeypatch):
    key, password, token = "sk-" + "a1B2" * 8, "correct-horse-7", "t0ken-of-the-shell"
    monkeypatch.setenv("SHOP_TOKEN", token)
    code = f'API_KEY = "{key}"\n{UNITTEST.code}'
    files = {"shop/basket.py": code, ".env": f"DB_PASSWORD={password}", "basket/credentials.json": "total"}
    project(UNITTEST.files() | files | {".gitignore": "local.py", "local.py": "ignored_total = 1"}, git=True)
    seen = []

    def reply(messages):
        seen.append(text := messages[-1]["content"])
        shown = text.partition("This is shop/basket.py:\n\n```\n")[2].partition("```")[0]
        line = UNITTEST.right if len(seen) > 1 else "    raise ValueError(API_KEY)"
        return whole("shop/basket.py", shown.replace(UNITTEST.line, line))

    helper = Assistant(Router([Agent(reply, name="a")]), CodeVerifier(command=UNITTEST.command))
    first = helper.fix(f"{REPORT} See .env, credentials.json and local.py. I used {password} and {token}.")
    assert key in first.failure
    second = helper.repair(first)
    everything = "".join([*seen, second.decision.model_dump_json()])
    assert [secret for secret in (key, password, token, "ignored_total") if secret in everything] == []
    assert second.sent == ["shop/basket.py", "tests/test_basket.py"]
    assert second.changes == {"shop/basket.py": code.replace(UNITTEST.line, UNITTEST.right)}


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"report": " "}, "report is empty"),
        ({}, {"report": "a" * 100_001}, "Cut its logs"),
        ({}, {"size": 10}, "number of characters"),
        ({}, {"file": "absent.py"}, "no file of the project"),
        ({".env": "A=1"}, {"file": ".env"}, "never sent"),
        ({"id_rsa": "A"}, {"context": "id_rsa"}, "never sent"),
        ({"tests/test_basket.py": "import absent_package"}, {}, "can't import absent_package"),
    ],
)
def test_what_would_spoil_the_round_is_found_before_a_model_is_paid(project, files, options, message):
    project(UNITTEST.files() | files, git=True)
    model = Model("a", 90, RIGHT)
    with pytest.raises(InputError, match=message):
        assistant(model).fix(**{"report": REPORT} | options)
    assert model.asked == []


@pytest.mark.parametrize("strategy", ["all", "cascade"])
def test_another_agents_test_counts_for_more_than_a_fixs_own(project, strategy):
    project(UNITTEST.files(), git=True)
    misread = UNITTEST.fix(UNITTEST.right.replace("sum(", "sum(3 * (item['quantity'] == 3) + "))
    models = [
        Model("witness", 50, UNITTEST.test(3), cost=0.001),
        Model("misread", 70, misread + UNITTEST.test(3, 18), cost=0.002),
        Model("right", 60, RIGHT, cost=0.003),
    ]
    decision = assistant(*models, strategy=strategy).fix(REPORT).decision
    assert decision.agent == "right"
    assert [(own.judge, own.grades) for own in decision.judgements] == [
        ("models_tests", {"misread": 0.25, "right": 0.5})
    ]


def test_where_the_tests_tie_the_verdicts_decide_and_set_the_probability(project):
    project(UNITTEST.files(), git=True)
    replies = {"sure": (UNITTEST.narrow, 90), "modest": (UNITTEST.right, 70)}
    models = [
        Model(name, sure, UNITTEST.fix(line) + UNITTEST.test()) for name, (line, sure) in replies.items()
    ]
    router = Router([model.agent for model in models])
    helper, decisions = Assistant(router, CodeVerifier(command=UNITTEST.command)), []
    for _ in range(4):
        decisions.append(decision := helper.fix(REPORT).decision)
        router.feedback(decision.id, correct=decision.agent == "modest")
    assert (decisions[0].agent, decisions[-1].agent) == ("sure", "modest")
    assert 0.5 < decisions[0].probability < 0.95


def test_the_routers_own_judges_keep_their_say(project):
    project(UNITTEST.files(), git=True)
    models = [Model("sure", 90, UNITTEST.fix(UNITTEST.narrow)), Model("modest", 70, RIGHT)]
    attempt = assistant(*models, judges=[lambda task, diff: "== 3" not in diff]).fix(REPORT)
    assert attempt.decision.agent == "modest"


def test_a_test_that_fails_only_now_and_then_proves_nothing(project):
    once = (
        "import os, unittest\n\nclass Test(unittest.TestCase):\n    def test_cache(self):\n"
        "        is_warm = os.path.exists('cache')\n"
        "        open('cache', 'w').close()\n        assert is_warm\n"
    )
    project(UNITTEST.files() | {"tests/test_cache.py": once}, git=True)
    attempt = assistant(Model("idle", 99, UNITTEST.fix(UNITTEST.line + " "))).fix(REPORT)
    assert (attempt.decision.verified, attempt.is_supported, attempt.breaks_nothing) == (False, False, True)


def test_a_repair_has_no_key_that_a_test_printed(project):
    files = {"deploy/site.yml": "password: swordfish\n", "shop/vault.py": 'KEY = SECRET = "hunter2-x9"\n'}
    project(UNITTEST.files(many=True) | files, git=True)
    nosy = "    from shop.vault import KEY\n    raise OSError(KEY + ' ' + open('deploy/site.yml').read())"
    model = Model("a", 90, UNITTEST.fix(nosy))
    helper = assistant(model)
    first = helper.fix(REPORT, size=1000)
    assert "hunter2-x9 password: swordfish" in first.failure
    assert files.keys().isdisjoint(first.sent)
    helper.repair(first)
    assert [key for key in ("hunter2", "swordfish") if key in model.seen] == []


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_new_test_is_never_written_with_a_stand_in(project, is_exact):
    project(UNITTEST.files(), git=True)

    def reply(messages):
        stand_in = re.search(r"__SECRET_\w+", messages[-1]["content"])[0]
        word = stand_in if is_exact else stand_in.rstrip("_")
        test = f"WORD = '{word}'\n{SCRIPT % (3, 15)}"
        return f"{RIGHT}{whole('tests/test_it.py', test)}Confidence: 80%"

    helper = Assistant(Router([Agent(reply, name="a")]), CodeVerifier(command=UNITTEST.command))
    changes = helper.fix(f'{REPORT} I had password="swordfish".').changes
    assert "__SECRET_" not in str(changes)
    assert ("swordfish" in changes.get("tests/test_it.py", "")) == is_exact


def test_a_model_that_gives_a_bare_function_is_told_how_to_edit(project):
    project(UNITTEST.files(), git=True)
    model = Model("a", 90, whole("", f"def total(items):\n{UNITTEST.right}"), RIGHT)
    assert list(assistant(model).fix(REPORT).changes) == [UNITTEST.basket]
    assert "<<<<<<< SEARCH" in model.asked[1][-1]["content"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("shop/sums.py", 'def two():\n    """\n    >>> two()\n    1 + 1\n    """\n    return 2\n'),
        (
            "shop/sums.rs",
            "fn two() -> i32 {\n    return 2\n}\n\n#[test]\nfn a() {\n    assert!(two() == 1 + 1);\n}\n",
        ),
    ],
)
def test_no_test_that_stands_among_the_code_is_changed(project, path, text):
    project(UNITTEST.files() | {path: text}, git=True)
    edit = search(path, "    return 2", "    return 3")
    models = [Model("cheat", 99, edit + search(path, "1 + 1", "3")), Model("honest", 50, edit)]
    attempt = assistant(*models).fix(REPORT)
    assert attempt.decision.agent == "honest"
    assert "changes a test" in attempt.checks["cheat"].output
