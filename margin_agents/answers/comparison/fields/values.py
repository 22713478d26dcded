"""When two values of a field are the same answer."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

Path = tuple[str | int, ...]

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "MISSING"})()
"""This stands for the value of a key that a record lacks."""

ADDED, NO_OTHERS = "+", "*"
"""In a truth that names a list's items by index, these keys add items, and say that there are no more."""

_NUMERAL = re.compile(r"-?(?:0|[1-9]\d{0,14})\.\d{1,15}", re.ASCII)


def is_empty(value: Any) -> bool:
    """A missing field, null, "" and an empty list are one answer."""
    return value is MISSING or value is None or value == [] or (isinstance(value, str) and not value.strip())


def is_hollow(value: Any) -> bool:
    """Say whether it is empty, or an object with nothing but empty fields."""
    return all(map(is_hollow, value.values())) if isinstance(value, dict) else is_empty(value)


def is_by_place(truth: Any) -> bool:
    """Say whether this could be a truth about a list, which names the items by their index."""
    return isinstance(truth, dict) and all(
        key.isdecimal() or (key == ADDED and isinstance(said, list)) or (key == NO_OTHERS and said is None)
        for key, said in truth.items()
    )


def has_number(values: Iterable[Any]) -> bool:
    return any(type(value) in (int, float) for value in values)


def spelling(value: Any, *, numeric: bool = False) -> str:
    """Spell values that agree alike. "1.10" may be a version, so it is 1.1 only in a `numeric` field."""
    if isinstance(value, list):
        return repr([spelling(item, numeric=numeric) for item in value])
    if isinstance(value, dict):
        return repr(sorted((key, spelling(item)) for key, item in value.items() if not is_empty(item)))
    if numeric and isinstance(value, str) and _NUMERAL.fullmatch(value.strip()):
        value = float(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if is_empty(value) else " ".join(unicodedata.normalize("NFC", str(value)).casefold().split())


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list) and value:
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, step))
    else:
        yield path, value


def path_name(path: Path) -> str:
    """Write a path like `lines[0].quantity`. A key that looks like several steps is quoted: `a["1.5"]`."""
    return "".join(map(_step_name, path)).removeprefix(".") or "value"


def _step_name(step: str | int) -> str:
    if isinstance(step, str) and re.fullmatch(r"[^.\[\]]+", step):
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"
