"""Other people's text, made fit to show."""

import json
import re

# These are control characters other than tab and newline, and halves of characters.
_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff"
_DIRECTION_MARKS = r"\u202a-\u202e\u2066-\u2069"
_UNPRINTABLE = {True: re.compile(f"[{_CONTROLS}]"), False: re.compile(f"[{_CONTROLS}{_DIRECTION_MARKS}]")}


def printable(text: str, *, keeps_direction: bool = False) -> str:
    """A browser confines a direction mark to its element. In a terminal, it could reorder our own words."""
    return _UNPRINTABLE[keeps_direction].sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def as_written(data: object) -> str:
    """Leave text as it is, and write any other data as JSON."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def one_line(text: str, width: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"
