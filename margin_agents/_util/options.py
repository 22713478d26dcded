"""Options are declared once, as a TypedDict with pydantic's `Field`s, and from there checked and offered.

A field's `description` makes it a flag of the commands, and its example goes into the error for a bad value.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError, ValidationInfo, with_config
from pydantic.fields import FieldInfo

from margin_agents._util.labels import check_label
from margin_agents.errors import InputError, unknown_option

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

strictly = with_config(ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True))
"""Under this decorator nothing is converted, so "false" is no bool, and True is no number."""

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _label(value: object, info: ValidationInfo) -> object:
    check_label(value, f"A {info.field_name}")
    return value


Label = Annotated[str, BeforeValidator(_label)]


@cache
def declared(options: type) -> dict[str, FieldInfo]:
    hints = get_type_hints(options, include_extras=True)
    return {name: FieldInfo.from_annotation(hint) for name, hint in hints.items()}


def completed(options: type[T], given: Mapping[str, Any]) -> T:
    """Check the given values, and add the defaults of the others."""
    fields = declared(cast(type, options))
    refuse_unknown(given, fields)
    try:
        return cast(T, _adapter(options).validate_python(dict(given)))
    except ValidationError as error:
        problem = problem_in(error, fields)
    raise InputError(problem)  # Out here, it isn't chained to pydantic's error, which holds the values.


def problem_in(error: ValidationError, fields: Mapping[str, FieldInfo]) -> str:
    """Say how to mend the first bad value. It is not quoted, because it may be a secret."""
    first = error.errors()[0]
    if first["type"] == "value_error":  # A check of our own has said it.
        return str(first["ctx"]["error"])
    name, message = str(first["loc"][0]), first["msg"]
    example = f", such as {examples[0]}" if (examples := fields[name].examples) else ""
    subject = f"Each item of {name}" if isinstance(first["loc"][-1], int) else name
    demand = message.partition(" should ")[2].replace("valid integer", "whole number").replace(" valid ", " ")
    return f"{subject} must {demand}{example}." if demand else f"{name}: {message}."


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def plain_type(field: FieldInfo) -> type:
    """Return the type that the option has as a flag."""
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in (bool, int, float) if kind in kinds), str)


def listing(options: type) -> Callable[[Function], Function]:
    """Show the options that a function takes as `**options` in its signature, for `help` and `inspect`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        for name, option in declared(options).items():
            named.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default))
        vars(function)["__signature__"] = signature.replace(parameters=named)
        return function

    return decorate


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Python's own error for a misspelt keyword is a TypeError that suggests nothing."""
    for name in given:
        if name not in known:
            raise InputError(unknown_option(name, list(known)))
