"""Other people's text, made fit to show."""

import json
import re

# Control characters other than tab and newline, marks that reorder text, and halves of characters.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def as_written(data: object) -> str:
    """Leave text as it is, and write any other data as JSON."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def one_line(text: str, width: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"
