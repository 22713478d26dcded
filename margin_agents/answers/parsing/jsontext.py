"""Find JSON values in a reply, and write them in one canonical way."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from margin_agents.answers.parsing.backslashes import check_controls, has_strays, mended_string
from margin_agents.answers.parsing.marks import content_lines
from margin_agents.records import whole_characters

MAX_DEPTH = 64
MOST_MENDED = 200_000
"""A longer value must be valid as it is, since mending takes time."""
_VALUES_TRIED = 4

_START = re.compile(r"""\{\s*+(?:["'}]|//|\w++\s*+:|\Z)|\[\s*+(?:[-\d"'{\[\]]|true|false|null|\Z)""")
# An unclosed string runs to the end, so a bracket in a cut-off string closes nothing.
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"?|(?<!\w)'(?:[^'\\\n]++|\\.)*+'?|[][{}]""", re.S)
_MENDABLE = re.compile(
    r""""(?P<double>(?:[^"\\]++|\\.)*+)(?:"|(?P<cut>)) | '(?P<single>(?:[^'\\\n]++|\\.)*+)'
    | (?P<comment>//[^\n]*+|/\*[^*]*+\*/)
    | \b(?P<key>[^\W\d]\w*+)(?=\s*+:) | \b(?:True|False|None)\b | (?<![\[{]),(?=\s*+(?://[^\n]*+\s*+)?[}\]])""",
    re.S | re.X,
)
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_FOOTNOTE = re.compile(r"\[[\d, ]{1,9}\]")
_LINE_END = re.compile(r"[ \t.`]*+\r?(?:\n|\Z)")
_SUPERSEDES = re.compile(r"(?i)\b(?:rather|correct\w*|final|answer|actually|wait|oops|fixed|revised)\b")


def canonical(value: Any) -> str:
    """Write JSON with sorted keys, and 2.0 as 2. Raises `ValueError` on NaN and on too deep nesting."""
    text = json.dumps(_normal(value, MAX_DEPTH), sort_keys=True, ensure_ascii=False, allow_nan=False)
    return whole_characters(text)


def _normal(value: Any, depth: int) -> Any:
    if depth < 0:
        raise ValueError(f"nested deeper than {MAX_DEPTH}")
    if isinstance(value, dict):
        return {key: _normal(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_normal(item, depth - 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def json_values(text: str) -> Iterator[Any]:
    """Yield the values in a text, the likeliest answer first. A text that breaks off in one has none."""
    spans = _spans(text)
    if spans is None:
        return
    lines = content_lines(text)
    if lines and not lines[-1].endswith(("]", "}")) and (not spans or len(lines) == 1):
        yield from _parsed(lines[-1].removeprefix("Answer:"))  # It may be a bare string or number.
    # A value that has its lines to itself outranks one in a sentence, such as the footnote [1].
    standing = [span for span in spans if _stands_alone(text, *span)]
    spans = standing or [
        span for span in spans if not _FOOTNOTE.fullmatch(text, *span) or _LINE_END.match(text, span[1])
    ]
    if len(spans) > 1 and _SUPERSEDES.search(text, spans[-2][1], spans[-1][0]):
        spans = spans[-1:]
    values = [list(_parsed(text[start:end])) for start, end in spans]
    if all(value == values[0] for value in values):
        yield from values[0] if values else ()


def is_overruled_by_task(text: str, task: str) -> bool:
    """Say whether a value that the task has too, and so may be quoted, would displace an earlier one."""
    spans = _spans(text) if "{" in task or "[" in task else None
    sources = [text[start:end] for start, end in spans or () if not _FOOTNOTE.fullmatch(text, start, end)]
    if len(sources) < 2 or "".join(sources[-1].split()) not in "".join(task.split()):
        return False
    *earlier, last = (list(_parsed(source)) for source in sources)
    return any(value != last for value in earlier) and list(json_values(text)) == last


def _starts_line(text: str, position: int) -> bool:
    before = text[max(position - 16, 0) : position].rstrip(" \t")
    return not before or before.endswith(("\n", ":", ":**", "```json", "```"))


def _stands_alone(text: str, start: int, end: int) -> bool:
    line = text[max(start - 300, 0) : start].rpartition("\n")[2]
    is_aside = (
        bool(line.strip(" `jsonJSON")) and not _SUPERSEDES.search(line) and text.find("\n", 0, start) >= 0
    )
    return _starts_line(text, start) and not is_aside and bool(_LINE_END.match(text, end))


def _spans(text: str) -> list[tuple[int, int]] | None:
    leading: deque[tuple[int, int]] = deque(maxlen=_VALUES_TRIED)
    inline: deque[tuple[int, int]] = deque(maxlen=_VALUES_TRIED)
    end = 0
    while start := _START.search(text, end):
        depth = 0
        for token in _TOKEN.finditer(text, start.start()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if depth == 0:
                break
            if depth > MAX_DEPTH:
                return None
        if depth and (text[start.start()] == "{" or _starts_line(text, start.start())):
            return None
        if depth:  # An interval such as [0, 1) in a sentence.
            return sorted([*leading, *inline]) or None
        end = token.end()
        is_leading = _starts_line(text, start.start()) and _LINE_END.match(text, end)
        (leading if is_leading else inline).append((start.start(), end))
    return sorted([*leading, *inline])


def _parsed(source: str) -> Iterator[Any]:
    """Only the spelling is mended: quotes, comments, a last comma, Python's constants. Never a value."""
    with suppress(ValueError, RecursionError):
        try:
            value = _loads(source)
            check_controls(source)
        except json.JSONDecodeError:
            if len(source) > MOST_MENDED:
                return
            is_unescaped = has_strays(source)
            value = _loads(_MENDABLE.sub(lambda found: _mended(found, is_unescaped), source))
        yield value


def _loads(source: str) -> Any:
    return json.loads(source, strict=False, object_pairs_hook=_without_rivals)


def _mended(found: re.Match[str], is_unescaped: bool) -> str:
    if found["cut"] is not None:
        raise ValueError("a string has no end")
    if (body := found["double"] if found["single"] is None else found["single"]) is not None:
        return mended_string(body, is_unescaped=is_unescaped)
    if found["comment"] and re.search(r"(?i)\.\.\.|\u2026|\b(?:more|etc|rest|remaining|omitted)\b", found[0]):
        raise ValueError("part of it is left out")
    return (found["key"] and f'"{found["key"]}"') or _CONSTANTS.get(found[0], " ")


def _without_rivals(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return fields
