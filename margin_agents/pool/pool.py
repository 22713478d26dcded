"""The pool: puts one request to many agents at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from margin_agents._util.batches import Batches
from margin_agents._util.limiters import FairSlots
from margin_agents.errors import InputError
from margin_agents.pool.agent import EMBEDDED, OLLAMA, Agent, Model, is_langchain
from margin_agents.pool.backends.base import Backend, CallError
from margin_agents.pool.backends.embedded import EmbeddedBackend
from margin_agents.pool.backends.function import FunctionBackend
from margin_agents.pool.backends.litellm import LiteLLMBackend
from margin_agents.pool.backends.ollama import OllamaBackend
from margin_agents.pool.breaker import Breakers
from margin_agents.pool.call import by_one_reply, by_sampling
from margin_agents.pool.logprobs import asking_for_logprobs
from margin_agents.pool.meter import Meter
from margin_agents.pool.params import check_params
from margin_agents.pool.prices import usual_call
from margin_agents.pool.prompts import Prompts
from margin_agents.pool.questions import Asked
from margin_agents.pool.samples import failed
from margin_agents.pool.sharing import Share
from margin_agents.pool.task import Call, Request, Result, Task

SAMPLING_TEMPERATURE = 0.7
_BY_PREFIX: dict[str, type[Backend]] = {EMBEDDED: EmbeddedBackend, OLLAMA: OllamaBackend}


class Pool:
    """Making a pool does no I/O. The voters share `concurrency` slots, over all threads and event loops.

    Each shadow has as many of its own.
    """

    def __init__(
        self,
        agents: Sequence[Agent | Model],
        *,
        concurrency: int = 16,
        prompts: Prompts | None = None,
        is_optional: bool = False,
    ) -> None:
        if isinstance(agents, str | Agent) or callable(agents) or is_langchain(agents):
            raise InputError("Give the agents as a list, as in ['ollama_chat/qwen3:8b'].")
        self.agents = tuple(agent if isinstance(agent, Agent) else Agent(agent) for agent in agents)
        for name, count in Counter(agent.name for agent in self.agents).items():
            if count > 1:
                raise InputError(
                    f"Two agents are named {name!r}. Give one another name: Agent(..., name=...)."
                )
        self.backends = {agent.name: _backend_for(agent) for agent in self.agents}
        self.voters = [agent.name for agent in self.agents if not agent.shadow]
        self.shadows = [agent.name for agent in self.agents if agent.shadow]
        if self.shadows and not self.voters:
            raise InputError("Every agent is a shadow, so none could answer. Add one without shadow=True.")
        self.concurrency = concurrency
        self.breakers = Breakers(self.agents, is_optional=is_optional)
        self._slots = dict.fromkeys(self.voters, FairSlots(concurrency, self.voters))
        self._slots |= {name: FairSlots(concurrency, [name]) for name in self.shadows}
        self._prompts = prompts or Prompts()
        self._listed: dict[str, tuple[float, float] | None] = {}
        self._identifying: Batches[None, None] = Batches(lambda *_: self._identify())
        self.call = self.breakers.recording(_caught(self._queued(self.breakers.skipping(self._answer))))

    def tasks(self, request: Request, names: Iterable[str]) -> dict[Agent, Task]:
        """Put the request to each of these agents in its own words and parameters, ready for a `Call`."""
        asked, kind, tasks = check_params(request.params), request.kind, {}
        prepare = cache(partial(self._prompts.prepare, request.messages, kind, request.examples))
        for backend in (self.backends[name] for name in names):
            agent, verbalized = backend.agent, backend.agent.confidence == "verbalized"
            messages, params = prepare(verbalized=verbalized, framed=backend.framed), agent.params | asked
            if agent.confidence == "consistency":
                params["temperature"] = agent.params.get("temperature", SAMPLING_TEMPERATURE)
            elif agent.confidence == "logprob":
                params |= asking_for_logprobs(kind)
            wished = None if "tools" in params else kind.response_format(verbalized=verbalized)
            meter = Share if request.asked and backend.decides else Meter
            tasks[agent] = Task(request, messages, params, meter(backend, messages, params), wished)
        return tasks

    def _queued(self, call: Call) -> Call:
        """Wait for the back end, its machine and the pool's slots. None of this counts toward the timeout."""

        async def wrapper(task: Task, agent: Agent) -> Result:
            backend = self.backends[agent.name]
            await backend.prepare()
            task = _as_question(task) if backend.decides else task
            # All of an agent's slots are taken at once, so that it never queues between its samples.
            width = min(backend.width(), self.concurrency)
            async with backend.turn(), self._slots[agent.name].hold((agent.name, width)):
                return await call(replace(task, width=width), agent)

        return wrapper

    async def _answer(self, task: Task, agent: Agent) -> Result:
        if agent.confidence == "consistency" and not self.backends[agent.name].decides:
            return await by_sampling(task, self.backends[agent.name])
        return await by_one_reply(task, self.backends[agent.name], self._prompts)

    async def identify(self) -> None:
        """Find out which agents are decision models, so that a questionnaire's asks can share their calls."""
        await self._identifying.join("", None)

    async def _identify(self) -> None:
        for name, backend in self.backends.items():
            if name not in self.breakers.left_out():
                with suppress(Exception):  # Asking the agent will report it.
                    await backend.identify()

    async def warm_up(self) -> None:
        for name in self.voters:
            with suppress(Exception):  # Asking the agent will report it.
                await self.backends[name].warm_up()

    async def prices(self, names: Sequence[str]) -> dict[str, float | None]:
        """Say what one ask of each of these agents costs, samples included. `None` means unknown."""
        for name in set(names) - self._listed.keys():
            self._listed[name] = await _listed_rates(self.backends[name])
        read, written = usual_call(backend.spending for backend in self.backends.values())
        prices = {}
        for name in names:
            backend = self.backends[name]
            price = backend.spending.price(read) if backend.agent.cost is None else backend.agent.cost
            if price is None and (rates := self._listed[name]):
                price = rates[0] * read + rates[1] * written
            elif price is None and backend.awaits_price:
                price = 0  # It is then asked if any price could make it the best, and so tells its own.
            prices[name] = price and price * backend.agent.calls
        return prices

    async def awaiting_price(self) -> dict[str, Backend]:
        """Find the agents whose price only a reply will tell."""
        await self.prices(list(self.backends))
        return {
            name: backend
            for name, backend in self.backends.items()
            if backend.awaits_price and backend.agent.cost is None and not self._listed[name]
        }


async def _listed_rates(backend: Backend) -> tuple[float, float] | None:
    """Look up the dollars for a token read and for one written, which takes too long to do at each ask."""
    if backend.agent.cost is not None:
        return None
    if backend.price(1000, 1000) is None:
        with suppress(Exception):  # Asking the agent will report it.
            await backend.load()
    if (both := backend.price(1000, 1000)) is None:
        return None
    read = backend.price(1000, 0) or 0
    return read / 1000, (both - read) / 1000


def _as_question(task: Task) -> Task:
    request = task.request
    asked = request.asked or Asked.of(request.messages, request.kind)
    if asked is None or "tools" in task.params:
        raise CallError(
            "skipped: a decision model only picks one of given labels. Ask with choices=, and no tools",
            "rejected",
        )
    return replace(task, request=replace(request, asked=asked))


def _caught(call: Call) -> Call:
    """Turn an exception into the agent's failure, so that the others can still decide."""

    async def wrapper(task: Task, agent: Agent) -> Result:
        try:
            return await call(task, agent)
        except Exception as error:
            sample = failed(error)
            return task.meter.failure(sample.error, sample.cause)

    return wrapper


def _backend_for(agent: Agent) -> Backend:
    if is_langchain(agent.model):
        # Their imports are slow.
        from margin_agents.pool.backends.classifier import ClassifierBackend, is_decision_model
        from margin_agents.pool.backends.langchain import LangChainBackend

        decides = agent.confidence == "distribution" or is_decision_model(agent.model)
        return ClassifierBackend(agent) if decides else LangChainBackend(agent)
    if not isinstance(agent.model, str):
        return FunctionBackend(agent)
    return _BY_PREFIX.get("".join(agent.model.partition("/")[:2]), LiteLLMBackend)(agent)
