"""From a model's reply to its answer and confidence, and whether two answers agree."""

from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.answers.comparison.calls import Calls
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.choice import Choice
from margin_agents.answers.kinds.labels import Labels
from margin_agents.answers.kinds.number import Number
from margin_agents.answers.kinds.structured import Json
from margin_agents.answers.kinds.symbolic import Math
from margin_agents.answers.kinds.text import Open, Text
from margin_agents.answers.parsing.reply import read_reply
from margin_agents.errors import InputError

__all__ = [
    "KINDS",
    "KIND_OPTIONS",
    "Kind",
    "built_in_class",
    "is_built_in",
    "make_kind",
    "read_reply",
]

_MAKERS: dict[str, type[Kind]] = {
    maker.name: maker for maker in (Text, Number, Choice, Labels, Math, Json, Open)
}
_KINDS_WITH = {
    "multiple": ["labels"],
    "choices": ["choice", "labels"],
    "ordered": ["choice"],
    **{option: ["json"] for option in ("schema", "compare", "per_field")},
}
"""Without a named kind, the first option that is given picks the first of its kinds."""
KINDS, KIND_OPTIONS = tuple(_MAKERS), tuple(_KINDS_WITH)


def is_built_in(kind: Kind) -> bool:
    """Say whether any process can make it from its name and options. A user's kind may have our names."""
    return kind.name in KINDS and type(kind).__module__.startswith("margin_agents.")


def built_in_class(name: str) -> type[Kind] | None:
    """Look up what one of our kinds is like without making it, which may be slow or need an extra."""
    return _MAKERS.get(name)


def make_kind(
    kind: str | Kind = "text",
    *,
    choices: Sequence[object] | Mapping[str, str] | None = None,
    ordered: bool | None = None,
    multiple: bool | None = None,
    schema: dict[str, Any] | type | None = None,
    compare: Sequence[str] | None = None,
    per_field: bool | None = None,
    tools: Mapping[str, Any] | None = None,
) -> Kind:
    """Build a kind from its name. Left at "text", it follows from the options."""
    if tools is not None:  # Only a stored turn of tool calls has this option.
        return Calls(**tools)
    given: dict[str, Any] = {
        "multiple": multiple or None,
        "choices": choices,
        "schema": schema,
        "compare": compare,
        "ordered": ordered or None,
        "per_field": per_field or None,
    }
    options = {option: value for option, value in given.items() if value is not None}
    if isinstance(kind, Kind):
        if not getattr(kind, "name", None):
            raise InputError(f'{type(kind).__name__} has no name. Give the class one: name = "my-kind"')
        if options:
            raise InputError(f"{', '.join(options)}= can't be added to a Kind object. Pass the kind by name.")
        return kind
    if not isinstance(kind, str) or kind not in _MAKERS:
        raise InputError(f"Unknown kind {kind!r}. Use {', '.join(KINDS)}, code, or an instance of Kind.")
    if kind == "text" and options:
        kind = _KINDS_WITH[next(iter(options))][0]
    for option in options:
        if kind not in _KINDS_WITH[option]:
            raise InputError(
                f"{option}= goes with the kind {_KINDS_WITH[option][0]!r}, not {kind!r}. Drop one."
            )
    return _MAKERS[kind](**options)
