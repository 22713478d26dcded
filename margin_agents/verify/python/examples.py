"""The examples in a task that state their result, and further inputs like theirs."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

from margin_agents._util.syntax import literal
from margin_agents.verify.python.extraction import parse

_LINK = re.compile(
    r"""[`*]*(?:\s*\#)?[ \t]*(?:={1,3}>?|-{1,2}>|[\u279e\u2192\u21d2]
    | (?:should\ |must\ |to\ )?(?:returns?|gives?|equals?|be|is)\b:?)\s*[`*]*""",
    re.X,
)
# A report of what goes wrong states a result too, and so does a condition in quoted code.
_NOT_WISHED = re.compile(
    r"\b(?:currently|now|today|but|instead|wrong\w*|incorrect\w*|bug|fails?|not|never|if|elif|while|when|got)\b",
    re.I,
)
_NO_LITERAL = ValueError, SyntaxError, TypeError, MemoryError, RecursionError
_SPELLINGS = {"true": "True", "false": "False", "null": "None"}


def stated_result(before: str, after: str) -> str | None:
    """Write in Python the result that is stated of a call, given the text on either side of it."""
    line = before.rpartition("\n")[2]
    if link := _LINK.match(after):
        rest = after[link.end() :].partition("\n")[0]
    elif line.strip() == ">>>" and not after.partition("\n")[0].strip():
        rest = after.partition("\n")[2].partition("\n")[0].strip()
    else:
        return None
    rest = re.sub(r"^(true|false|null)\b", lambda found: _SPELLINGS[found[0]], rest)
    for end in reversed([found.start() for found in re.finditer(r"[\s.,;`*#)]|$", rest)][:80]):
        value, tail = rest[:end].rstrip(",."), rest[end:].partition("#")[0]
        with suppress(*_NO_LITERAL):
            if not ((tree := parse(value)) and tree.body and isinstance(stated := tree.body[0], ast.Expr)):
                continue
            ast.literal_eval(stated.value)
            goes_on = re.match(r"\s*(?:[-+*/%=<>(\[]|\.\d|,\d|or\b|times\b|\w+\()", tail)
            remarks = re.sub(r"(['\"]).*?\1", "", line + tail)
            return (
                None if goes_on or _NOT_WISHED.search(remarks) or " should " in tail else ast.unparse(stated)
            )
    return None


def variations(arguments: Sequence[str], count: int) -> list[str]:
    """Make small changes that keep each value's type, so that they are likely to be valid inputs too."""
    calls = []
    for text in arguments:
        with suppress(*_NO_LITERAL):
            calls.append(literal(f"[{text[1:-1]}]"))
    random, found = Random(repr(arguments)), dict.fromkeys(arguments)
    for _ in range(8 * count if any(calls) else 0):
        call = list(random.choice([given for given in calls if given]))
        place = random.randrange(len(call))
        others = [
            given[place] for given in calls if len(given) > place and type(given[place]) is type(call[place])
        ]
        for _ in range(random.randint(1, 2)):
            call[place] = random.choice([*_near(call[place], random.choice(others), random), call[place]])
        found[f"({', '.join(map(repr, call))})"] = None
    return list(found)[len(set(arguments)) :][:count]


def _near(value: Any, other: Any, random: Random) -> Iterator[Any]:
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        steps = (value + 1, value - 1, value + 2, value + 7, value * 2, value // 2 + 1)
        # Many functions take only a positive number.
        yield from (step for step in steps if step > 0 or value <= 0)
    elif isinstance(value, str | list | tuple) and value:
        at, other = random.randrange(len(value)), other if type(other) is type(value) else value
        head, item, tail = value[:at], value[at : at + 1], value[at + 1 :]
        yield from (value[::-1], tail + item + head, head + item + item + tail, value + other, head + item)  # type: ignore[operator]
        if isinstance(value, str):
            yield f"{head}{value[at].swapcase()}{tail}"
        else:
            yield from (head + type(value)([near]) + tail for near in _near(value[at], value[0], random))  # type: ignore[operator]
