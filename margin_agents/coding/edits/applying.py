"""One edit on one text. The lines that it doesn't touch stay as they are, byte for byte."""

import difflib
import re
from collections.abc import Callable

from margin_agents.coding.edits.reading import Edit, EditError

BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")


def with_lf(text: str) -> str:
    """The models see each line end with LF, whether the file has that, CRLF or CR."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def applied(edit: Edit, text: str, *, is_shown: bool) -> str:
    """An error quotes the file only if the models were shown it."""
    mark, text = BOM * text.startswith(BOM), text.removeprefix(BOM)
    newline = max(("\n", "\r\n", "\r"), key=re.findall(r"\r\n?|\n", text).count)
    lacks_end = bool(text) and not text.endswith(("\r", "\n"))
    lines = _LINE.findall(text + newline if lacks_end else text)
    bare = [line.rstrip("\r\n") for line in lines]
    start, end, new = (0, len(lines), edit.new) if edit.old is None else _placed(edit, bare, is_shown)
    endings = dict(zip(bare[start:end], lines[start:end], strict=True))
    result = "".join([*lines[:start], *(endings.get(line, line + newline) for line in new), *lines[end:]])
    return mark + (result.removesuffix(newline) if lacks_end else result)


def _placed(edit: Edit, lines: list[str], is_shown: bool) -> tuple[int, int, list[str]]:
    """Find the lines to replace, and what with. A looser match is tried only if the last found none."""
    old, new = edit.old or [], edit.new
    if not "".join(old).strip():
        if edit.line is not None and edit.line <= len(lines) and not old:
            return edit.line, edit.line, new
        if "".join(lines).strip():
            raise EditError(
                "An empty SEARCH makes a new file, and this one exists. Quote the lines to change."
            )
        return 0, len(lines), new
    ways: tuple[Callable[[str], str], ...] = str, str.rstrip, str.strip
    for way in ways:
        wanted, given = list(map(way, old)), list(map(way, lines))
        places = [
            n for n, line in enumerate(given) if line == wanted[0] and given[n : n + len(old)] == wanted
        ]
        if start := [edit.line] if edit.line in places else places:
            _check_once(len(start), old)
            found = lines[start[0] : start[0] + len(old)]
            return start[0], start[0] + len(old), _as_in_file(old, found, new)
    if len(old) == len(new) == 1 and edit.line is None:  # part of a line
        part = re.compile(rf"(?<!\w){re.escape(old[0])}(?!\w)")
        if within := [(n, match) for n, line in enumerate(lines) for match in part.finditer(line)]:
            _check_once(len(within), old)
            [(n, match)] = within
            return n, n + 1, [lines[n][: match.start()] + new[0] + lines[n][match.end() :]]
    hint = _nearest(old, lines) if is_shown else ""
    raise EditError(f"These lines are not in the file. Copy them exactly:\n{_quoted(old)}{hint}")


def _check_once(count: int, old: list[str]) -> None:
    if count > 1:
        raise EditError(f"These lines fit in {count} places. Quote more around them:\n{_quoted(old)}")


def _as_in_file(old: list[str], found: list[str], new: list[str]) -> list[str]:
    """Give the new lines the file's indentation, if the edit is off by the same amount in each line."""
    ours, theirs = (min((_indent(line) for line in side if line.strip()), key=len) for side in (old, found))

    def moved(line: str) -> str:
        if line.strip() and not line.startswith(ours) and ours != theirs:
            raise EditError(f"These lines are indented otherwise in the file:\n{_quoted(old)}")
        return theirs + line.removeprefix(ours) if line.strip() and ours != theirs else line

    if [moved(line).rstrip() for line in old] != [line.rstrip() for line in found]:
        raise EditError(f"These lines are indented otherwise in the file:\n{_quoted(old)}")
    kept = dict(zip(old, found, strict=True))
    return [kept[line] if line.strip() and line in kept else moved(line) for line in new]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _nearest(old: list[str], lines: list[str]) -> str:
    longest = max(old, key=len)
    close = difflib.get_close_matches(longest[:200], [line[:200] for line in lines], n=1, cutoff=0.7)
    if not close or close[0] not in lines:
        return ""
    start = max(lines.index(close[0]) - old.index(longest), 0)
    return f"\nThe nearest that it has:\n{_quoted(lines[start : start + len(old)])}"


def _quoted(lines: list[str]) -> str:
    return "\n".join(lines[:20])[:1500]
