"""References can make a schema of a few lines stand for billions, or check one value as many times."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.errors import InputError

MAX_REFERENCES = 20_000
"""This counts them as if each were written out, which libraries do for some providers."""
KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")

_ENDLESS = "schema= refers to itself without end. Mend its $ref."
_checked: ContextVar[dict[tuple[str, int], tuple[Any, list[Any] | None]]] = ContextVar("checked")


def check_references(schema: dict[str, Any], target: Callable[[str], Any]) -> None:
    """Refuse a schema that is too large once written out. A recursion counts once."""
    counts: dict[str, int] = {}

    def count(node: Any) -> int:
        if isinstance(node, list):
            return sum(map(count, node))
        if not isinstance(node, dict):
            return 0
        total = sum(count(inner) for key, inner in node.items() if key not in ("$defs", "definitions"))
        for reference in (node[key] for key in KEYWORDS if isinstance(node.get(key), str)):
            if reference not in counts:
                counts[reference] = 0
                counts[reference] = count(target(reference))
            total += 1 + counts[reference]
        return total

    if count(schema) > MAX_REFERENCES:
        raise InputError(
            f"schema= has more than {MAX_REFERENCES:,} references once they are written out. "
            "Give only the part that you need, with fewer levels of $ref."
        )


@cache
def remembering(checker: Any) -> Any:
    """Make a jsonschema validator class that follows a reference only once for each part of a value."""
    from jsonschema import ValidationError, validators

    def once(follow: Any) -> Any:
        def keyword(validator: Any, reference: str, value: Any, schema: Any) -> Iterator[Any]:
            checked, key = _checked.get(), (reference, id(value))
            if key not in checked:
                checked[key] = value, None
                errors = follow(validator, reference, value, schema)
                distinct = {(*error.path, id(error.schema), error.message): error for error in errors}
                checked[key] = value, list(distinct.values())  # Keeping the value keeps its id in use.
            if (found := checked[key][1]) is None:  # It is still being followed, for this very value.
                raise InputError(_ENDLESS)
            return map(_copied, found)

        return keyword

    def unique(validator: Any, is_wanted: bool, value: Any, schema: Any) -> Iterator[Any]:
        """jsonschema would compare every pair of objects."""
        with suppress(ValueError):  # What is no JSON is refused elsewhere.
            if is_wanted and isinstance(value, list) and len(set(map(canonical, value))) < len(value):
                yield ValidationError("it has the same item twice")

    own = {name: once(checker.VALIDATORS[name]) for name in KEYWORDS if name in checker.VALIDATORS}
    return validators.extend(checker, own | {"uniqueItems": unique})  # type: ignore[no-untyped-call]


def errors_in(validator: Any, value: Any) -> list[Any]:
    """List what a validator of a `remembering` class finds."""
    token = _checked.set({})
    try:
        return list(validator.iter_errors(value))
    except RecursionError:
        raise InputError(_ENDLESS) from None
    finally:
        _checked.reset(token)


def _copied(error: Any) -> Any:
    """jsonschema adds to an error's paths as it passes the error up."""
    own = type(error)(error.message)
    vars(own).update(vars(error))
    own.path = own.relative_path = deque(error.path)
    own.schema_path = own.relative_schema_path = deque(error.schema_path)
    return own
