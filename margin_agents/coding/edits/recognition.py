"""Is a block a file at all? Models also fence commands, and edits in the marks of other tools."""

import json
import re
import tomllib
from collections import Counter
from pathlib import PurePath

from margin_agents.coding.edits.outline import Line, compared, lines_of
from margin_agents.verify.python.extraction import parse

_MARK = re.compile(r"([-<=>+*])\1{2,}(?<!^>>>) +\S|<{5}|>{5}|@@|\+(?!\+)|(?:\.\.\.|\u2026) *$")
_COMMENT = ("#", "//", "/*", "<!--", "--", ";")


def disguise_of(path: str, old: str, new: str) -> str | None:
    """Say what shows that `new` only speaks of the file."""
    if path.endswith((".diff", ".patch")):
        return None
    if old.strip() and _is_valid(path, old) and not _is_valid(path, new):
        return f"It is not valid as a {PurePath(path).suffix} file."
    before, after = lines_of(path, old), lines_of(path, new)
    known, kept = ({line.text for line in lines} for lines in (before, after))
    first = after[0].text if after and after[0].text not in known else ""
    name = PurePath(path).name
    if name not in old and name in first and not first.startswith(_COMMENT) and not path.endswith(".py"):
        return f"It begins with a line about the file: {first[:200]}"
    usual = {line[0] for line in old.splitlines() if _MARK.match(line)}
    for line in new.splitlines():
        is_removal = (
            line.startswith(("-", "<")) and line[1:].strip() in known and line[1:].strip() not in kept
        )
        if is_removal or (_MARK.match(line) and line[0] not in usual):
            return f"This line is the mark of an edit: {line[:200]}"
    if first and before and _has_twice(before, after):
        return "It has the file's lines twice, as they were and as they are to be."
    return None


def share_kept(path: str, old: str, new: str) -> float:
    """Say how much of the file, apart from its functions' bodies, is in the block, perhaps changed."""
    before = lines_of(path, old)
    lost = {place for gap in compared(before, lines_of(path, new))[0] for place in gap.lost}
    outline = [place for place, line in enumerate(before) if line.function is None]
    return sum(place not in lost for place in outline) / len(outline) if outline else 0


def _is_valid(path: str, text: str) -> bool:
    text = text.removeprefix("\ufeff")
    try:
        if path.endswith((".json", ".ipynb")):
            json.loads(text)
        elif path.endswith(".toml"):
            tomllib.loads(text)
    except (ValueError, RecursionError):
        return False
    return not path.endswith(".py") or parse(text) is not None


def _has_twice(before: list[Line], after: list[Line]) -> bool:
    old, new = (
        Counter(line.name or line.text for line in lines if line.function is None)
        for lines in (before, after)
    )
    return 2 * sum(new[name] >= 2 * count for name, count in old.items()) > len(old)
