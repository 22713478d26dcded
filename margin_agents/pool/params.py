"""The model parameters that an agent or a single request may set."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from margin_agents._util.options import completed, declared, refuse_unknown
from margin_agents.errors import InputError

Count = Annotated[int, Field(ge=1, strict=True)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

TOOL_PARAMS = ("tools", "tool_choice", "parallel_tool_calls")
SAMPLING = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
LOCAL_SAMPLING = (
    "min_p",
    "typical_p",
    "repeat_penalty",
    "repeat_last_n",
    "mirostat_tau",
    "mirostat_eta",
    "mirostat",
)
"""Servers of open models know these. A hosted model that refuses one is asked again without it."""


class Params(TypedDict, total=False):
    """The list is closed, so that no request can name an address or a key."""

    temperature: Amount
    top_p: Share
    top_k: Count
    min_p: Share
    typical_p: Share
    repeat_penalty: Amount
    repetition_penalty: Amount
    repeat_last_n: Annotated[int, Field(ge=-1, strict=True)]
    mirostat: Literal[0, 1, 2]
    mirostat_tau: Amount
    mirostat_eta: Amount
    max_tokens: Count
    max_completion_tokens: Count
    stop: str | list[str]
    seed: int
    presence_penalty: Penalty
    frequency_penalty: Penalty
    logit_bias: dict[int | str, float]
    reasoning_effort: str
    reasoning: bool | dict[str, Any]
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
    given = {name: value for name, value in params.items() if value is not None}
    checked: dict[str, Any] = {**completed(Params, given)}
    if "max_completion_tokens" in checked:
        checked["max_tokens"] = checked.pop("max_completion_tokens")
    if "repetition_penalty" in checked:
        checked["repeat_penalty"] = checked.pop("repetition_penalty")
    if effort := _effort_in(checked.pop("reasoning", {})):
        checked.setdefault("reasoning_effort", effort)
    if stop := checked.pop("stop", None):
        checked["stop"] = [stop] if isinstance(stop, str) else stop
    if not checked.get("tools"):  # Providers refuse these without a tool.
        for name in TOOL_PARAMS:
            checked.pop(name, None)
    return checked


def _effort_in(reasoning: bool | Mapping[str, Any]) -> str | None:
    """Read OpenAI's or OpenRouter's `reasoning`. The rest of it is about reasoning that we never return."""
    given = {"enabled": reasoning} if isinstance(reasoning, bool) else reasoning
    if not isinstance(effort := given.get("effort"), str | None):
        raise InputError('reasoning takes an effort in words, as in {"effort": "low"}.')
    if given.get("enabled") is False:
        return "none"
    return effort or ("medium" if given.get("enabled") or given.get("max_tokens") else None)
