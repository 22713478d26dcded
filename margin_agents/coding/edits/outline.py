"""A file's lines, and which lines of a block stand for them. This needs to know little of any language."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from margin_agents.verify.python.extraction import parse

DECLARATION = re.compile(
    r"""^[ \t]{0,4}(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|final)\ )*+
      (?:def|class|function\*?|fn|func(?:\ \([^()\n]*\))?|fun|struct|enum|interface|trait|module|type)\ (\w+)
    | ^(?:export\ |pub\ )?(?:const|let|var|static|\#define)\ (\w+)(?=\ *[=:(\d])
    | ^(?:module\.)?exports\.(\w+)\ *=
    | ^[ \t]{0,4}(?:[\w<>\[\]:,*&]++[ *&]++){0,6}(?!(?:if|for|while|switch|catch|function)\b)
      (\w++)\([^;\n]{0,300}\)
      [^;(\n]{0,80}\n?[ \t]*\{[ \t]*\r?$""",
    re.M | re.X,
)
_SETTING = re.compile(r"""["']?([\w.-]+)["']? *[:=]""")
_COMPARED = 200
"""So many characters of a line are compared."""
_NEARBY = 30
"""A changed line is looked for among so many new ones."""


class Line(NamedTuple):
    text: str
    """This has no space around it."""
    indent: int
    function: int | None
    """In a function's body, this is the number of the line on which the function begins."""

    @property
    def name(self) -> str | None:
        """This is what the line declares or sets."""
        found = DECLARATION.match(self.text[:500]) or _SETTING.match(self.text)
        return found[found.lastindex or 0] if found else None


class Gap(NamedTuple):
    """A gap has the places of old lines for which nothing stands, and the new lines that are there."""

    lost: list[int]
    instead: list[Line]


def lines_of(path: str, text: str) -> list[Line]:
    """List the lines, except those that have only brackets or space."""
    if path.endswith((".json", ".ipynb")):
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=1, ensure_ascii=False)
    raw = re.split(r"\r?\n", text.removeprefix("\ufeff"))
    functions = _python_functions(tree) if path.endswith(".py") and (tree := parse(text)) else _functions(raw)
    return [
        Line(line.strip(), len(line) - len(line.lstrip()), functions.get(number))
        for number, line in enumerate(raw)
        if re.search(r"\w", line)
    ]


def compared(old: list[Line], new: list[Line]) -> tuple[list[Gap], set[int | None]]:
    """Find the old lines that are neither kept, moved nor changed, and the functions that have new lines."""
    before, after = ([line.text for line in lines] for lines in (old, new))
    missing, added = Counter(before) - Counter(after), Counter(after) - Counter(before)
    gaps, worked_on = [], set[int | None]()
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag == "equal":
            continue
        gap = Gap([], [line for line in new[new_start:new_end] if line.text in added])
        if gap.instead:
            worked_on.update(line.function for line in old[max(start - 1, 0) : max(end, start + 1)])
        for place in (place for place in range(start, end) if missing[before[place]] > 0):
            missing[before[place]] -= 1
            if changed := next((line for line in gap.instead[:_NEARBY] if is_like(old[place], line)), None):
                gap.instead.remove(changed)
            else:
                gap.lost.append(place)
        gaps.append(gap)
    return gaps, worked_on - {None}


def is_like(old: Line, new: Line) -> bool:
    """A changed line still begins as it did. One that is quoted, numbered or marked doesn't."""
    if _lead(old.text) != _lead(new.text):
        return False
    if old.name and old.name == new.name:
        return True
    shorter, longer = sorted((len(old.text), len(new.text)))
    if longer > _COMPARED and 2 * shorter < longer:
        return False
    ratio = SequenceMatcher(None, old.text[:_COMPARED], new.text[:_COMPARED], autojunk=False).ratio()
    return ratio >= (0.4 if _first_word(old.text) == _first_word(new.text) else 0.75)


def _lead(text: str) -> str:
    return re.sub(r"\d+", "0", re.split(r"[^\W\d]", text, maxsplit=1)[0]).replace(" ", "")


def _first_word(text: str) -> list[str]:
    return re.findall(r"[^\W\d]+", text[:_COMPARED])[:1]


def _python_functions(tree: ast.Module) -> dict[int, int]:
    found: dict[int, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for number in range(node.lineno, node.end_lineno or 0):
                found.setdefault(number, node.lineno - 1)
    return found


def _functions(lines: list[str]) -> dict[int, int]:
    """A function's body is what is indented under a declaration with parameters."""
    found: dict[int, int] = {}
    start, depth = None, 0
    for number, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        if start is not None and (indent > depth or line.strip() in ("", "{")):
            found[number] = start
        elif "(" in line and DECLARATION.match("\n".join(lines[number : number + 2])[:500]):
            start, depth = number, indent
        else:
            start = None
    return found
