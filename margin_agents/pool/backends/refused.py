"""A provider refuses a request for one of its parameters: what to send in its place, this once."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from margin_agents.pool.params import LOCAL_SAMPLING
from margin_agents.pool.task import Task
from margin_agents.pool.tools import allowed_tools

# In the order in which they go, each with the words that providers use for it.
_DISPENSABLE = {
    "top_logprobs": "top_?log_?probs",
    "logprobs": "log_?probs",
    "tool_choice": "tool_?choice|forces tool use",
    **{name: name for name in LOCAL_SAMPLING},
    "repeat_penalty": "(?:repeat|repetition)_penalty",
    "top_k": "top_?k",
    "top_p": "top_?p",
    "temperature": "temperature",
    "seed": "seed",
    "presence_penalty": "penalt",
    "frequency_penalty": "penalt",
    "logit_bias": "logit_?bias",
    "stop": r"\bstop",
    "reasoning_effort": "reasoning|think",
    "verbosity": "verbosity",
    "service_tier": "service_?tier",
    "parallel_tool_calls": "parallel_?tool",
    "user": r"""['"`]user['"`]""",
}


def asked_otherwise(task: Task, status: int | None, complaint: str) -> Task | None:
    """Leave out what the complaint names. OpenAI answers 403 to some parameters, and 400 to the others."""
    if status not in (400, 403, 422):
        return None
    if (fewer := _without_refused(task.params, complaint)) is not None:
        return replace(task, params=fewer)
    if task.on_text and re.search(r"(?i)\bstream", complaint):
        return replace(task, on_text=None)
    return None


def _without_refused(params: Mapping[str, Any], complaint: str) -> dict[str, Any] | None:
    """Return `None` if none of those named can go. The pool still applies `stop` and `tool_choice`."""
    for name, words in _DISPENSABLE.items():
        if (
            name in params
            and re.search(words, complaint, re.I)
            and (name, params[name]) != ("tool_choice", "none")
        ):
            rest = {other: value for other, value in params.items() if other != name}
            if name == "logprobs":
                rest.pop("top_logprobs", None)
            if name == "tool_choice":
                rest["tools"] = allowed_tools(params)
            return rest
    return None
