"""A spreadsheet saves in its own spelling whatever it takes for a number, a date or a truth value."""

import re
from decimal import Decimal
from typing import NamedTuple

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,3})?) ?(%?)", re.ASCII)
_MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
           "november", "december")  # fmt: skip
_TIME = re.compile(r"[ T]?(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)?\Z", re.ASCII | re.IGNORECASE)
_DATE_PART = re.compile(r"\d+|[a-z]+", re.ASCII)
_DIGITS_SHOWN = 9
"""A spreadsheet may round a fraction that has more digits."""
_DIGITS_KEPT = 15
"""It turns the further digits of a whole number into zeros."""
_LONGEST = 40


def is_respelling(written: str, cell: str) -> bool:
    """Say whether a spreadsheet could have saved `written` as `cell`, with nobody touching it."""
    if written == cell:
        return True
    if max(len(written), len(cell)) > _LONGEST:
        return False
    if written.lower() in ("true", "false"):
        return cell.lower() == written.lower()
    if _NUMBER.fullmatch(written) and _NUMBER.fullmatch(cell):
        return _is_same_number(written, cell)
    first, second = _moment(written), _moment(cell)
    return first is not None and second is not None and _is_same_moment(first, second)


def _is_same_number(written: str, cell: str) -> bool:
    if re.match(r"0\d|.*[.,]\d*0\Z", cell) and "E" not in cell:  # Only a person pads with zeros.
        return False
    exact, shown = _number(written), _number(cell)
    digits = len(shown.normalize().as_tuple().digits)
    if "E" not in cell and exact == exact.to_integral_value():
        digits = max(digits, _DIGITS_KEPT)
    elif "E" not in cell and digits < _DIGITS_SHOWN:
        return exact == shown
    return abs(exact - shown) < Decimal(1).scaleb(shown.adjusted() - digits + 1)


def as_number(cell: str) -> float | None:
    """Read a number with either decimal mark, or a percentage."""
    return float(_number(cell)) if _NUMBER.fullmatch(cell) else None


def _number(text: str) -> Decimal:
    digits, percent = _NUMBER.findall(text)[0]
    return Decimal(digits.replace(",", ".")).scaleb(-2 if percent else 0)


class _Moment(NamedTuple):
    parts: list[int]
    """These are the numbers of the date in their order, with two digits for the year."""
    month: int | None
    """It is unknown where the order depends on the country."""
    year: str | None
    """It is spelt as in the text, and is set only if that surely names a year."""
    minutes: int
    seconds: int | None


def _moment(text: str) -> _Moment | None:
    minutes, seconds = 0, None
    if time := _TIME.search(text):
        hours = int(time[1]) % 12 + 12 * (time[4].lower() == "pm") if time[4] else int(time[1])
        minutes, seconds = 60 * hours + int(time[2]), int(time[3]) if time[3] else None
        text = text[: time.start()]
    words = _DATE_PART.findall(text.lower())
    if _DATE_PART.sub("", text.lower()).strip(" ,./-") or len(words) not in ((0, 2, 3) if time else (2, 3)):
        return None
    parts, month = [], None
    for word in words:
        if word.isdigit() and len(word) in (1, 2, 4):
            parts.append(int(word) % 100)
            continue
        month = next((n for n, name in enumerate(_MONTHS, 1) if word[2:] and name.startswith(word)), None)
        if month is None:
            return None
        parts.append(month)
    if month is None and words and len(words[0]) == 4:
        month = parts[1]
    year = next((word for word in words if word.isdigit() and len(word) == 4), None)
    if year is None and [len(word) for word in words] == [2, 2, 2]:
        year = words[2]
    return _Moment(parts, month, year, minutes, seconds)


def _is_same_moment(written: _Moment, cell: _Moment) -> bool:
    if written.minutes != cell.minutes or cell.seconds not in (None, written.seconds or 0):
        return False
    if written.year and cell.year and len(written.year) == len(cell.year) and written.year != cell.year:
        return False
    if written.month is None and cell.month is None:  # One spreadsheet reads and writes in one order.
        is_time = not written.parts and not cell.parts
        return is_time or bool(
            written.parts and cell.year and written.parts == cell.parts[: len(written.parts)]
        )
    if written.month and cell.month and written.month != cell.month:
        return False
    # What had two parts may have been given the year, or the first of the month.
    rest = list(cell.parts)
    for part in written.parts:
        if part not in rest:
            return False
        rest.remove(part)
    return not rest or len(written.parts) == 2
