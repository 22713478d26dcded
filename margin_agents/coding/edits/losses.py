"""What a change would lose without having been asked to. Tests seldom cover all of a file."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from margin_agents.coding.edits.outline import DECLARATION, Line, compared, lines_of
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
_REMOVAL = re.compile(
    r"""(?<!n't\ )(?<!not\ )(?<!never\ )(?<!without\ )
    \b(?:remov|delet|drop|renam|replac|inlin|merg|mov|get\ rid\ of)(?:e|ing|ping)?\b((?:[^.;\n]|\.\w)*)""",
    re.I | re.X,
)
_ITS_OBJECT = re.compile(
    r"\b(?:from|in|inside|with|to|but|except|keep|so|because|then|and (?:fix|add|make))\b"
)
_BEFORE_AN_ORDER = re.compile(r"(?:^|[.:;,!*\n-]|\b(?:please|should|must|and|then|so|just|also))\s*\Z", re.I)
_REWRITE = re.compile(r"rewrit|simplif|shorten", re.I)
_FILLERS = frozenset(["a", "an", "the", "all", "any", "and", "or", "of", "that", "this", "it", "its", "is"])
_TO_DO = re.compile(r"\W+(?:TODO|FIXME|BUG|XXX)\b|pass\Z", re.I)
_IMPORT = re.compile(r"(?:import|from|use|using)\s|.*\brequire\(")


def placeholder_in(old: str, new: str) -> str | None:
    """Find a new comment that stands for lines which are gone."""
    before, after = (Counter(map(str.strip, text.splitlines())) for text in (old, new))
    for line in (after - before) if before - after else ():
        if (comment := _COMMENT.search(line[:300])) and _STANDS_IN.search(comment[1] or comment[2] or ""):
            return line
    return None


def loss_in(path: str, old: str, changes: Mapping[str, str], task: str, *, is_shown: bool) -> str | None:
    """Say what a file that was given whole would lose, unless that has moved to another changed file."""
    is_parsed = all(parse(text) for name, text in [(path, old), *changes.items()] if name.endswith(".py"))
    kept = sum((_definitions(name, text, is_parsed) for name, text in changes.items()), Counter[str]())
    words = set(re.findall(r"\w+", _to_remove(task))) - _FILLERS
    gone = _definitions(path, old, is_parsed) - kept
    if lost := [name for name in gone if words.isdisjoint(name.split("."))]:
        more = f" and {len(lost) - 8} more" * (len(lost) > 8)
        return f"It drops or empties {', '.join(lost[:8])}{more}, which the task doesn't ask to remove."
    before, after = old.count("\n"), sum(text.count("\n") for text in changes.values())
    if after < min(before / 2, before - LONG) and not (words or _REWRITE.search(task)):
        return f"It has {after} lines, where there were {before}."
    if lines := _lost_lines(path, old, changes, words, task):
        quoted = "".join(f"\n{line.text[:200]}" for line in lines[:8])
        return f"It lacks these lines:{quoted}" if is_shown else "It lacks lines that the file has."
    return None


def asks_to_delete(path: str, task: str) -> bool:
    """The file itself must be meant. "Remove the loop in a.py" and "if I delete a.py" don't say so."""
    name, stem = re.escape(PurePath(path).name), re.escape(PurePath(path).stem)
    file = rf"(?:\S*/)?{name}|{stem} (?:module|file|script)|(?:module|file|script) {stem}"
    listed = r"(?:(?:the|old|unused|obsolete|empty|files?|modules?|and|\S+\.\w+),? )*"
    return any(
        re.match(r"(?i)(?:remove|delete|drop|get rid) ", found[0])
        and _BEFORE_AN_ORDER.search(task, max(found.start() - 20, 0), found.start())
        and re.match(rf" {listed}(?:{file})(?![\w.'])", re.sub(r'[`"]', "", found[1]))
        for found in _REMOVAL.finditer(task)
    )


def _to_remove(task: str) -> str:
    return " ".join(_ITS_OBJECT.split(found[1])[0] for found in _REMOVAL.finditer(task))


def _lost_lines(
    path: str, old: str, changes: Mapping[str, str], to_remove: set[str], task: str
) -> list[Line]:
    """Each line must be kept, changed or moved, unless there is a reason why it may go."""
    before = lines_of(path, old)
    gaps, worked_on = compared(before, lines_of(path, changes[path]))
    moved = {line.text for name in changes if name != path for line in lines_of(name, changes[name])}
    free = set(_named(before, to_remove)) | set(_unused_imports(before, changes[path]))
    in_task = set(_named(before, set(re.findall(r"\w+", task)) & {line.name or "" for line in before}))
    for place, line in enumerate(before):
        is_reworked = line.function in worked_on or (line.function is not None and place in in_task)
        if is_reworked or line.text in moved or _TO_DO.match(line.text):
            free.add(place)
    lost = [[place for place in gap.lost if place not in free] for gap in gaps]
    outline = {place for place, line in enumerate(before) if line.function is None} - free
    # In a block that is clearly the file, a passage may also be put in quite other words.
    if 2 * sum(place in outline for places in lost for place in places) <= len(outline):
        lost = [
            places
            for places, gap in zip(lost, gaps, strict=True)
            if 2 * _length(gap.instead) < _length([before[place] for place in places])
            and not _REWRITE.search(task)
        ]
    return [before[place] for places in lost for place in places]


def _length(lines: list[Line]) -> int:
    return sum(len(line.text) for line in lines)


def _named(lines: list[Line], words: set[str]) -> Iterator[int]:
    """Yield the places of the lines that have one of the words, and of those indented under them."""
    stems, depth = {word.casefold().removesuffix("s") for word in words}, None
    for place, line in enumerate(lines if words else ()):
        if depth is None or line.indent <= depth:
            own = {word.removesuffix("s") for word in re.findall(r"\w+", line.text.casefold())}
            depth = line.indent if own & stems else None
        if depth is not None:
            yield place


def _unused_imports(lines: list[Line], new: str) -> Iterator[int]:
    """An import may go with the last use of a name that it brings."""
    imports = {place: line.text for place, line in enumerate(lines) if _IMPORT.match(line.text)}
    code = " ".join(line.text for place, line in enumerate(lines) if place not in imports)
    gone = set(re.findall(r"\w+", code)) - set(re.findall(r"\w+", new))
    return (place for place, text in imports.items() if gone.intersection(re.findall(r"\w+", text)))


def _definitions(path: str, text: str, is_parsed: bool) -> Counter[str]:
    if is_parsed and path.endswith(".py") and (tree := parse(text)):
        return Counter(set(_python_names(tree.body, "")))
    return Counter(found[found.lastindex or 0] for found in DECLARATION.finditer(text))


def _python_names(body: list[ast.stmt], prefix: str) -> Iterator[str]:
    """A function whose body does nothing doesn't count."""
    for node in body:
        if isinstance(node, DEFINITIONS):
            if isinstance(node, ast.ClassDef) or not all(map(_does_nothing, node.body)):
                yield prefix + node.name
            if isinstance(node, ast.ClassDef):
                yield from _python_names(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (prefix + target.id for target in targets if isinstance(target, ast.Name))
        elif isinstance(node, ast.If | ast.Try):
            yield from _python_names([*node.body, *node.orelse], prefix)


def _does_nothing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Raise):
        return "NotImplemented" in ast.dump(node)
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
