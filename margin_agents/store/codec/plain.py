"""What all rows share: JSON text, and the error for a row that can't be read."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from margin_agents.errors import StoreError


class Unreadable(StoreError):
    """A row is damaged, unless a newer release wrote it."""


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value, fallback=str)


dumps = json.JSONEncoder(separators=(",", ":"), default=_plain).encode


@contextmanager
def loaded(text: str, what: str, mend: str = "Restore the store from a backup") -> Iterator[Any]:
    try:
        yield json.loads(text)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise Unreadable(
            f"The store is damaged: {what} can't be read. It was left as it is. {mend}."
        ) from None


def fields_of(value: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def known_in(data: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: data[name] for name in names if name in data}


def listed(value: object, names: Sequence[str]) -> list[Any]:
    return [getattr(value, name) for name in names]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
