"""The pool: puts one request to many agents at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from margin_agents._util.limiters import FairSlots
from margin_agents.errors import InputError
from margin_agents.pool.agent import EMBEDDED, OLLAMA, Agent, Model, is_langchain
from margin_agents.pool.backends.base import Backend
from margin_agents.pool.backends.embedded import EmbeddedBackend
from margin_agents.pool.backends.function import FunctionBackend
from margin_agents.pool.backends.litellm import LiteLLMBackend
from margin_agents.pool.backends.ollama import OllamaBackend
from margin_agents.pool.breaker import Breaker
from margin_agents.pool.call import AgentCall, Request
from margin_agents.pool.params import check_params
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Failure, Response

TYPICAL_CALL = 500, 200
"""Tokens read and written."""
_BY_PREFIX: dict[str, type[Backend]] = {EMBEDDED: EmbeddedBackend, OLLAMA: OllamaBackend}


class Pool:
    """Making one does no I/O. The voters have `concurrency` slots, over all threads and event loops.

    Each shadow has as many of its own.
    """

    def __init__(
        self, agents: Sequence[Agent | Model], *, concurrency: int = 16, prompts: Prompts | None = None
    ) -> None:
        if isinstance(agents, str | Agent) or callable(agents) or is_langchain(agents):
            raise InputError("Give the agents as a list, as in ['ollama_chat/qwen3:8b'].")
        self.agents = tuple(agent if isinstance(agent, Agent) else Agent(agent) for agent in agents)
        for name, count in Counter(agent.name for agent in self.agents).items():
            if count > 1:
                raise InputError(
                    f"Two agents are named {name!r}. Give one another name: Agent(..., name=...)."
                )
        self._backends = {agent.name: _backend_for(agent) for agent in self.agents}
        self.voters = [agent.name for agent in self.agents if not agent.shadow]
        self.shadows = [agent.name for agent in self.agents if agent.shadow]
        if self.shadows and not self.voters:
            raise InputError("Every agent is a shadow, so none could answer. Add one without shadow=True.")
        self.concurrency = concurrency
        self.breakers = {agent.name: Breaker(agent.timeout) for agent in self.agents}
        self._slots = dict.fromkeys(self.voters, FairSlots(concurrency, self.voters))
        self._slots |= {name: FairSlots(concurrency, [name]) for name in self.shadows}
        self._prompts = prompts or Prompts()
        self._prices: dict[str, float | None] = {}

    def left_out(self) -> list[str]:
        """Those whose breaker is open. If that is every voter, they are all tried."""
        out = [name for name, breaker in self.breakers.items() if breaker.is_open]
        return [name for name in out if name in self.shadows] if set(out) >= set(self.voters) else out

    def calls(self, request: Request, names: Iterable[str]) -> list[AgentCall]:
        """One for each of these agents, to `run`."""
        if request.params:
            request = replace(request, params=check_params(request.params))
        backends = [self._backends[name] for name in names]
        prepare = cache(partial(self._prompts.prepare, request.messages, request.kind))
        again = partial(self._prompts.text, "again")
        prompts = (
            prepare(verbalized=one.agent.confidence == "verbalized", framed=one.framed) for one in backends
        )
        return [AgentCall(one, request, own, again) for one, own in zip(backends, prompts, strict=True)]

    async def run(self, call: AgentCall, *, probe: bool = False) -> Response | Failure:
        backend, name = call.backend, call.agent.name
        try:
            await backend.prepare()
            # All of an agent's slots are taken at once, so that it never queues inside its deadline.
            width = min(backend.width(), self.concurrency)
            async with backend.turn(), self._slots[name].hold((name, width)):
                if not probe and self.breakers[name].is_open and name in self.left_out():  # while it queued
                    return self.absence(name)
                result = await call.run(width)
                self.breakers[name].record(result)  # before the next in the queue gets the slot
        except Exception as error:
            self.breakers[name].record(result := call.failed(error))
        return result

    def absence(self, name: str) -> Failure:
        error = f"left out until it answers a probe, after outages in a row: {self.breakers[name].cause}"
        return Failure(agent=name, error=error, cause="left_out")

    async def warm_up(self) -> None:
        for name in self.voters:
            with suppress(Exception):  # asking the agent will report it
                await self._backends[name].warm_up()

    async def prices(self, names: Sequence[str]) -> dict[str, float | None]:
        """What one ask of each of these agents costs, samples included. `None` is unknown."""
        for name in (one for one in names if one not in self._prices):
            backend = self._backends[name]
            if (price := backend.agent.cost) is None and (price := backend.price(*TYPICAL_CALL)) is None:
                with suppress(Exception):
                    await backend.load()
                price = backend.price(*TYPICAL_CALL)
            self._prices[name] = price and price * backend.agent.calls
        return {name: self._prices[name] for name in names}


def _backend_for(agent: Agent) -> Backend:
    if is_langchain(agent.model):
        from margin_agents.pool.backends.langchain import LangChainBackend  # whose imports are slow

        return LangChainBackend(agent)
    if not isinstance(agent.model, str):
        return FunctionBackend(agent)
    return _BY_PREFIX.get("".join(agent.model.partition("/")[:2]), LiteLLMBackend)(agent)
