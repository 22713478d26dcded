"""The model parameters that an agent or a single request may set."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from margin_agents.errors import InputError, unknown_option
from margin_agents.records import explain

Count = Annotated[int, Field(ge=1, strict=True)]
Penalty = Annotated[float, Field(ge=-2, le=2)]

TOOL_PARAMS = ("tools", "tool_choice", "parallel_tool_calls")


class Params(TypedDict, total=False):
    """A closed list, so that no request can name an address or a key."""

    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    top_p: Annotated[float, Field(ge=0, le=1)]
    top_k: Count
    max_tokens: Count
    max_completion_tokens: Count
    stop: str | list[str]
    seed: int
    presence_penalty: Penalty
    frequency_penalty: Penalty
    logit_bias: dict[int | str, float]
    reasoning_effort: str
    verbosity: str
    service_tier: str
    user: str
    response_format: dict[str, Any]
    tools: list[dict[str, Any]]
    tool_choice: str | dict[str, Any]
    parallel_tool_calls: bool


PARAMS = frozenset(Params.__annotations__)
_adapter = TypeAdapter(Params)


def check_params(params: Mapping[str, Any], other_names: Iterable[str] = ()) -> dict[str, Any]:
    """Validate parameters and bring them into one form. `None` stands for not given."""
    if not params:
        return {}
    for name in params:
        if name not in PARAMS:
            raise InputError(unknown_option(name, sorted({*PARAMS, *other_names})))
    try:
        checked = dict(_adapter.validate_python({k: v for k, v in params.items() if v is not None}))
    except ValidationError as error:
        problem = explain(error)
    else:
        return _one_form(checked)
    raise InputError(f"Bad model parameter ({problem}).")


def _one_form(params: dict[str, Any]) -> dict[str, Any]:
    if "max_completion_tokens" in params:
        params["max_tokens"] = params.pop("max_completion_tokens")
    if stop := params.pop("stop", None):
        params["stop"] = [stop] if isinstance(stop, str) else stop
    if not params.get("tools"):  # providers refuse these without a tool
        for name in TOOL_PARAMS:
            params.pop(name, None)
    return params
