"""The model parameters that an agent or a single request may set."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from margin_agents._util.options import completed, declared, refuse_unknown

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


def check_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Validate parameters and bring them into one form. `None` stands for not given."""
    refuse_unknown(params, declared(Params))
    checked: dict[str, Any] = {**completed(Params, {k: v for k, v in params.items() if v is not None})}
    if "max_completion_tokens" in checked:
        checked["max_tokens"] = checked.pop("max_completion_tokens")
    if stop := checked.pop("stop", None):
        checked["stop"] = [stop] if isinstance(stop, str) else stop
    if not checked.get("tools"):  # providers refuse these without a tool
        for name in TOOL_PARAMS:
            checked.pop(name, None)
    return checked
