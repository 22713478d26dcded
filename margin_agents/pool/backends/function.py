"""A user's function as a back end."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import NO_TOOLS, Backend, CallError, Reply, stopped
from margin_agents.pool.backends.endings import ending
from margin_agents.pool.params import PARAMS
from margin_agents.pool.task import Task
from margin_agents.pool.tools import tool_call


class FunctionBackend(Backend):
    """The function gets the messages, and those model parameters that its signature takes."""

    framed = False  # It may be rules or a classifier, which read the last message as the text.

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._takes = _parameters_taken(agent.model)
        self.bound_to_loop = inspect.iscoroutinefunction(agent.model)

    async def reply(self, task: Task) -> Reply:
        if "tools" in task.params and "tools" not in self._takes:
            raise CallError(f"{NO_TOOLS}: give the function a `tools` parameter", "rejected")
        params = {name: value for name, value in task.params.items() if name in self._takes}
        function = partial(self.agent.model, **params, **self.agent.extra.get_secret_value())
        result = await call_function(function, [dict(message) for message in task.messages])
        if result is None or isinstance(result, str):
            result = {"content": result}
        if not isinstance(result, Mapping) or not isinstance(result.get("content") or "", str):
            raise CallError(
                f"the function returned {type(result).__name__}. "
                "Return the reply's text, or an OpenAI-style message with text as its content",
                "unreadable",
            )
        reply = Reply(
            text=result.get("content") or "",
            tool_calls=[
                tool_call(item["function"]["name"], item["function"].get("arguments"), item.get("id"))
                for item in result.get("tool_calls") or ()
            ],
            **ending(result.get("finish_reason")),
        )
        return stopped(reply, task.params.get("stop", ()))


def _parameters_taken(function: Callable[..., Any]) -> frozenset[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return frozenset()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return PARAMS
    return PARAMS & {parameter.name for parameter in parameters[1:]}
