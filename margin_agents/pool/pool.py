"""The pool: puts one request to many agents at once."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from margin_agents._util.limiters import Slots
from margin_agents.errors import InputError, MarginError
from margin_agents.pool.agent import EMBEDDED, OLLAMA, Agent, Model, is_langchain
from margin_agents.pool.backends.base import Backend
from margin_agents.pool.backends.embedded import EmbeddedBackend
from margin_agents.pool.backends.function import FunctionBackend
from margin_agents.pool.backends.litellm import LiteLLMBackend
from margin_agents.pool.backends.ollama import OllamaBackend
from margin_agents.pool.call import AgentCall, Request
from margin_agents.pool.params import check_params
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Failure, Response

_BY_PREFIX: dict[str, type[Backend]] = {EMBEDDED: EmbeddedBackend, OLLAMA: OllamaBackend}


class Pool:
    """Making one does no I/O. At most `concurrency` calls are in flight, over all threads and event loops."""

    def __init__(
        self, agents: Sequence[Agent | Model], *, concurrency: int = 16, prompts: Prompts | None = None
    ) -> None:
        if isinstance(agents, str | Agent) or callable(agents) or is_langchain(agents):
            raise InputError("Give the agents as a list, as in ['ollama_chat/qwen3:8b'].")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise InputError(f"concurrency must be a whole number from 1 up, not {concurrency!r}.")
        self.agents = tuple(agent if isinstance(agent, Agent) else Agent(agent) for agent in agents)
        for name, count in Counter(agent.name for agent in self.agents).items():
            if count > 1:
                raise InputError(
                    f"Two agents are named {name!r}. Give one another name: Agent(..., name=...)."
                )
        self._backends = {agent.name: _backend_for(agent) for agent in self.agents}
        self._slots = Slots(concurrency)
        self._prompts = prompts or Prompts()

    def calls(self, request: Request, names: Iterable[str]) -> list[Coroutine[Any, Any, Response | Failure]]:
        """One for each of these agents, for the caller to run."""
        if request.params:
            request = replace(request, params=check_params(request.params))
        backends = [self._backends[name] for name in names]
        prepare = cache(partial(self._prompts.prepare, request.messages, request.kind))
        prompts = (
            prepare(verbalized=one.agent.confidence == "verbalized", framed=one.framed) for one in backends
        )
        return [
            AgentCall(one, request, own).run(self._slots) for one, own in zip(backends, prompts, strict=True)
        ]

    async def ask(self, request: Request, agents: Sequence[Agent] | None = None) -> list[Response | Failure]:
        """Ask all agents, or some of them. The results are in the agents' order."""
        return await asyncio.gather(*self.calls(request, [agent.name for agent in agents or self.agents]))

    async def prices(self) -> dict[str, float | None]:
        """What one ask of each agent costs, samples included. `None` is unknown."""
        prices = {}
        for agent in self.agents:
            try:
                price = await self._backends[agent.name].price() if agent.cost is None else agent.cost
            except MarginError:  # asking the agent will report it
                price = None
            prices[agent.name] = price and price * agent.calls
        return prices


def _backend_for(agent: Agent) -> Backend:
    if is_langchain(agent.model):
        from margin_agents.pool.backends.langchain import LangChainBackend  # whose imports are slow

        return LangChainBackend(agent)
    if not isinstance(agent.model, str):
        return FunctionBackend(agent)
    return _BY_PREFIX.get("".join(agent.model.partition("/")[:2]), LiteLLMBackend)(agent)
