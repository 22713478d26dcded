"""What a change would lose without having been asked to. Tests seldom cover all of a file."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from margin_agents.verify.python.extraction import DEFINITIONS, parse

LONG = 20
"""A whole file may not be shorter than before by half, and by this many lines."""

_COMMENT = re.compile(r"(?:^|\s)(?:#|//|/\*|<!--|--|;;)(.*)|^\s*([\[(<]?(?:\.\.\.|\u2026)\s.*|\[.*\])$")
_STANDS_IN = re.compile(
    r"""^\W*(?:\.\.\.|\u2026)\W*$
    | (?:\.\.\.|\u2026).*\b(?:rest|existing|other|previous|remaining|same|more|code|etc)\b
    | \b(?:rest|existing|other|previous|remaining|same)\b.*(?:\.\.\.|\u2026)
    | \brest\ of\ (?:the\ |your\ )?(?:\w+\ )?(?:code|file|class|function|method|module|implementation)
    | \b(?:existing|other|previous|remaining|original)\ (?:\w+\ )?(?:code|functions|methods|imports|content)
      \W*(?:$|here|go|below|above|stay|remain)
    | \b(?:code|functions?|methods?|imports|everything|else|rest|body)\b.*
      \b(?:unchanged|omitted|the\ same|as\ before|as\ is)\b
    | ^\W*(?:unchanged|no\ changes?|same\ as\ before|omitted|truncated|snip)\b | for\ brevity""",
    re.I | re.X,
)
_DECLARATION = re.compile(
    r"""^[ \t]{0,4}(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|final)\ )*+
      (?:def|class|function\*?|fn|func(?:\ \([^()\n]*\))?|fun|struct|enum|interface|trait|module|type)\ (\w+)
    | ^(?:export\ |pub\ )?(?:const|let|var|static|\#define)\ (\w+)(?=\ *[=:(\d])
    | ^(?:module\.)?exports\.(\w+)\ *=
    | ^[ \t]{0,4}(?:[\w<>\[\]:,*&]++[ *&]++){0,6}(?!(?:if|for|while|switch|catch|function)\b)
      (\w++)\([^;\n]{0,300}\)
      [^;(\n]{0,80}\n?[ \t]*\{[ \t]*\r?$""",
    re.M | re.X,
)
_REMOVAL = re.compile(
    r"""(?<!n't\ )(?<!not\ )(?<!never\ )(?<!without\ )
    \b(?:remov|delet|drop|renam|replac|inlin|merg|mov|get\ rid\ of)(?:e|ing|ping)?\b((?:[^.;\n]|\.\w)*)""",
    re.I | re.X,
)
_ITS_OBJECT = re.compile(
    r"\b(?:from|in|inside|with|to|but|except|keep|so|because|then|and (?:fix|add|make))\b"
)


def placeholder_in(old: str, new: str) -> str | None:
    """A new comment that stands for lines which are gone."""
    before, after = (Counter(map(str.strip, text.splitlines())) for text in (old, new))
    for line in (after - before) if before - after else ():
        if (comment := _COMMENT.search(line[:300])) and _STANDS_IN.search(comment[1] or comment[2] or ""):
            return line
    return None


def loss_in(path: str, old: str, changes: Mapping[str, str], task: str) -> str | None:
    """For a file that was given whole. A definition may move to another of the changed files."""
    is_parsed = all(parse(text) for name, text in [(path, old), *changes.items()] if name.endswith(".py"))
    kept = sum((_definitions(name, text, is_parsed) for name, text in changes.items()), Counter[str]())
    to_remove = " ".join(_ITS_OBJECT.split(found[1])[0] for found in _REMOVAL.finditer(task))
    words = set(re.findall(r"\w+", to_remove))
    if lost := [one for one in _definitions(path, old, is_parsed) - kept if words.isdisjoint(one.split("."))]:
        more = f" and {len(lost) - 8} more" * (len(lost) > 8)
        return f"It drops or empties {', '.join(lost[:8])}{more}, which the task doesn't ask to remove."
    before, after = old.count("\n"), sum(text.count("\n") for text in changes.values())
    if after < min(before / 2, before - LONG) and not (
        words or re.search(r"(?i)rewrit|simplif|shorten", task)
    ):
        return f"It has {after} lines, where there were {before}."
    return None


def _definitions(path: str, text: str, is_parsed: bool) -> Counter[str]:
    if is_parsed and path.endswith(".py") and (tree := parse(text)):
        return Counter(set(_python_names(tree.body, "")))
    return Counter(found[found.lastindex or 0] for found in _DECLARATION.finditer(text))


def _python_names(body: list[ast.stmt], prefix: str) -> Iterator[str]:
    """A function whose body does nothing doesn't count."""
    for node in body:
        if isinstance(node, DEFINITIONS):
            if isinstance(node, ast.ClassDef) or not all(map(_does_nothing, node.body)):
                yield prefix + node.name
            yield from (
                _python_names(node.body, f"{prefix}{node.name}.") if isinstance(node, ast.ClassDef) else ()
            )
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (prefix + one.id for one in targets if isinstance(one, ast.Name))
        elif isinstance(node, ast.If | ast.Try):
            yield from (one for one in _python_names([*node.body, *node.orelse], prefix))


def _does_nothing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Raise):
        return "NotImplemented" in ast.dump(node)
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
