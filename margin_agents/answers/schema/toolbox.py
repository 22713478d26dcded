"""The tools that a turn offers: which calls are valid, and what counts in them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self

from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.answers.schema.shape import Shape
from margin_agents.answers.schema.validation import Schema
from margin_agents.errors import InputError

Compare = Mapping[str, Sequence[str]]
"""By tool, these are the only arguments that count."""


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]
    """Those that were left out have their defaults."""


class InvalidCallError(ValueError):
    """The message says what is wrong with the call."""


class Toolbox(NamedTuple):
    schemas: Mapping[str, Any]
    """Each tool has the schema of its arguments, or `None`."""
    compare: Compare

    @classmethod
    def of(cls, tools: Sequence[Any], compare: Compare | None = None) -> Self:
        """Read OpenAI's `tools`. A provider's own tool has its name at the top, and no schema."""
        functions = [tool.get("function", tool) for tool in tools if isinstance(tool, Mapping)]
        named = [own for own in functions if isinstance(own, Mapping) and isinstance(own.get("name"), str)]
        toolbox = cls({own["name"]: own.get("parameters") for own in named}, check_compare(compare))
        toolbox._check_names()
        return toolbox

    def checked(self, name: object, arguments: object) -> Call:
        """Take arguments as an object or as its JSON text, or raise `InvalidCallError`."""
        if not isinstance(name, str) or name not in self.schemas:
            raise InvalidCallError(f"there is no tool {str(name)[:80]!r}, only {', '.join(self.schemas)}")
        try:
            value = json.loads(canonical(json.loads(arguments) if isinstance(arguments, str) else arguments))
        except (ValueError, TypeError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise InvalidCallError(f"the arguments of {name} are not a JSON object")
        if schema := self._schema(name):
            with suppress(InputError):  # The schema refers to itself without end.
                if fault := schema.fault(value):
                    raise InvalidCallError(f"the arguments of {name} don't fit its schema: {fault}")
                value = schema.comparable(schema.with_defaults(value))
        return Call(name, value)

    def shape(self, name: str) -> Shape:
        return schema.shape if (schema := self._schema(name)) else Shape()

    def _schema(self, name: str) -> Schema | None:
        return _compiled(json.dumps(self.schemas[name], default=str))

    def _check_names(self) -> None:
        for name, paths in self.compare.items():
            if name not in self.schemas:
                raise InputError(
                    f"compare= names the tool {name!r}. The tools are: {', '.join(self.schemas)}."
                )
            for path in paths:
                if why := self.shape(name).dead_end(path):
                    raise InputError(f"compare= names {path!r} of the tool {name!r}, but {why}.")


def check_compare(compare: Compare | None) -> Compare:
    def is_list(paths: object) -> bool:
        return isinstance(paths, list | tuple) and all(isinstance(path, str) for path in paths)

    if not (compare is None or (isinstance(compare, Mapping) and all(map(is_list, compare.values())))):
        raise InputError('For tools, compare= lists arguments by tool, as in {"refund": ["amount"]}.')
    return compare or {}


@lru_cache(maxsize=512)
def _compiled(schema: str) -> Schema | None:
    """Providers take many a schema that isn't quite one. Its tool must still work, so it goes unchecked."""
    try:
        return Schema(json.loads(schema))
    except InputError:
        return None
