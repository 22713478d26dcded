"""What the pool needs from each kind of model."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from margin_agents.errors import MarginError
from margin_agents.pool.agent import Agent
from margin_agents.pool.logprobs import Token
from margin_agents.pool.task import Task
from margin_agents.records import Cause

NO_TOOLS = "this model can't use tools"
TOO_LONG = re.compile(
    r"(?i)context (?:length|window|size)|prompt (?:is )?too long|input token count.*exceeds"
)
FIRST_REPLY_TOKENS = 1000


class CallError(MarginError):
    """A call failed for a cause that we can name. It never leaves the pool."""

    billed = False
    """The model had begun to write."""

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
    """The provider's reason, if it ended the reply in some other way."""
    unseen: str | None = None
    """The type of an attachment that never reached the model."""
    model: str | None = None
    """As the provider names the one that answered."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    tokens: Sequence[Token] = ()
    """For an agent whose confidence is "logprob", if the model gives them."""


Deliver = Callable[[int, Reply | Exception], None]


class Backend:
    """The live side of an agent. Making one does no I/O."""

    framed = True
    """It gets the task in the frame that the kind's prompt has for it."""
    bound_to_loop = False
    """It runs a user's coroutines, which may need the loop that asks."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.version = fingerprint(agent.version, agent.api_base)
        self.longest_reply = 0.0
        """In tokens, fading with each reply."""

    async def load(self) -> None:
        """Do what is slow, once, and must stay outside any deadline: import, download, load."""

    async def warm_up(self) -> None:
        """`load`, and also do what would slow the first call down."""
        await self.load()

    async def prepare(self) -> None:
        """Before each ask."""
        await self.load()

    def model_names(self) -> tuple[str, str]:
        """The provider, and its name for the model."""
        if not isinstance(self.agent.model, str):
            return "function", self.agent.name
        prefix, _, rest = self.agent.model.partition("/")
        return (prefix, rest) if rest else ("litellm", prefix)

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Wait until the machine that runs the model has room for it."""
        return nullcontext()

    def width(self) -> int:
        """How many calls of one ask are worth making at once."""
        return self.agent.calls

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Of one call, once the back end is loaded."""
        return None

    def estimate(self, input_tokens: int, max_tokens: int | None) -> float | None:
        """What a call costs if its reply is as long as the longest of late."""
        if self.agent.cost is not None:
            return self.agent.cost
        expected = round(self.longest_reply) or FIRST_REPLY_TOKENS
        return self.price(input_tokens, min(expected, max_tokens or expected))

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


def cause_of(status: object, complaint: str) -> Cause:
    """From an HTTP status, if that is what it is."""
    if status in (400, 413) and TOO_LONG.search(complaint):
        return "too_long"
    if not isinstance(status, int):
        return "error"
    named: dict[int, Cause] = {401: "access", 402: "access", 403: "access", 408: "timeout", 429: "rate_limit"}
    return named.get(status, "rejected" if status in (400, 413, 422) else "unavailable")


def fingerprint(*parts: str | None) -> str | None:
    """A hash, because an address may hold a password."""
    if not any(parts):
        return None
    return hashlib.sha256("\n".join((part or "").rstrip("/") for part in parts).encode()).hexdigest()[:16]


def cut_at(text: str, stops: Sequence[str]) -> str:
    """Apply `stop` for a model that can't."""
    return text[: min((text.index(stop) for stop in stops if stop and stop in text), default=len(text))]
