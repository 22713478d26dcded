"""A trace's plain cells: texts, outcomes and numbers, as people and spreadsheets spell them."""

import json
import math
import re
import sys
from functools import lru_cache

from margin_agents._util.tables import OUTCOME_WORDS, Row, unquoted

UNKNOWN = "unknown"

_OUTCOMES = {word: float(right) for word, right in OUTCOME_WORDS.items()} | {UNKNOWN: None}
_NO_NUMBER = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_NUMBER = re.compile(r"\$?\s*\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?)\s*(%?)")
_NULLS = ("null", "NULL", "\\N")


def read_text(row: Row, column: str) -> str:
    value = row.values.get(column, "")
    if isinstance(value, str) and not row.delimiter:
        return sys.intern(value)
    if isinstance(value, float):  # pandas writes whole numbers so if their column has gaps.
        value = "" if math.isnan(value) else int(value) if value.is_integer() else value
    if not isinstance(value, str):
        value = json.dumps(value, sort_keys=True, default=str)
    elif row.delimiter:
        is_null = column in ("answer", "prediction") and is_null_word(value)
        value = (value[1:] if value[0] == "'" else "") if is_null else unquoted(value)
    return sys.intern(value.strip())


def is_null_word(cell: str | None) -> bool:
    return cell is not None and cell.lstrip("'") in _NULLS


def read_outcome(row: Row) -> float | None:
    value = row.values.get("correct")
    if isinstance(value, bool):
        return 1.0 if value else 0.0
    if (word := str(value).strip().lower()) in _OUTCOMES:
        return _OUTCOMES[word]
    wanted = f"true or false, yes or no, a grade from 0 to 1, or {UNKNOWN}"
    grade, signed = read_number(row, "correct", wanted)
    if grade is None:
        raise row.error(f"nothing says whether the answer was correct. Write {wanted}.")
    if grade > (100 if signed else 1):
        raise row.error(f"correct is {value!r}. Write {wanted}.")
    return grade / 100 if signed else grade


def read_chance(row: Row, column: str) -> float | None:
    if column not in row.values:
        return None
    chance, _ = read_number(row, column, "a number from 0 to 1")
    if chance is not None and chance > 1:
        raise row.error(f"{column} is {chance:g}. Write a number from 0 to 1.")
    return chance


def read_seconds(row: Row) -> float | None:
    """Only a race needs it, and says so if it is missing."""
    parsed = _parsed(str(row.values["seconds"])) if "seconds" in row.values else None
    return parsed and parsed[0]


def read_cost(row: Row) -> float | None:
    if "cost" not in row.values:
        return None
    if re.fullmatch(r"\$?[1-9]\d{0,2},\d{3}", cost := str(row.values["cost"])) and row.delimiter != ";":
        raise row.error(f"the comma in the cost {cost!r} could mark thousands or decimals. Use a point.")
    return read_number(row, "cost", "a number of dollars, such as 0.002")[0]


def read_number(row: Row, column: str, wanted: str) -> tuple[float | None, bool]:
    """Give a cell's number, which is never negative, and whether it has a % sign."""
    value = row.values.get(column, "")
    if (parsed := _parsed(str(value))) is None:
        raise row.error(f"{column} is {repr(value)[:60]}. Write {wanted}.")
    return parsed


@lru_cache(maxsize=1024)
def _parsed(cell: str) -> tuple[float | None, bool] | None:
    cell = cell.strip().lower()
    if cell in _NO_NUMBER:
        return None, False
    found = _NUMBER.fullmatch(cell) if len(cell) < 100 else None
    if found and math.isfinite(number := float(found[1].replace(",", "."))):
        return number, bool(found[2])
    return None
