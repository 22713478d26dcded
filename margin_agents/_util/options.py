"""Options that are declared once, as fields of a TypedDict, and from there checked, listed and offered."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from margin_agents.errors import InputError, unknown_option

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    """Goes beside a field's type, in `Annotated`."""

    default: Any = None
    check: Callable[[Any], object] | None = None
    """Raises `InputError` for a bad value. It isn't asked about `None`."""
    help: str = ""
    """With it, the commands offer the option as a flag."""
    hint: Any = None
    """The field's type, which `declared` fills in."""

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.hint) if get_origin(self.hint) is Literal else ()

    @property
    def plain_type(self) -> type | None:
        """What it is in a file or a flag. `None` if only Python can give it."""
        kinds = (str,) if self.choices else (self.hint, *get_args(self.hint))
        return next((kind for kind in kinds if kind in (str, bool, int, float)), None)


@cache
def declared(options: type) -> dict[str, Option]:
    fields = {name: get_args(hint) for name, hint in get_type_hints(options, include_extras=True).items()}
    return {name: replace(option, hint=hint) for name, (hint, option) in fields.items()}


def completed(options: type[T], given: Mapping[str, Any]) -> T:
    """The given values, checked, and the defaults of the others."""
    known = declared(cast(type, options))
    refuse_unknown(given, known)
    for name, value in given.items():
        option = known[name]
        if option.choices and value not in option.choices:
            raise InputError(f"{name} must be {' or '.join(map(repr, option.choices))}, not {value!r}.")
        if option.check and value is not None:
            option.check(value)
    return cast(T, {name: given.get(name, option.default) for name, option in known.items()})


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
