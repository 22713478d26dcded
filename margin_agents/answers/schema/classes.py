"""A caller's class as a JSON Schema, and its instances as the JSON that a model would have to write."""

import dataclasses
import json
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Context, Decimal
from functools import cache, lru_cache
from typing import Any
from uuid import UUID

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core import to_jsonable_python

TYPE = "x-type"
"""This keyword names a type whose values have several spellings, for a process that lacks the class."""
SET = "set"
_SCALARS = {kind.__name__.lower(): kind for kind in (Decimal, datetime, time, timedelta, UUID)}


class WithTypes(GenerateJsonSchema):
    """Adds what equality depends on and a JSON Schema leaves out: some types, and defaults from factories."""

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        node, name = super().generate_inner(schema), schema.get("type", "").removeprefix("frozen")
        if name == SET or name in _SCALARS:
            defined = self.resolve_ref_schema(node)
            for branch in defined.get("anyOf", [defined]):
                branch[TYPE] = name
        return node

    def get_default_value(self, schema: Any) -> Any:
        factory = schema.get("default_factory")
        return _steady_default(factory) if factory else super().get_default_value(schema)


@lru_cache(maxsize=256)
def _steady_default(factory: Callable[[], Any]) -> Any:
    """A new id, or the time of day, is no part of an answer."""
    with suppress(TypeError, ValueError):  # The factory takes the other fields, or makes no JSON.
        first = written(factory())
        if isinstance(first, list | dict) and first == written(factory()):
            return first
    return NoDefault


def written(value: Any, *, defaults: bool = True) -> Any:
    """Write data as validation reads it. A class's serializers may rename, hide, mask and add fields."""
    if type(value) in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, RootModel):
        return written(value.root, defaults=defaults)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return written(value.get_secret_value(), defaults=defaults)
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        value = _fields_of(value, defaults)
    if isinstance(value, Mapping):
        keys = to_jsonable_python(dict.fromkeys(value))
        return {key: written(item, defaults=defaults) for key, item in zip(keys, value.values(), strict=True)}
    if isinstance(value, list | tuple | deque | set | frozenset):
        items = [written(item, defaults=defaults) for item in value]
        return sorted(items, key=json.dumps) if isinstance(value, set | frozenset) else items
    return to_jsonable_python(value)


def _fields_of(instance: Any, defaults: bool) -> dict[str, Any]:
    fields = getattr(type(instance), "__pydantic_fields__", None)
    if fields is None:
        return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    given = getattr(instance, "model_fields_set", fields)
    by_alias = getattr(instance, "model_config", {}).get("validate_by_alias", True)
    return {
        _alias(field, name) if by_alias else name: getattr(instance, name)
        for name, field in fields.items()
        if name in given or (defaults and _has_steady_default(field))
    } | (getattr(instance, "model_extra", None) or {})


def _has_steady_default(field: FieldInfo) -> bool:
    if field.default_factory:
        return _steady_default(field.default_factory) is not NoDefault
    return not field.is_required()


def _alias(field: FieldInfo, name: str) -> str:
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def plainest(value: Any, type_name: str | None) -> Any:
    """Spell a scalar so that equal values of its type are spelt alike."""
    if type_name not in _SCALARS:
        return value
    with suppress(ValueError, ArithmeticError):
        typed = _adapter(type_name).validate_python(value)
        if isinstance(typed, Decimal):
            typed = typed.normalize(Context(prec=len(str(typed)))) or Decimal(0)
        if isinstance(typed, datetime) and typed.tzinfo:
            typed = typed.astimezone(UTC)
        return to_jsonable_python(typed)
    return value


@cache
def _adapter(type_name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_SCALARS[type_name])
