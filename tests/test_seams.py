"""Outside the registries and the codec, nothing asks which kind, strategy or unit of work it has."""

import ast
import re
from pathlib import Path

import pytest

import margin_agents
from margin_agents.answers import KINDS
from margin_agents.learning.routing.strategies import STRATEGIES

SOURCE = Path(margin_agents.__file__).parent
MODULES = {str(path.relative_to(SOURCE)): ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}
MAY_ASK = ("answers/__init__.py", "router/inputs.py::kind_for", "store/codec", "store/migrations")
"""`kind_for` is the registry of the kind `code`, which lies in a layer above the others."""
NAMES = {*KINDS, "code", *STRATEGIES, "answer", "reply", "field"}
EVERYDAY = {"text", "number", "json", "open", "code", "all", "answer", "reply", "field"}
"""These words have other meanings too, so they count only beside a telling variable."""
TELLING = re.compile(r"(?:kinds?|strategy|unit|scorer|wanted)(?:\.name)?\W*$")


def implementations():
    """Name the classes below each seam's base class."""
    classes = [node for tree in MODULES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    seams = {"Kind", "Comparison", "Scorer", "Strategy"}
    found = set()
    while (
        below := {node.name for node in classes if set(map(last_name, node.bases)) & (seams | found)} - found
    ):
        found |= below
    return found


def last_name(node):
    return getattr(node, "attr", getattr(node, "id", None))


CLASSES = implementations()


def asks_which(node):
    match node:
        case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, tested]):
            parts = [tested]
        case ast.Compare(left=left, comparators=others):
            parts = [left, *others]
        case ast.Match(subject=subject, cases=cases):
            parts = [subject, *(case.pattern for case in cases)]
        case _:
            return False
    if any(last_name(inner) in CLASSES for part in parts for inner in ast.walk(part)):
        return True
    words = {word for part in parts for word in literals(part)} & NAMES
    return bool(words - EVERYDAY or (words and any(TELLING.search(ast.unparse(part)) for part in parts)))


def literals(node):
    match node:
        case ast.Constant(value=str(word)) | ast.MatchValue(value=ast.Constant(value=str(word))):
            yield word
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) | ast.MatchOr(patterns=items):
            for item in items:
                yield from literals(item)


def test_nothing_asks_which_it_has():
    asking = [
        f"{name}:{node.lineno}: {ast.unparse(node)}"
        for name, tree in MODULES.items()
        for statement in tree.body
        if not f"{name}::{getattr(statement, 'name', '')}".startswith(MAY_ASK)
        for node in ast.walk(statement)
        if asks_which(node)
    ]
    assert not asking, "Ask the object what it can do instead:\n" + "\n".join(asking)


@pytest.mark.parametrize(
    ("source", "is_found"),
    [
        ('kind.name == "json"', True),
        ('decision.kind in ("open", "code")', True),
        ('"number" in kinds', True),
        ('options["strategy"] != "all"', True),
        ('subject == "race"', True),
        ('seen.unit == "field"', True),
        ("isinstance(made, Json | Open)", True),
        ("type(made) is kinds.Number", True),
        ("name == CodeKind.name", True),
        ("match made:\n case Cascade(): pass", True),
        ('match kind.name:\n case "text" | "json": pass', True),
        ('part["type"] == "text"', False),
        ("isinstance(given, Kind)", False),
        ("stored.kind == kind.name", False),
    ],
)
def test_the_scan_tells_a_question_from_other_comparisons(source, is_found):
    assert any(map(asks_which, ast.walk(ast.parse(source)))) == is_found
