"""Which code a report leads to, and how much of it is sent."""

import subprocess
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents.coding.finding.counting import TermCounter
from margin_agents.coding.finding.history import Commit, history_of
from margin_agents.coding.finding.query import Query
from margin_agents.coding.finding.selection import Part, Selection, sendable
from margin_agents.coding.fixing.new_tests import path_for_test

TEXTS = {
    "app/orders/utils.py": "def flatten(rows):\n    return sum(rows, [])\n",
    "app/users/utils.py": "def flatten(rows):\n    return list(rows)\n",
    "app/money.py": "def round_half_up(amount):\n    return int(amount + 0.5)\n",
    "app/views.py": "from app.money import round_half_up\n" + "round_half_up(amount)\n" * 9,
    "app/gate.py": "def enter(n):\n    raise ValueError(f'No seats are left for {n} people')\n",
    "app/seats.py": "def people_left(seats):\n    return seats.left, seats.people\n",
    "web/dates.ts": "export function parseDueDates(text) {\n  return text;\n}\n",
    "web/zh.js": "// 计算购物车的总价\nexports.f = () => 0;\n",
    "docs/money.md": "round_half_up rounds an amount half up. " * 5,
    "tests/test_money.py": "def test_round_half_up():\n    assert round_half_up(1) == 1\n",
} | {f"app/other{n}.py": f"def step{n}(value):\n    return value\n" for n in range(30)}


@pytest.mark.parametrize(
    ("report", "path"),
    [
        ("round_half_up is wrong for negative amounts", "app/money.py"),
        ("A due date isn't parsed", "web/dates.ts"),
        ("I get ValueError: No seats are left for 3 people", "app/gate.py"),
        ('File "/srv/site-packages/app/users/utils.py", line 2, in flatten', "app/users/utils.py"),
        ('File "C:\\work\\app\\orders\\utils.py", line 2, in flatten', "app/orders/utils.py"),
        ("seats crash\n    at f (file:///home/a/web/dates.ts:2:3)", "web/dates.ts"),
        ("购物车总价不对", "web/zh.js"),
    ],
)
def test_the_best_file_comes_first(report, path):
    assert Selection(report, TEXTS).parts[0].path == path


def test_terms_are_counted_in_any_form_and_not_inside_other_words():
    counts = TermCounter(Query("stopped cache_keys")).count(
        "stopCaching(STOPS, cache_keys); nonstop, keyboard"
    )
    assert counts == Counter({"stop": 2, "cach": 2, "key": 1, "cache_keys": 1})


def test_history_decides_between_equals(project):
    assert Selection("flatten", TEXTS).parts[0].path == "app/users/utils.py"
    root = project(TEXTS, git=True)
    assert history_of(root) == []
    subprocess.run(
        "git add . && git -c user.name=a -c user.email=a@b.c commit -qm Start", shell=True, check=True
    )
    (root / "app/orders/utils.py").write_text("changed")
    history = history_of(root)
    assert history[0] == Commit("", ["app/orders/utils.py"])
    assert (history[1].message, set(history[1].paths)) == ("Start\n", {*TEXTS, "pytest.ini"})
    assert Selection("flatten", TEXTS, history=history).parts[0].path == "app/orders/utils.py"


@pytest.mark.parametrize("report", ["step700 is wrong", 'File "long.py", line 2804'])
def test_of_a_long_file_the_passage_that_matters_is_sent(report):
    text = "import os\n\n" + "".join(
        f"def step{n}(value):\n    return value + {n}\n\n\n" for n in range(1000)
    )
    [part] = Selection(report, {"long.py": text}, 2000).parts
    assert "def step700(value):\n    return value + 700\n" in "".join(passage for _, passage in part.passages)
    assert part.passages[0][1].startswith("import os")
    for first, passage in part.passages:
        assert "".join(text.splitlines(True)[first - 1 :]).startswith(passage)


def test_a_small_project_is_sent_whole_and_a_large_one_as_a_map_if_nothing_fits():
    small = {path: TEXTS[path] for path in ("app/money.py", "app/gate.py", "tests/test_money.py")}
    assert [part.path for part in Selection("Wrong!", small).parts] == ["app/gate.py", "app/money.py"]
    large = Selection("Wrong!", TEXTS)
    assert (large.parts, large.example.path) == ([], "tests/test_money.py")
    assert "app/money.py: round_half_up" in large.map


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text(max_size=30), st.integers(1000, 9000), st.lists(st.integers(0, 400), min_size=1, max_size=30))
def test_the_size_is_kept(report, size, lengths):
    texts = {
        f"part{n}/code.py": "def work(value):\n    return value\n\n" * length
        for n, length in enumerate(lengths)
    }
    selection = Selection(
        f"work {report}", texts | {"test_a.py": "assert work\n" * 500}, size, ["part0/code.py"]
    )
    assert sum(part.size for part in [*selection.parts, selection.example]) + len(selection.map) <= size
    assert sum(part.size for part in selection.on_request(list(texts), "")) <= size // 2


def test_only_text_that_people_wrote_is_sent():
    contents = dict.fromkeys(["a.py", "users.csv", ".ci/run.sh", "package-lock.json", "debug.log"], b"x\n")
    contents |= {"a.png": b"\x89PNG\0", "latin.py": b"\xe9", "bundle.js": b"x;" * 9000}
    assert list(sendable(contents)) == ["a.py"]
    assert list(sendable(contents, [".ci/run.sh"])) == ["a.py", ".ci/run.sh"]


@pytest.mark.parametrize(
    ("code", "example", "path"),
    [
        ("src/cart.py", "tests/unit/test_tax.py", "tests/unit/test_cart_bug.py"),
        ("src/cart.ts", "src/tax/tax.spec.ts", "src/cart_bug.spec.ts"),
        ("lib/cart.js", "test/tax.js", "test/cart_bug.js"),
        ("cart/cart.go", "main_test.go", "cart/cart_bug_test.go"),
        ("src/main/Cart.java", "src/test/TaxTest.java", "src/test/CartBugTest.java"),
        ("src/lib.rs", None, "tests/lib_bug.rs"),
        ("index.js", "test.js", "index_bug.test.js"),
        ("tax.py", None, "test_tax_bug_2.py"),
    ],
)
def test_a_new_test_is_named_like_the_others(code, example, path):
    assert path_for_test([code], example and Part(example, [], True), {"test_tax_bug.py"}) == path


def test_the_example_is_the_test_of_the_best_file():
    texts = {
        "number.py": "def ordinal(n): ...\n",
        "test_speed.py": "ordinal(1)\n",
        "test_number.py": "pass\n",
    }
    assert Selection("ordinal is wrong", texts).example.path == "test_number.py"
