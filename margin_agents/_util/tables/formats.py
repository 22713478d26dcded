"""What a workbook's cell shows under its number format (ECMA-376, part 1, 18.8.31)."""

import calendar
import datetime
import operator
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|e[-+]|y+|m+|d+|h+|s+|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+\.?\d*)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq,
                "<>": operator.ne}  # fmt: skip
_PLACEHOLDERS = ("0", "#", "?")
_LONGEST_FORMAT = 255
_AS_STORED = re.compile(r"(?i)general$|@$|mm-dd-yy$|m/d/yy h:mm$|yyyy\\?-mm\\?-dd|\[\$-(?:F[48]00|x-sys)")
"""These dates are in ISO's form already, or in the form of whichever country the file is opened in."""
_NAMES_IN_ANOTHER_LANGUAGE = re.compile(r"(?i)\[\$-(?!\w*09\]|en\b)[^\]]*\].*(?:mmm|ddd)")


def formatted(value: Any, number_format: str) -> tuple[Any, str | None]:
    """Give the value that a cell means, and what it shows if that is spelt otherwise.

    A format that only dresses a value leaves it as it is. But 40% is stored as 0.4, and the code 007 as 7.
    """
    shown = None
    if len(number_format) <= _LONGEST_FORMAT and not _AS_STORED.match(number_format):
        if type(value) in (int, float) and abs(value) < 1e15:
            value, shown = _number(value, number_format)
        elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            shown = _moment(value, number_format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return value, shown if shown and shown != str(value) else None


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [section for section in sections if "@" not in section] or sections


def _literal(token: str) -> str:
    """Colours and padding show no text, and of the other brackets only a currency does."""
    if len(token) == 1:
        return token
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return {'"': token[1:-1], "\\": token[1:], "[": "", "_": "", "*": ""}.get(token[0], token)


def _section_for(value: float, sections: list[list[str]]) -> tuple[list[str], str]:
    """Choose the section, and the sign before it. One for negative numbers has its own."""
    sign = "-" if value < 0 else ""
    conditions = [next(filter(None, map(_CONDITION.fullmatch, section)), None) for section in sections]
    if any(conditions):
        for section, condition in zip(sections, conditions, strict=True):
            if not condition or _COMPARISONS[condition[1]](value, float(condition[2])):
                return section, "" if {"-", "\\-", "(", "\\("} & set(section[:3]) else sign
        return ["General"], sign
    if value < 0 and len(sections) > 1:
        return sections[1], ""
    return sections[2 if value == 0 and len(sections) > 2 else 0], sign


def _number(value: float, number_format: str) -> tuple[Any, str | None]:
    tokens, sign = _section_for(value, _sections(number_format))
    size = Decimal(f"{abs(value):.15g}")
    places = [place for place, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if any(token.lower() in ("e+", "e-") for token in tokens):
        return value, None
    if not places:
        parts = (f"{size:f}" if token.lower() == "general" else _literal(token) for token in tokens)
        shown = "".join(parts).strip()
        if any(map(str.isdigit, shown)):
            return value, sign + shown
        return shown if any(map(str.isalpha, shown)) else value, None  # The format may be "yes";;"no".
    first, end = places[0] - (tokens[: places[0]][-1:] == ["."]), places[-1] + 1
    if is_fraction := "/" in tokens[first:] and "0" not in tokens[first : tokens.index("/")]:
        end = max(place for place, token in enumerate(tokens, 1) if token in "#?0123456789")
    while tokens[end : end + 1] == [","]:  # Each of these stands for a thousand.
        size, tokens = size / 1000, tokens[:end] + tokens[end + 1 :]
    before, body, after = "".join(map(_literal, tokens[:first])), tokens[first:end], tokens[end:]
    size *= 100 if "%" in tokens else 1
    digits = _fraction(size, body) if is_fraction else _digits(size, body)
    shown = f"{sign}{before}{digits}{''.join(map(_literal, after))}".strip()
    if "%" in tokens:
        return f"{100 * value:.12g}%", shown
    is_padded = body.count("0") > 1 and not {".", ","} & set(body)
    is_parted = not is_fraction and not digits.replace(",", "").replace(".", "", 1).replace(" ", "").isdigit()
    if digits and value == int(value) and (is_padded or is_parted):
        return shown, None
    return value, shown if digits else None


def _digits(size: Decimal, body: Sequence[str]) -> str:
    point = body.index(".") if "." in body else len(body)
    decimals = [token for token in body[point:] if token in _PLACEHOLDERS][:12]
    rounded = size.scaleb(len(decimals)).to_integral_value(ROUND_HALF_UP).scaleb(-len(decimals))
    whole, _, fraction = f"{rounded:.{len(decimals)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    left = list(whole.lstrip("0").zfill(body[:point].count("0")))
    if "," in body[:point]:
        text = f"{int(whole):,}" if left else ""
    else:
        text = ""
        for token in reversed(body[:point]):
            if token not in _PLACEHOLDERS:
                text = _literal(token) + text
            elif left:
                text = left.pop() + text
        text = ("".join(left) + text).strip()
    return f"{text}.{fraction}" if fraction else text


def _fraction(size: Decimal, body: Sequence[str]) -> str:
    above, _, below = "".join(map(_literal, body)).partition("/")
    if below.isdigit() and int(below):
        numerator, denominator = round(size * int(below)), int(below)
    else:
        nearest = Fraction(size).limit_denominator(10 ** max(len(below), 1) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    whole, rest = divmod(numerator, denominator) if " " in above else (0, numerator)
    return f"{whole or ''} {rest}/{denominator}".strip() if rest else str(whole)


def _moment(value: datetime.date | datetime.time | datetime.timedelta, number_format: str) -> str | None:
    tokens = _sections(number_format)[0]
    if _NAMES_IN_ANOTHER_LANGUAGE.search(number_format) or "0" in tokens:
        return None
    if isinstance(value, datetime.timedelta):
        seconds = round(value.total_seconds())
    elif isinstance(value, datetime.datetime | datetime.time):
        seconds = 3600 * value.hour + 60 * value.minute + value.second
    else:
        seconds = 0
    names = [token.lower() for token in tokens]
    hours = seconds // 3600 % 24
    numbers = {"h": (hours - 1) % 12 + 1 if "am/pm" in names else hours, "s": seconds % 60}
    numbers |= {"[h": seconds // 3600, "[m": seconds // 60, "[s": seconds}
    texts = {"am/pm": "AM" if hours < 12 else "PM"}
    if isinstance(value, datetime.date):
        numbers |= {"m": value.month, "d": value.day}
        month, day = calendar.month_name[value.month], calendar.day_name[value.weekday()]
        texts |= {"mmm": month[:3], "mmmm": month, "ddd": day[:3], "dddd": day}
        texts |= {"yy": f"{value:%y}", "yyyy": f"{value:%Y}"}
    fields = [name.strip("[")[0] if re.fullmatch(r"\[?([ymdhs])\1*\]?", name) else "" for name in names]
    parts = []
    for place, (token, name, field) in enumerate(zip(tokens, names, fields, strict=True)):
        if name in texts or not field:
            parts.append(texts.get(name) or _literal(token))
            continue
        # An m is minutes after hours or before seconds, and otherwise a month.
        is_beside_time = "".join(fields[:place]).endswith("h") or "".join(fields[place + 1 :]).startswith("s")
        is_minutes = name[0] == "m" and is_beside_time
        number = seconds // 60 % 60 if is_minutes else numbers.get(name[: 1 + name.count("[")])
        if number is None or seconds < 0:
            return None
        parts.append(str(number).zfill(min(name.count(field), 2)))
    return "".join(parts).strip()
