"""A record's plain value as the text of an input, and that text as a value again."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from margin_agents.answers.comparison.fields.allowed import choices_in, takes_null, type_of, types_in
from margin_agents.answers.comparison.fields.corrections import in_words
from margin_agents.answers.comparison.fields.values import is_hollow
from margin_agents.answers.schema.shape import Shape

_PLAIN = ("string", "number", "boolean")
_WANTED = {"boolean": "true or false", "number": "a number such as 1250 or 1250.5"}


def carried(text: str) -> str:
    """Change only what no HTML form can carry."""
    return re.sub(r"[\x00\ud800-\udfff]", "\ufffd", re.sub(r"\r\n?", "\n", text))


def text_of(value: Any) -> str:
    """Give the text that a browser sends back if nobody touches it."""
    return carried(value if isinstance(value, str) else "" if is_hollow(value) else in_words(value))


def likely_types(shape: Shape, seen: Iterable[Any]) -> list[str]:
    """List a place's JSON types, best first. Where nothing tells, it is text, which loses no digit."""
    allowed = sorted(set(types_in(shape)) - {"null"}, key=lambda name: (name != "string", name))
    used = [name for name in map(type_of, seen) if name and (name in allowed or not allowed)]
    return list(dict.fromkeys([*used, *allowed])) or ["string"]


def choices_of(shape: Shape, types: list[str]) -> list[Any]:
    return choices_in(shape) or ([True, False] if types == ["boolean"] else [])


def blank(shape: Shape) -> Any:
    """Give the empty value that the schema takes."""
    types = [] if takes_null(shape) else types_in(shape)
    return "" if "string" in types else [] if "array" in types else None


def value_of(text: str, shape: Shape, types: list[str]) -> Any:
    """If the text doesn't fit, raise a `ValueError` that says what is wanted."""
    if not text.strip():
        return blank(shape)
    for choice in choices_in(shape):
        if text_of(choice) == text:
            return choice
    plain = [name for name in types if name in _PLAIN] or ["string"]
    for name in plain:
        if name == "string":
            return text
        if type_of(value := _literal(text)) == name:
            return value
    raise ValueError(" or ".join(_WANTED[name] for name in plain))


def _literal(text: str) -> Any:
    try:
        value = json.loads(text.lower())
    except (ValueError, RecursionError):
        return None
    return None if isinstance(value, float) and not math.isfinite(value) else value
