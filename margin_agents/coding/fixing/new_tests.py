"""Where a model's test goes. It never takes the place of a file or a test that exists."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import count
from pathlib import PurePosixPath

from margin_agents.coding.finding.roles import NAME_PARTS, TEST_NAME, role_of
from margin_agents.coding.finding.selection import Part

_USUAL = {".py": "test_{}.py", ".go": "{}_test.go", ".rs": "tests/{}.rs", ".rb": "test/{}_test.rb"}
LOOKS_LIKE_A_TEST = re.compile(
    r"^\s*(?:(?:async )?def test|assert\b|(?:test|it|describe)\(|func Test|#\[test\]|@Test)", re.M
)
_WITHIN_CODE = re.compile(
    r"""^([ \t]*)\#\[(?:\w+::)?test\b(?s:.{0,20000}?)^\1\}              # a test function in Rust
    | ^[ \t]*>>>\ .*(?:\n[ \t]*(?!>>>|["'`]{3})\S.*)*                   # a doctest's example
    """,
    re.M | re.X,
)


def changed_test(old: str, texts: Iterable[str]) -> str | None:
    """Find a test that stands among the code of `old`, and in none of the new texts."""
    kept = "".join("".join(texts).split())
    tests = (found[0].strip() for found in _WITHIN_CODE.finditer(old))
    return next((test for test in tests if "".join(test.split()) not in kept), None)


def path_for_test(ranked: Sequence[str], example: Part | None, taken: Container[str]) -> str:
    """Follow the project's own tests, in the folder and in the form of the name."""
    code = PurePosixPath(next((path for path in ranked if role_of(path) == "source"), ranked[0]))
    subject = code.stem.strip("_") + ("Bug" if code.stem[0].isupper() else "_bug")
    like = PurePosixPath(example.path if example else "")
    if example and like.suffix and role_of(f"{like.parent}/") == "test":
        path = like.with_name(_with_subject(like.name, lambda _: subject))
    elif example and TEST_NAME.search(like.name) and like.stem not in ("test", "tests"):
        path = (like.parent if code.suffix == ".py" else code.parent) / _with_subject(
            like.name, lambda _: subject
        )
    else:
        folder = PurePosixPath() if code.suffix in (".py", ".rs", ".rb") else code.parent
        path = folder / _USUAL.get(code.suffix, f"{{}}.test{code.suffix}").format(subject)
    return free_path(str(path), taken.__contains__)


def free_path(path: str, exists: Callable[[str], bool]) -> str:
    given = PurePosixPath(path)
    numbered = (given.with_name(_with_subject(given.name, f"{{}}_{n}".format)) for n in count(2))
    return path if not exists(path) else next(name for name in map(str, numbered) if not exists(name))


def _with_subject(name: str, changed: Callable[[str], str]) -> str:
    parts = NAME_PARTS.fullmatch(name)
    assert parts
    return f"{parts[1] or ''}{changed(parts[2])}{parts[3]}"
