"""Find JSON values in a reply, and write them in one canonical way."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from margin_agents.answers.marks import content_lines, keep_backslashes

MAX_DEPTH = 64
MAX_REPAIRED = 20_000
"""Characters. Longer JSON must be valid as it is, since mending it can take more than linear time."""
_VALUES_TRIED = 4

_START = re.compile(r"""\{\s*+(?:["'}]|//|\w++\s*+:|\Z)|\[\s*+(?:[-\d"'{\[\]]|true|false|null|\Z)""")
# An unclosed string runs to the end, so a bracket in a cut-off string closes nothing.
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"?|(?<!\w)'(?:[^'\\\n]++|\\.)*+'?|[][{}]""", re.S)


def canonical(value: Any) -> str:
    """Sorted keys, and 2.0 written as 2. Raises `ValueError` on NaN and on nesting that is too deep."""
    text = json.dumps(_normal(value, MAX_DEPTH), sort_keys=True, ensure_ascii=False, allow_nan=False)
    return text.encode(errors="backslashreplace").decode()  # A lone surrogate goes back to its escape.


def _normal(value: Any, depth: int) -> Any:
    if depth < 0:
        raise ValueError(f"nested deeper than {MAX_DEPTH}")
    if isinstance(value, dict):
        return {key: _normal(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_normal(item, depth - 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def json_values(text: str) -> Iterator[Any]:
    """The values in a text, the likeliest answer first. A text that breaks off inside one has none."""
    spans = _spans(text)
    if spans is None:
        return
    lines = content_lines(text)
    if lines and not lines[-1].endswith(("]", "}")) and (not spans or len(lines) == 1):
        yield from _parsed(lines[-1].removeprefix("Answer:"), mend=False)  # a bare string or number
    # A value that starts its line outranks one in a sentence, such as the footnote [1].
    for start, end in sorted(spans, key=lambda span: (_starts_line(text, span[0]), span), reverse=True):
        yield from _parsed(text[start:end], mend=end - start <= MAX_REPAIRED)


def _starts_line(text: str, position: int) -> bool:
    before = text[max(position - 16, 0) : position].rstrip(" \t")
    return not before or before.endswith(("\n", ":", "```json"))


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
            return [*leading, *inline] or None
        end = token.end()
        (leading if _starts_line(text, start.start()) else inline).append((start.start(), end))
    return [*leading, *inline]


def _parsed(source: str, *, mend: bool) -> Iterator[Any]:
    source = keep_backslashes(source)
    try:
        yield json.loads(source, strict=False)
    except (ValueError, RecursionError):
        if not mend:
            return
        import json_repair

        try:
            yield json_repair.loads(source, skip_json_loads=True, strict=True)
        except (ValueError, RecursionError):
            return
