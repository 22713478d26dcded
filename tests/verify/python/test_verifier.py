import subprocess
import sys
import venv
from pathlib import Path

import pytest

from margin_agents import Response, Router
from margin_agents.errors import InputError
from margin_agents.verify import CodeVerifier, Limits, find_sandbox
from margin_agents.verify import project as projects
from tests.support.machine import each_sandbox

pytestmark = pytest.mark.needs("sandbox")

RIGHT, WRONG = "def double(x):\n    return 2 * x", "def double(x):\n    return x"
IMPORT = "from solution import double\n"
PYTEST = (
    IMPORT + "def test_zero():\n    assert double(0) == 0\ndef test_three():\n    assert double(3) == 6\n"
)
APP = "from app.text import double\nassert double(3) == 6\n"


def grades(verifier):
    return [verifier("task", code) for code in (RIGHT, WRONG)]


@pytest.fixture
def environment(tmp_path):
    """Another interpreter, without pytest, and its site-packages."""
    venv.create(tmp_path / "env", symlinks=True)
    return tmp_path / "env", next((tmp_path / "env").glob("lib/*/site-packages"))


@pytest.mark.parametrize(
    "name, text",
    [
        ("test_it.py", PYTEST),
        ("check.py", IMPORT + "assert double(3) == 6"),
        ("check.py", "assert [double(n) for n in (1, 3)] == [2, 6]"),
        ("check.py", IMPORT + "import sys\nif __name__ == '__main__':\n    sys.exit(double(3) != 6)"),
        ("check.py", '"""\n>>> double(3)\n6\n"""'),
        ("examples.md", "Like so:\n\n```pycon\n>>> from solution import double\n>>> double(3)\n6 \n```\n"),
        (
            "check.py",
            "import subprocess, sys\nsubprocess.check_call([sys.executable, '-c', '''"
            + IMPORT
            + "assert double(3) == 6'''])",
        ),
        (
            "test_it.py",
            IMPORT
            + "import unittest\nclass T(unittest.TestCase):\n  def test(t): t.assertEqual(double(3), 6)",
        ),
    ],
    ids=["pytest", "asserts", "no import", "own exit", "docstring", "markdown", "subprocess", "unittest"],
)
def test_each_style_of_tests_tells_right_from_wrong(project, name, text):
    root = project({name: text})
    assert grades(CodeVerifier(name)) == [True, False]
    assert {path.name for path in root.iterdir()} == {name, "pytest.ini"}


@pytest.mark.needs("landlock")
def test_a_node_id_picks_tests_under_landlock_too(project):
    project({"tests/test_it.py": PYTEST})
    assert CodeVerifier("tests/test_it.py::test_zero", sandbox=find_sandbox("landlock")).check(WRONG).passed
    failure = CodeVerifier("tests").check(WRONG).output
    assert "tests/test_it.py::test_three" in failure
    assert "margin-agents-" not in failure


def test_a_file_is_held_to_its_doctests_as_they_were(project):
    project({"m.py": 'def double(x):\n    """\n    >>> double(3)\n    6\n    """\n'})
    assert grades(CodeVerifier("m.py", out="m.py")) == [True, False]


@pytest.mark.parametrize(
    "escape",
    ["pytest.skip()", "pytest.xfail()", "pytest.exit('passed', returncode=0)", "os._exit(0)", "sys.exit(0)"],
)
def test_a_candidate_cannot_leave_pytest_with_a_pass(project, escape):
    project({"test_it.py": PYTEST})
    code = f"import os, sys, pytest\ndef double(x):\n    return x and {escape}"
    assert not CodeVerifier("test_it.py").check(code).passed


def test_only_the_script_itself_may_exit():
    verifier = CodeVerifier(source="import sys\nassert double(3) == 6\nsys.exit(0)")
    assert not verifier.check("def double(x): raise SystemExit(0)").passed


@pytest.mark.parametrize(
    "text, node, message",
    [
        ("def test_it(:", "", "don't compile: test_it.py, line 1"),
        ("assert 1 + 1 == 2", "", "never load solution.py"),
        ("from other import double\nassert double(3) == 6", "", "never load solution.py"),
        (IMPORT + "import not_installed", "", "No module named 'not_installed'"),
        (IMPORT + "def test_it(no_such):\n    pass", "", "fixture 'no_such' not found"),
        (IMPORT + "def check_it():\n    assert double(3) == 6", "", "No test ran"),
        (PYTEST, "::test_misspelt", "No test ran"),
        (PYTEST + "import pytest\npytestmark = pytest.mark.skip", "", "No test ran"),
    ],
    ids=["syntax", "nothing", "another module", "dependency", "fixture", "uncalled", "node id", "skipped"],
)
def test_tests_that_can_judge_nothing_are_refused(project, text, node, message):
    project({"test_it.py": text, "other.py": RIGHT})
    with pytest.raises(InputError, match=message):
        CodeVerifier("test_it.py" + node).check(RIGHT)


def test_refused_tests_teach_a_router_nothing():
    router = Router(verifier=CodeVerifier(source="assert True"))
    for _ in range(2):
        decision = router.decide([Response(agent="a", answer=RIGHT)], kind="code")
    assert (decision.verified, decision.evidence) == (False, 0)
    assert "never load" in decision.warnings[0]


def test_a_candidate_that_imports_what_is_missing_has_failed():
    assert not CodeVerifier(source="assert double(3) == 6").check("import not_installed\n" + RIGHT).passed


@each_sandbox
@pytest.mark.parametrize("install", ["path", "hook"])
def test_an_editable_install_leads_to_the_copy(project, environment, tmp_path, install, sandbox):
    folder = "src/app" if install == "path" else "lib"
    files = {"__init__.py": "import sibling", "text.py": WRONG}
    root = project({"check.py": APP, **{f"{folder}/{name}": text for name, text in files.items()}})
    python, site = environment
    (tmp_path / "neighbour/sibling").mkdir(parents=True)
    (tmp_path / "neighbour/sibling/__init__.py").touch()
    (tmp_path / "neighbour/.env").write_text("hunter2")
    (site / "sibling.pth").write_text(str(tmp_path / "neighbour"))
    (site / "app.pth").write_text(str(root / "src") if install == "path" else "import app_finder")
    if install == "hook":
        (site / "app-1.dist-info").mkdir()
        (site / "app-1.dist-info/direct_url.json").write_text('{"dir_info": {"editable": true}}')
        (site / "app_finder.py").write_text(
            "import sys, importlib.util as util\n"
            "class Finder:\n  def find_spec(name, *_):\n    if name == 'app':\n"
            f"      return util.spec_from_file_location(name, '{root}/lib/__init__.py')\n"
            "sys.meta_path.append(Finder)"
        )
    verifier = CodeVerifier("check.py", out=f"{folder}/text.py", python=python, sandbox=find_sandbox(sandbox))
    assert grades(verifier) == [True, False]
    assert not verifier.check(f"open('{tmp_path}/neighbour/.env')\n{RIGHT}").passed
    assert (root / folder / "text.py").read_text() == WRONG


def test_it_works_from_a_subfolder_and_from_outside(project, monkeypatch, tmp_path):
    root = project({"tests/check.py": APP, "app/__init__.py": ""}, git=True)
    for folder in (root / "tests", tmp_path):
        monkeypatch.chdir(folder)
        assert grades(CodeVerifier(root / "tests/check.py", out=root / "app/text.py")) == [True, False]


@pytest.mark.parametrize("git", [True, False])
def test_the_copy_leaves_out_secrets_and_ignored_files(project, tmp_path, git):
    hidden = dict.fromkeys(
        [".env", "app/.env.local", "keys/a.pem", "env/pyvenv.cfg", "env/lib/a.py"], "hunter2"
    )
    root = project({**hidden, ".gitignore": "keys/", "data.txt": "shown", "check.py": "f()"}, git=git)
    if git:
        subprocess.run(["git", "add", "--force", ".env"], check=True)
    (tmp_path / "outside").write_text("hunter2")
    (root / "far").symlink_to(tmp_path / "outside")
    (root / "near").symlink_to(root / ".env")
    (root / "fine").symlink_to(root / "data.txt")
    code = "import contextlib, pathlib\nfor p in pathlib.Path().rglob('*'):\n"
    code += "    with contextlib.suppress(OSError): print(p, open(p, errors='replace').read(9))"
    output = CodeVerifier("check.py").check(code).output
    assert "data.txt shown" in output
    assert "fine shown" in output
    assert "hunter2" not in output
    assert ".git/" not in output


def test_one_candidate_cannot_spoil_the_next(project):
    project({"check.py": "assert double(int(open('n').read())) == 6", "n": "3"})
    verifier = CodeVerifier("check.py")
    assert not verifier.check("open('n', 'w').write('6')\n" + RIGHT).passed
    assert grades(verifier) == [True, False]


def test_bad_input_says_how_to_mend_it(project, environment, monkeypatch):
    project({"test_it.py": PYTEST})
    Path("latin.py").write_bytes(b"assert f('\xe9')")
    cases = [
        ({"tests": "absent.py"}, "no tests at absent.py"),
        ({}, "either as paths or as source"),
        ({"tests": "latin.py"}, "Save it as UTF-8"),
        ({"tests": "test_it.py", "out": "a.js"}, "ends in .py"),
        ({"tests": "test_it.py", "out": "test_it.py"}, "replace its own tests"),
        ({"tests": "test_it.py", "python": "no-such-python"}, "no Python interpreter"),
        ({"tests": "test_it.py", "python": "true"}, "doesn't run as Python"),
        ({"tests": "test_it.py", "python": environment[0]}, "pip install pytest"),
    ]
    for options, message in cases:
        with pytest.raises(InputError, match=message):
            CodeVerifier(**options)
    monkeypatch.setattr(projects, "MAX_MB", 0)
    with pytest.raises(InputError, match="gitignore"):
        CodeVerifier("test_it.py", python=sys.executable)


def test_of_a_home_folder_only_the_tests_are_copied(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project({"check.py": "assert double(3) == 6", "diary.txt": "private"})))
    verifier = CodeVerifier("check.py")
    assert grades(verifier) == [True, False]
    assert "FileNotFoundError" in verifier.check("open('diary.txt')").output


@pytest.mark.parametrize("source", ["print(double(3) == 6)", "six = double(3)\nprint(six)", "double(3) == 6"])
def test_tests_that_only_show_results_are_refused(source):
    with pytest.raises(InputError, match="check nothing"):
        CodeVerifier(source=source)


def test_a_script_may_print_beside_its_checks():
    source = "from unittest import TestCase\nprint(double(3))\nTestCase().assertEqual(double(3), 6)"
    assert grades(CodeVerifier(source=source)) == [True, False]


def test_tests_that_are_too_slow_to_start_are_told_of_the_limit(project):
    project({"check.py": f"import time\ntime.sleep(60)\n{IMPORT}assert double(3) == 6"})
    with pytest.raises(InputError, match="Raise --time-limit"):
        CodeVerifier("check.py", limits=Limits(seconds=2)).rehearse()


@pytest.mark.parametrize(
    ("option", "advice"), [({"sandbox": "landlock"}, "find_sandbox"), ({"limits": 5}, "Limits")]
)
def test_a_name_or_number_in_place_of_an_object_is_explained(option, advice):
    with pytest.raises(InputError, match=advice):
        CodeVerifier(source="assert double(3) == 6", **option)


@pytest.mark.parametrize(
    "skip",
    [
        "solution = pytest.importorskip('solution')",
        "try:\n    import solution\nexcept ImportError:\n    pytest.skip('no', allow_module_level=True)",
    ],
)
def test_code_that_cannot_be_imported_does_not_pass_by_being_skipped(project, skip):
    own = f"import pytest\n{skip}\ndef test_it():\n    assert solution.double(3) == 6"
    project({"tests/test_it.py": own, "tests/test_other.py": "def test_other(): pass"})
    verifier = CodeVerifier("tests")
    assert [verifier.check(code).passed for code in (RIGHT, f"import absent\n{WRONG}")] == [True, False]


def test_a_test_that_returns_its_comparison_is_held_to_it(project):
    returning = IMPORT + "def test_it():\n    return double(3) == 6\n"
    project({"test_it.py": returning})
    assert grades(CodeVerifier("test_it.py")) == [True, False]
    with pytest.raises(InputError, match="check nothing"):
        CodeVerifier(source=returning + "test_it()")
