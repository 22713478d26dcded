"""What the pool needs from each kind of model."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from margin_agents.errors import MarginError
from margin_agents.pool.agent import Agent
from margin_agents.pool.logprobs import Token
from margin_agents.pool.prices import DEAR_RATE, FIRST_REPLY_TOKENS, Spending, weighted
from margin_agents.pool.questions import Questionnaire
from margin_agents.pool.task import Task
from margin_agents.records import Cause

NO_TOOLS = "this model can't use tools"


class CallError(MarginError):
    """A call failed for a cause that we can name. It never leaves the pool."""

    billed = False
    """The reply broke off, so the provider may charge for it."""

    def __init__(self, message: str, cause: Cause = "unavailable") -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    cut_off: bool = False
    refusal: str | None = None
    broken_off: str | None = None
    """This is the provider's reason, if it ended the reply in some other way."""
    unseen: str | None = None
    """An attachment of this type never reached the model."""
    model: str | None = None
    """The provider gives the model that answered this name."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    is_bill: bool = False
    """The provider reported this cost, and it is not from a list of prices."""
    tokens: Sequence[Token] = ()
    """An agent whose confidence is "logprob" has these, if the model gives them."""
    answers: Mapping[str, Mapping[str, Any]] | None = None
    """A decision model gives these in place of text, by question. They are yet to be checked."""


Deliver = Callable[[int, Reply | Exception], None]


class Backend:
    """A back end is the live side of an agent. Making one does no I/O."""

    framed = True
    """It gets the task in the frame that the kind's prompt has for it."""
    bound_to_loop = False
    """It runs a user's coroutines, which may need the loop that asks."""
    reports_cost = False
    """Its replies tell their cost, though no list may have its price."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.version = version_of(agent, agent.api_base)
        self.spending = Spending()
        self.decides = agent.confidence == "distribution"
        """It is a decision model. That may only be known after `identify` or `prepare`."""

    async def identify(self) -> None:
        """Do the least that tells whether it is a decision model."""

    async def load(self) -> None:
        """Do what is slow, once, and must stay outside any deadline: import, download, load."""

    async def warm_up(self) -> None:
        """Load, and also do what would slow the first call down."""
        await self.load()

    async def prepare(self) -> None:
        """Get ready for an ask. This runs before each one."""
        await self.load()

    def model_names(self) -> tuple[str, str]:
        """Return the provider, and its name for the model."""
        if not isinstance(self.agent.model, str):
            return "function", self.agent.name
        prefix, _, rest = self.agent.model.partition("/")
        return (prefix, rest) if rest else ("litellm", prefix)

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Wait until the machine that runs the model has room for it."""
        return nullcontext()

    def width(self) -> int:
        """Say how many calls of one ask are worth making at once."""
        return self.agent.calls

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Give the listed price of one call, once the back end is loaded."""
        return None

    def estimate(self, input_tokens: int, max_tokens: int | None) -> float | None:
        """Say what a call costs if its reply is as long as the longest of late."""
        if self.agent.cost is not None:
            return self.agent.cost
        expected = round(self.spending.longest_reply) or FIRST_REPLY_TOKENS
        size = input_tokens, min(expected, max_tokens or expected)
        if (listed := self.price(*size)) is not None:
            return listed
        return DEAR_RATE * weighted(*size) if self.awaits_price else self.spending.price(*size)

    @property
    def awaits_price(self) -> bool:
        return self.reports_cost and not self.spending.has_replied

    def advice_on_cut_off(self, params: dict[str, Any]) -> str:
        return "Raise max_tokens"

    async def reply(self, task: Task) -> Reply:
        raise NotImplementedError

    async def sample(self, task: Task, seeds: Sequence[int | None], deliver: Deliver) -> None:
        """Make one request for each seed, and deliver each as it ends, so that a deadline loses none."""
        jobs = enumerate(seeds)

        async def work() -> None:
            for number, seed in jobs:
                try:
                    deliver(number, await self.reply(task.seeded(seed)))
                except Exception as error:
                    deliver(number, error)

        if (workers := min(task.width, len(seeds))) == 1:
            await work()
            return
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(work())


def questionnaire_of(task: Task) -> Questionnaire:
    """The pool lets only tasks that have one reach a decision model."""
    assert task.request.asked
    return task.request.asked.questionnaire


def version_of(agent: Agent, *found: str | None) -> str | None:
    """Name the model behind an agent by its own `version`, or else by what was `found`, such as an address.

    It is a hash, because an address may hold a password. Such a hash can be pinned as it is.
    """
    if agent.version and re.fullmatch("[0-9a-f]{16}", agent.version):
        return agent.version
    parts = [agent.version, None] if agent.version else [None, *found]
    if not any(parts):
        return None
    return hashlib.sha256("\n".join((part or "").rstrip("/") for part in parts).encode()).hexdigest()[:16]


def stopped(reply: Reply, stops: Sequence[str]) -> Reply:
    """How a reply ended doesn't count if the model should have stopped before."""
    text = cut_at(reply.text, stops)
    return reply if text == reply.text else replace(reply, text=text, cut_off=False)


def cut_at(text: str, stops: Sequence[str]) -> str:
    """Apply `stop` for a model that can't."""
    return text[: min((text.index(stop) for stop in stops if stop and stop in text), default=len(text))]
