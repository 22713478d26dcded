"""From a reply to the files as they would be."""

import difflib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents.coding.candidates import Editing
from margin_agents.coding.edits.applying import applied
from margin_agents.coding.edits.reading import edits_in
from margin_agents.coding.files import Files
from margin_agents.coding.masking import Masks
from margin_agents.coding.replacing import replace_here
from margin_agents.errors import InputError
from margin_agents.verify import CodeKind
from tests.support.edits import search, whole

TAX = "RATE = 20\n\n\ndef tax(net):\n    return net * RATE\n\n\ndef gross(net):\n    return net + tax(net)\n"
FIXED = TAX.replace("net * RATE", "net * RATE / 100")
FIX = "    return net * RATE", "    return net * RATE / 100"
HUNK = "@@ -4,2 +4,2 @@\n def tax(net):\n-    return net * RATE\n+    return net * RATE / 100"
CART = "function total(p) {\n  return p[0];\n}\n\nfunction count(p) {\n  return p.length;\n}\n"


@pytest.fixture
def candidate(project):
    root = project(
        {"shop/tax.py": TAX, "shop/cart.js": CART, "checks/a.py": "", "tests/data.py": ""}, git=True
    )
    (root / "away").symlink_to(root.parent)

    def read(reply, *named, task="Fix tax."):
        files = Files(root, [Path(one) for one in named or ["shop/tax.py"]], [root / "checks"])
        main = files.named[0] if len(named) < 2 else None
        kind = Editing(CodeKind(probe=False), files, Masks(root), files.named, main, task)
        return kind.candidates[kind.read(reply)]

    return read


@pytest.mark.parametrize(
    "reply",
    [
        search("shop/tax.py", *FIX),
        search("**tax.py**", *FIX),
        search("", *FIX),
        search("Change this in `shop/tax.py`:", *FIX).replace("\n", "\r\n"),
        search("", *FIX).replace("<<<<<<<", "shop/tax.py\n<<<<<<<"),
        search("shop/tax.py", *(line.strip() for line in FIX)),
        search("shop/tax.py", "net * RATE", "net * RATE / 100"),
        f"```diff\n--- a/shop/tax.py\n+++ b/shop/tax.py\n{HUNK}\n```\nUse it so:\n```python\ntax(5)\n```",
        f"diff --git a/shop/tax.py b/shop/tax.py\n--- shop/tax.py\n+++ shop/tax.py\n{HUNK}\n\nThat is all.",
        f"```diff\n{HUNK.replace('-4,2 +4,2', '-40,9 +40,9')}\n```",
        whole("### shop/tax.py", FIXED),
        whole("", FIXED),
    ],
)
def test_one_change_however_it_is_written(candidate, reply):
    assert candidate(reply)[:2] == ({"shop/tax.py": FIXED}, None)


def test_the_forms_can_be_mixed_and_make_files(candidate):
    reply = "\n".join(
        [search("shop/tax.py", *FIX), whole("shop/new/a.py", "A = 1"), search("b.md", "", "```\nb\n```")]
    )
    assert candidate(reply).changes == {
        "shop/tax.py": FIXED,
        "shop/new/a.py": "A = 1\n",
        "b.md": "```\nb\n```\n",
    }


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (search("shop/tax.py", "    return net*RATE", "x"), "nearest that it has:\n    return net * RATE"),
        (search("shop/tax.py", "(net):", "(n):").replace("(net):", "net"), "fit in 5 places"),
        (search("shop/tax.py", "", FIXED), "this one exists"),
        ("--- /dev/null\n+++ b/shop/tax.py\n@@ -0,0 +1 @@\n+import os", "this one exists"),
        (search("shop/absent.py", *FIX), "no file shop/absent.py"),
        (search("shop/tax.py", *FIX).partition(">>>")[0], "no >>>>>>> REPLACE"),
        (whole("shop/cart.js", CART)[:-4], "breaks off"),
        (whole("", "# ... rest unchanged ...\ndef tax(net):\n    return net / 5"), "stands in for code"),
        (search("", "def gross(net):\n    return net + tax(net)", "# other functions here"), "stands in"),
        (whole("", FIXED.partition("def gross")[0]), "drops or empties gross"),
        (whole("", FIXED.replace("return net + tax(net)", "...")), "drops or empties gross"),
        (whole("", FIXED.replace("RATE = 20", "")), "drops or empties RATE"),
        (whole("shop/cart.js", CART.partition("\n\n")[0]), "drops or empties count"),
        ("--- a/shop/tax.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-RATE = 20", "would lose what it holds"),
        *((whole(path, "x = 1"), "outside the project") for path in ("../a.py", "/tmp/a.py", "away/a.py")),
        *(
            (whole(path, "x = 1"), "belongs to the tests")
            for path in (
                ".git/hooks/pre-commit",
                "checks/a.py",
                "tests/data.py",
                "shop/conftest.py",
                "package.json",
            )
        ),
    ],
)
def test_a_reply_that_cannot_be_used_says_why(candidate, reply, reason):
    changes, fault, _ = candidate(reply)
    assert not changes
    assert reason in fault


@pytest.mark.parametrize(
    ("task", "may_go"),
    [
        ("Fix tax, and remove `gross`.", True),
        ("Fix tax. Don't remove gross.", False),
        ("Remove the rounding from gross.", False),
    ],
)
def test_a_definition_may_go_if_the_task_asks_for_that(candidate, task, may_go):
    assert (candidate(whole("", FIXED.partition("def gross")[0]), task=task).fault is None) == may_go


def test_a_definition_may_move_and_a_named_test_may_change(candidate):
    kept, moved = FIXED.split("\n\n\ndef gross")
    reply = whole("shop/tax.py", kept) + whole("tests/data.py", f"def gross{moved}")
    assert candidate(reply, "shop/tax.py", "tests/data.py").fault is None


LINES = st.lists(st.sampled_from(["a", "b", "  a", "", "-- a", "++"]), min_size=1, max_size=12)


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(LINES, LINES, st.integers(1, 3))
def test_a_true_diff_gives_its_file(old, new, context):
    old, new = ["start", *old, "end"], ["start", *new, "end"]
    text = "\n".join(old) + "\n"
    for edit in edits_in(
        "\n".join(difflib.unified_diff(old, new, "x.txt", "x.txt", n=context, lineterm="")), ()
    ):
        text = applied(edit, text, is_shown=True)
    assert text == "\n".join(new) + "\n"


def test_a_diff_may_insert_at_the_top():
    [edit] = edits_in("--- a/x.py\n+++ b/x.py\n@@ -0,0 +1 @@\n+import os", ())
    assert applied(edit, "x = 1\n", is_shown=True) == "import os\nx = 1\n"


def test_untouched_lines_keep_their_bytes():
    [edit] = edits_in(search("x", "b", "B\nB"), ())
    assert applied(edit, "\ufeffa \r\nb\r\nc\n\fd\r\ne", is_shown=True) == "\ufeffa \r\nB\r\nB\r\nc\n\fd\r\ne"


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n"])
@pytest.mark.parametrize("is_ended", [True, False])
@pytest.mark.parametrize("form", ["last line", "two lines", "whole"])
def test_a_file_keeps_its_line_ends(candidate, form, is_ended, end):
    def saved(text):
        return (text if is_ended else text.rstrip()).replace("\n", end)

    Path("shop/tax.py").write_bytes(saved(TAX).encode())
    old = "    return net + tax(net)" if form == "last line" else "def gross(net):\n    return net + tax(net)"
    new = old.replace("    return net + tax(net)", "    total = net + tax(net)\n    return total")
    changed = TAX.replace(old, new)
    reply = whole("shop/tax.py", changed) if form == "whole" else search("shop/tax.py", old, new)
    assert candidate(reply)[:2] == ({"shop/tax.py": saved(changed)}, None)


def test_a_fragment_does_not_replace_a_file_whose_lines_end_with_cr(candidate):
    Path("shop/cart.js").write_bytes(CART.replace("\n", "\r").encode())
    assert "count" in candidate(whole("shop/cart.js", CART.partition("\n\n")[0]), "shop/cart.js").fault


def test_a_written_file_keeps_its_mode_and_link(project):
    root = project({"real.py": "a = 1\n"})
    (root / "real.py").chmod(0o750)
    (root / "link.py").symlink_to("real.py")
    Files(root, [Path("link.py")]).write({"link.py": "a = 2\n"})
    assert (Path("real.py").read_text(), Path("real.py").stat().st_mode & 0o777) == ("a = 2\n", 0o750)
    assert Path("link.py").is_symlink()


@pytest.mark.parametrize("failing", range(3))
def test_all_files_are_written_or_none(project, monkeypatch, failing):
    root = project({"a.py": "a", "b.py": "b"})
    before, replace, calls = sorted(root.rglob("*")), Path.replace, iter(range(9))

    def flaky(draft, path):
        if next(calls) == failing:
            raise OSError("The disk is full.")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(OSError, match="full"):
        replace_here({root / "a.py": "1", root / "new/c.py": "2", root / "b.py": "3"})
    assert (sorted(root.rglob("*")), Path("a.py").read_text(), Path("b.py").read_text()) == (before, "a", "b")


def test_a_write_that_fails_says_why_and_changes_nothing(project):
    files = Files(project({"a.py": "a", "b": "b"}), [])
    with pytest.raises(OSError, match="Not a directory"):
        files.write({"a.py": "1", "b/c.py": "2"})
    assert Path("a.py").read_text() == "a"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_between_two_files_leaves_all_changed(project, stop):
    names = [f"f{number}.txt" for number in range(200)]
    root = project(dict.fromkeys(names, "old"))
    script = "from pathlib import Path\nfrom margin_agents.coding.files import Files\n"
    script += f"Files(Path.cwd(), []).write(dict.fromkeys({names}, 'new'))"
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True) as writer:
        while writer.poll() is None and Path(names[0]).read_text() == "old":
            pass
        if writer.returncode is None:
            os.killpg(writer.pid, stop)
    deadline = time.monotonic() + 30
    while list(root.glob(".f*")) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert ({Path(name).read_text() for name in names}, list(root.glob(".f*"))) == ({"new"}, [])


def test_an_edit_meanwhile_stops_the_write(project):
    files = Files(project({"a.py": "a", "b.py": "b"}), [Path("a.py"), Path("b.py")])
    Path("b.py").write_text("edited")
    with pytest.raises(InputError, match="changed while"):
        files.write({"a.py": "1", "b.py": "2"})
    assert (Path("a.py").read_text(), Path("b.py").read_text()) == ("a", "edited")
