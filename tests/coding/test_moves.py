"""Edits that rename and delete files."""

import subprocess
from pathlib import Path

import pytest

from margin_agents import Agent, Router
from margin_agents.coding import Assistant
from margin_agents.coding.replacing import replace_here
from margin_agents.errors import InputError
from margin_agents.verify import CodeKind, CodeVerifier
from tests.support.edits import search, whole

TAX = "RATE = 20\n\n\ndef tax(net):\n    return net * RATE\n\n\ndef gross(net):\n    return net + tax(net)\n"
FIX = "    return net * RATE", "    return net * RATE / 100"
FIXED = TAX.replace(*FIX)
HUNK = "@@ -4,2 +4,2 @@\n def tax(net):\n-    return net * RATE\n+    return net * RATE / 100"
MAIN = "import tax\n"
RENAMED = "diff --git a/tax.py b/vat.py\nsimilarity index 100%\nrename from tax.py\nrename to vat.py"


@pytest.fixture
def attempt(project):
    project({"tax.py": TAX, "main.py": MAIN, "test_tax.py": "", "id_rsa": "key"}, git=True)

    def write(reply, task="Tidy up.", tests=None):
        router = Router([Agent(lambda messages: f"{reply}\nConfidence: 90%", name="a")])
        return Assistant(router, tests, kind=CodeKind(probe=False)).write(task, file=["tax.py", "main.py"])

    return write


def commit():
    subprocess.run(["git", "add", "."], check=True)
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b.c", "commit", "-qm", "a"], check=True)


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("RENAME tax.py -> vat.py", TAX),
        ("```\nRENAME `tax.py` to `vat.py`\n```", TAX),
        (f"```diff\n{RENAMED}\n```", TAX),
        (f"```diff\n{RENAMED}\n--- a/tax.py\n+++ b/vat.py\n{HUNK}\n```", FIXED),
        (f"--- a/tax.py\n+++ b/vat.py\n{HUNK}", FIXED),
        ("RENAME tax.py -> vat.py\n\n" + search("vat.py", *FIX), FIXED),
        (search("tax.py", *FIX) + "RENAME tax.py -> vat.py", FIXED),
        ("DELETE tax.py\n\n" + whole("vat.py", FIXED), FIXED),
    ],
)
def test_a_rename_however_it_is_written(attempt, reply, text):
    made = attempt(reply)
    assert (made.failure, made.changes) == (None, {"vat.py": text, "tax.py": None})
    assert "rename from tax.py\nrename to vat.py" in made.diff


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("RENAME tax.py -> main.py", "which exists"),
        ("RENAME tax.py -> a.py\nRENAME main.py -> a.py", "which exists"),
        ("RENAME tax.py -> a.py\nDELETE tax.py", "twice"),
        ("RENAME tax.py -> ../tax.py", "outside the project"),
        ("RENAME absent.py -> a.py", "no file absent.py"),
        ("RENAME tax.py -> vat.py\n" + whole("vat.py", "RATE = 20"), "drops or empties"),
        ("DELETE tax.py\n" + whole("vat.py", TAX.partition("def gross")[0]), "drops or empties gross"),
        ("DELETE tax.py\n" + search("tax.py", *FIX), "both changed and deleted"),
        ("DELETE tax.py", "would lose"),
        ("DELETE test_tax.py", "belongs to the tests"),
        ("DELETE id_rsa", "is for keys"),
        ("DELETE link.py", "can't be renamed or deleted"),
    ],
)
def test_a_move_that_would_lose_something_fails(attempt, reply, reason):
    Path("link.py").symlink_to("tax.py")
    made = attempt(reply)
    assert reason in made.failure
    assert made.changes == {}


@pytest.mark.parametrize(
    ("task", "is_committed", "may"),
    [
        ("Delete tax.py.", False, True),
        ("Remove the unused tax module", False, True),
        ("Remove main.py and `tax.py`, please.", False, True),
        ("Don't delete tax.py.", False, False),
        ("Remove the loop in tax.py.", False, False),
        ("Remove tax.py's rounding.", False, False),
        ("Remove the tax on books.", False, False),
        ("Rename tax.py.", False, False),
        ("It crashes after I delete tax.py.", False, False),
        ("tax.py shadows the installed package.", False, False),
        ("tax.py shadows the installed package.", True, True),
        ("Totals are wrong.", True, False),
    ],
)
def test_a_file_is_deleted_on_request_or_if_it_is_named_and_git_has_it(attempt, task, is_committed, may):
    if is_committed:
        commit()
    assert attempt("DELETE tax.py", task).changes == ({"tax.py": None} if may else {})


def test_git_does_not_have_what_was_changed_since_the_commit(attempt):
    commit()
    Path("tax.py").write_text(FIXED)
    assert "would lose" in attempt("DELETE tax.py", "tax.py shadows the installed package.").failure


def test_a_file_whose_lines_have_all_moved_may_go(attempt):
    made = attempt("DELETE tax.py\n" + search("main.py", "import tax", TAX.rstrip()))
    assert made.changes == {"main.py": TAX, "tax.py": None}


def test_what_a_file_says_is_no_order(attempt):
    text = "Requests:\nDELETE tax.py\n"
    for reply in (whole("docs/api.txt", text), search("docs/api.txt", "", text.rstrip())):
        assert attempt(reply, "Delete tax.py.").changes == {"docs/api.txt": text}


def test_git_applies_the_diff_to_the_same_effect_and_the_mode_is_kept(attempt):
    Path("tax.py").chmod(0o755)
    made = attempt(
        "RENAME tax.py -> lib/vat.py\nDELETE main.py\n" + whole("new/a.py", "A = 1"), "Delete main.py."
    )
    made.apply()
    assert (Path("lib/vat.py").read_text(), Path("lib/vat.py").stat().st_mode & 0o777) == (TAX, 0o755)
    assert not Path("tax.py").exists()
    assert not Path("main.py").exists()
    subprocess.run(["git", "apply", "--reverse"], input=f"{made.diff}\n", text=True, check=True)
    assert {str(path): path.read_text() for path in Path().rglob("*.py")} == {
        "tax.py": TAX,
        "main.py": MAIN,
        "test_tax.py": "",
    }


def test_a_file_that_changed_meanwhile_is_not_deleted(attempt):
    made = attempt("DELETE tax.py", "Delete tax.py.")
    Path("tax.py").write_text(FIXED)
    with pytest.raises(InputError, match="changed while"):
        made.apply()
    assert Path("tax.py").read_text() == FIXED


def test_a_deletion_that_fails_undoes_the_rest(tmp_path, monkeypatch):
    first, second, unlink = tmp_path / "a", tmp_path / "b", Path.unlink
    first.write_text("a")
    second.write_text("b")

    def refusing(path, missing_ok=False):
        if path == second:
            raise PermissionError
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", refusing)
    with pytest.raises(PermissionError):
        replace_here({first: None, second: None, tmp_path / "c": "c"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}


@pytest.mark.needs("sandbox")
def test_the_tests_see_the_rename_and_the_next_candidate_does_not(attempt):
    Path("tax.py").chmod(0o755)
    tests = CodeVerifier(command="ls -l vat.py | grep -q rwx && test ! -e tax.py")
    assert attempt("RENAME tax.py -> vat.py", tests=tests).decision.verified
    assert not tests.check({"vat.py": TAX}).passed
