"""What a run's config says to the pool."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableConfig, ensure_config

from margin_agents.errors import InputError, unknown_option
from margin_agents.langchain.steps import is_claimed

Method = TypeVar("Method", bound=Callable[..., Any])

ENTRIES = ("margin_key", "margin_kind", "margin_scope", "margin_deadline")
"""They have a prefix, since a config reaches every step, which may have its own `key` or `scope`."""


def configured(config: RunnableConfig | None) -> dict[str, Any]:
    """Give our entries in the config, or else in that of the surrounding run."""
    entries = ensure_config(config)["configurable"]
    for name in entries.keys() - ENTRIES:
        if get_close_matches(str(name), ENTRIES, cutoff=0.85):  # A name such as margin_left is not ours.
            raise InputError(unknown_option(name, ENTRIES))
    ours = {name: entries[name] for name in ENTRIES if entries.get(name) is not None}
    if is_claimed(entries):  # An inner call, such as a summariser's, isn't graded by the run's outcome.
        del ours["margin_key"]
    return ours


def passing_on_config(method: Method) -> Method:
    """LangChain hands the config to no method that a model implements, so each way in passes our part on."""

    @wraps(method)
    def passing(self: object, input: object, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return method(self, input, config, **configured(config) | kwargs)

    return cast(Method, passing)


def take_entries(arguments: dict[str, Any]) -> dict[str, Any]:
    """Move our entries out of a call's arguments, under the names that the router knows."""
    ours = [name for name in (*ENTRIES, "margin_per_field", "margin_compare") if name in arguments]
    return {name.removeprefix("margin_"): arguments.pop(name) for name in ours}
