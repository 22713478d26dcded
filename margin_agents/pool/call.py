"""One agent's part in one ask: from its calls to a Response or a Failure."""

import asyncio
import random
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from margin_agents._util.limiters import Slots
from margin_agents._util.threads import call_function
from margin_agents.answers import MAX_REPLY, Kind, grouper, read_reply
from margin_agents.answers.likeness import Comparer
from margin_agents.errors import MarginError
from margin_agents.pool import consistency
from margin_agents.pool.backends.base import Backend, Call, Reply
from margin_agents.pool.scrub import scrub
from margin_agents.pool.tools import breach_of_choice
from margin_agents.records import Failure, Message, Response, question_in

SAMPLING_TEMPERATURE = 0.7


@dataclass(frozen=True)
class Request:
    """One task, as the pool puts it to its agents."""

    messages: list[Message]
    """The caller's own messages, before any instruction of ours is added."""
    kind: Kind
    params: Mapping[str, Any] = field(default_factory=dict)
    """OpenAI-style parameters for every agent: temperature, max_tokens, stop, tools and so on."""
    seed: int | None = None
    """Seeds the consistency samples, each differently."""
    stop_early: bool = False
    """Stop consistency sampling once more samples can't change the answer."""


@dataclass(frozen=True)
class Sample:
    """One call's result: an answer, or else an error."""

    answer: str | None = None
    confidence: float | None = None
    text: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    error: str = ""
    cut_off: str | None = None


class AgentCall:
    def __init__(self, backend: Backend, request: Request, messages: list[Message]) -> None:
        self.backend, self.agent, self.request, self.messages = backend, backend.agent, request, messages
        self.sampling = self.agent.confidence == "consistency"
        self.params = {**self.agent.params, **request.params}
        if self.sampling:
            self.group = grouper(request.kind, question_in(request.messages))
            self.params["temperature"] = self.agent.params.get("temperature", SAMPLING_TEMPERATURE)
        self.replies: list[Reply] = []
        self.samples: list[Sample] = []
        self.seconds: float | None = None

    async def run(self, slots: Slots) -> Response | Failure:
        try:
            await self.backend.prepare()
            # All of an agent's slots are taken at once, so that it never queues inside its deadline.
            width = min(self.backend.width(), slots.size)
            async with self.backend.turn(), slots.hold(width):
                return await (self._measure(width) if self.sampling else self._ask_once())
        except Exception as error:
            return self._failure(Sample(error=_describe(error)))

    async def _ask_once(self) -> Response | Failure:
        await self._draw([None], 1)
        sample = self.samples[0]
        return self._conclude(sample, confidence=sample.confidence)

    async def _measure(self, width: int) -> Response | Failure:
        agent, total = self.agent, self.agent.samples
        seeds = self._seeds()
        by_majority = agent.agreement == "majority"
        first = consistency.first_round(total) if self.request.stop_early and by_majority else total
        await self._draw(seeds[:first], width)
        groups = await self._group()
        if first < total and not consistency.unanimous(groups):
            await self._draw(seeds[first:], width)
            groups = await self._group()
        compare = Comparer(self.request.kind, question_in(self.request.messages))
        likenesses = compare(self._answered(), [group for group in groups if group is not None])
        alike = consistency.partial_agreement(groups, likenesses)
        chosen = consistency.most_common(groups, alike) if by_majority else 0
        same = consistency.share(groups.count(groups[chosen]), len(groups), after_split=first < len(groups))
        return self._conclude(
            self.samples[chosen],
            confidence=min(same + alike[chosen] / len(groups), 1),
            source="consistency",
            samples=[sample.answer for sample in self.samples],
        )

    def _seeds(self) -> list[int | None]:
        """One each: under a shared seed, all samples would be the same."""
        seed = self.params.get("seed", self.request.seed)
        source = random.Random(None if seed is None else f"{seed} {self.agent.name}")
        return list(source.sample(range(2**31), self.agent.samples))

    async def _draw(self, seeds: list[int | None], width: int) -> None:
        """Add a sample for each seed, within what is left of the deadline."""
        started, left = time.monotonic(), self.agent.timeout - (self.seconds or 0)
        wished = (
            None
            if "tools" in self.params
            else self.request.kind.response_format(verbalized=not self.sampling)
        )
        call = Call(self.messages, self.params, started + left, wished)
        results: dict[int, Reply | Exception] = {}
        if left > 0:
            try:
                async with asyncio.timeout(left):
                    await self.backend.sample(call, seeds, width, results.__setitem__)
            except TimeoutError:
                left = 0
        self.seconds = (self.seconds or 0) + time.monotonic() - started
        for number in range(len(seeds)):
            result = results.get(number)
            if isinstance(result, Reply):
                self.replies.append(result)
                self.samples.append(self._read(result))
            elif result is None:
                late = f"timed out: no reply within {self.agent.timeout:g} s. Raise the agent's timeout"
                self.samples.append(Sample(error=late))
            else:
                self.samples.append(Sample(error=_describe(result)))

    def _read(self, reply: Reply) -> Sample:
        if len(reply.text) > MAX_REPLY:
            return Sample(error=f"the reply is longer than {MAX_REPLY:,} characters. Set max_tokens")
        if reply.refusal:
            return Sample(error=f"the model refused: {reply.refusal}")
        reading = read_reply(reply.text, self.request.kind, reply.tool_calls)
        if reply.cut_off:
            return Sample(
                error="the reply was cut off at its token limit. Raise max_tokens", cut_off=reading.text
            )
        if not reply.text.strip() and not reply.tool_calls:
            return Sample(error="the reply was empty")
        if breach := breach_of_choice(reply.tool_calls, self.params):
            return Sample(error=breach)
        if reading.answer is None:
            start = scrub(reply.text[:2000], self.agent)[:120]
            return Sample(error=f"the reply holds no readable {self.request.kind.name} answer: {start!r}")
        return Sample(reading.answer, reading.confidence, reading.text, reply.tool_calls)

    def _answered(self) -> list[Response]:
        """The samples that have an answer, each named by its index."""
        return [
            Response(agent=str(number), answer=sample.answer, text=sample.text, tool_calls=sample.tool_calls)
            for number, sample in enumerate(self.samples)
            if sample.answer is not None
        ]

    async def _group(self) -> list[int | None]:
        kind, responses = self.request.kind, self._answered()
        if not responses:
            return [None] * len(self.samples)
        numbers = iter(await call_function(self.group, responses) if kind.slow else self.group(responses))
        return [None if sample.answer is None else next(numbers) for sample in self.samples]

    def _conclude(self, sample: Sample, **fields: Any) -> Response | Failure:
        if sample.answer is None:
            return self._failure(sample)
        return Response(
            agent=self.agent.name,
            answer=sample.answer,
            text=sample.text,
            tool_calls=sample.tool_calls,
            version=self.backend.version,
            **fields,
            **self._usage(),
        )

    def _failure(self, sample: Sample) -> Failure:
        error = scrub(sample.error, self.agent)
        return Failure(agent=self.agent.name, error=error, cut_off=sample.cut_off, **self._usage())

    def _usage(self) -> dict[str, Any]:
        price = self.agent.cost
        return {
            "cost": _total(reply.cost if price is None else price for reply in self.replies),
            "input_tokens": _total(reply.input_tokens for reply in self.replies),
            "output_tokens": _total(reply.output_tokens for reply in self.replies),
            "seconds": self.seconds,
        }


def _total(amounts: Iterable[Any]) -> Any:
    known = list(amounts)
    return sum(known) if known and None not in known else None


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, MarginError) else f"{type(error).__name__}: {error}".rstrip(": ")
