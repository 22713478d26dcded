"""Finding a project's test command, running one file with it, and reading what failed."""

from pathlib import Path

import pytest

from margin_agents.errors import InputError
from margin_agents.verify.failures import failed_tests, lacking_names
from margin_agents.verify.project import Project
from margin_agents.verify.runners import find_test_command, narrowed


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"package.json": '{"scripts": {"test": "jest"}}'}, "npm test"),
        ({"package.json": '{"scripts": {"test": "echo none"}}', "a.test.js": ""}, "node --test"),
        ({"Cargo.toml": "", "pyproject.toml": ""}, "cargo test"),
        ({"tests/unit/test_a.py": "", "Makefile": "test:\n"}, "python -m pytest"),
        ({"Makefile": "all:\ntest: all\n"}, "make test"),
    ],
)
def test_the_command_is_found_from_any_folder(project, monkeypatch, files, command):
    root = project(files | {"src/a.txt": ""}, git=True)
    (root / "pytest.ini").unlink()
    assert find_test_command() == command
    monkeypatch.chdir("src")
    assert find_test_command() == f"cd .. && {command}"


def test_without_a_known_command_the_error_says_how_to_give_one(project):
    (project({"a.c": ""}, git=True) / "pytest.ini").unlink()
    with pytest.raises(InputError, match="--test-command"):
        find_test_command()


@pytest.mark.parametrize(
    ("command", "test", "expected"),
    [
        (
            "A=1 pytest -q tests/a.py::b -c pytest.ini",
            "tests/new.py",
            "A=1 pytest -q -c pytest.ini tests/new.py",
        ),
        ("python -m pytest -k 'a b' tests", "a b; rm.py", "python -m pytest -k 'a b' 'a b; rm.py'"),
        ("node --test 'tests/*.js'", "tests/new.js", "node --test tests/new.js"),
        (
            "cd web && npm test",
            "web/new.test.ts",
            'cd web && PATH="$PWD/node_modules/.bin:$PATH" vitest run new.test.ts',
        ),
        ("pytest", "new.test.js", None),
        ("make && pytest", "new.py", None),
        ("cargo test", "tests/new.rs", None),
    ],
)
def test_a_command_is_narrowed_to_one_file(project, command, test, expected):
    root = project({"tests/a.py": "", "web/package.json": '{"scripts": {"test": "vitest run"}}'}, git=True)
    assert narrowed(command, Path(test), Project(root), Path()) == expected


@pytest.mark.parametrize(
    ("output", "names"),
    [
        (
            "FAILED t/a.py::b[x y] - assert 1\nERROR t/c.py\nERROR    root:a.py:1 log",
            ["t/a.py::b[x y]", "t/c.py"],
        ),
        ("FAIL: test_a (t.A.test_a)\nFAILED (failures=1)", ["test_a (t.A.test_a)"]),
        ("ok 1 - a\n    not ok 2 - b\nnot ok 3 - b\nnot ok 4 - c # TODO", ["b", "b"]),
        ("\u2716 adds (1.5ms)\n\u2716 failing tests:", ["adds"]),
        ("FAIL ./a.test.js (5.1 s)\n  \u25cf Console\n  \u25cf adds", ["./a.test.js", "adds"]),
        (
            "--- FAIL: TestA (0.00s)\nFAIL\tshop\t0.1s\nFAIL\tcart [build failed]",
            ["TestA", "cart [build failed]"],
        ),
        ("test a::b ... FAILED\ntest a::c ... ok", ["a::b"]),
        ("FAIL Required test coverage of 90% not reached.", []),
    ],
)
def test_the_failed_tests_are_named(output, names):
    assert list(failed_tests(output).elements()) == names


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("E   ModuleNotFoundError: No module named 'shop.helpers'", ["helpers"]),
        ("Error: Cannot find module '../lib/cart-utils.js'", ["cart-utils"]),
        ("TypeError: cart.sum is not a function", ["sum"]),
        ("error[E0425]: cannot find function `sum` in crate `shop`", ["sum"]),
        ("AttributeError: 'NoneType' object has no attribute 'price'", []),
    ],
)
def test_what_was_not_found_is_named(output, names):
    assert lacking_names(output) == names
