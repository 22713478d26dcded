"""One agent's part in one ask: from its calls to a Response or a Failure."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.answers import MAX_REPLY, Kind, read_reply
from margin_agents.answers.parsing.reasoning import visible
from margin_agents.answers.parsing.refusals import declines
from margin_agents.errors import MarginError
from margin_agents.pool import consistency
from margin_agents.pool.attachments import attachments_in
from margin_agents.pool.backends.base import Backend, Call, CallError, OnText, Reply, cause_of
from margin_agents.pool.logprobs import confidence_in
from margin_agents.pool.scrub import scrub
from margin_agents.pool.tools import breach_of_choice
from margin_agents.records import Cause, Failure, Message, Response, question_in, text_of, whole_characters

SAMPLING_TEMPERATURE = 0.7
QUOTED = 8000
BYTES_A_TOKEN, TOKENS_AN_ATTACHMENT = 3, 1500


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
    on_text: OnText | None = None
    """Gets the pieces of a reply as they are written, from any thread."""


@dataclass(frozen=True)
class Sample:
    """One call's result: an answer, or else an error."""

    answer: str | None = None
    confidence: float | None = None
    text: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    error: str = ""
    cause: Cause = "unreadable"
    cut_off: str | None = None
    unread: str = ""
    """The end of a reply that may mean an answer, though none could be read."""


class AgentCall:
    def __init__(
        self, backend: Backend, request: Request, messages: list[Message], again: Callable[[], str]
    ) -> None:
        """`again` gives the words that ask once more for an answer."""
        self.backend, self.agent, self.request, self.messages = backend, backend.agent, request, messages
        self.verbalized = self.agent.confidence == "verbalized"
        self.sampling = self.agent.confidence == "consistency"
        self.params = {**self.agent.params, **request.params}
        if self.sampling:
            self.comparison = request.kind.comparison(question_in(request.messages))
            self.params["temperature"] = self.agent.params.get("temperature", SAMPLING_TEMPERATURE)
        self.replies: list[Reply] = []
        self.samples: list[Sample] = []
        self.seconds: float | None = None
        self._again, self._in_flight, self._broken_off = again, 0, 0
        self.permit: Callable[[], Awaitable[bool]] | None = None
        """Says whether a further call may be made."""

    @cached_property
    def estimate(self) -> float | None:
        """What one call may cost."""
        texts = [f"{text_of(one)}{one.get('tool_calls', '')}" for one in self.messages]
        size = len(f"{texts}{self.params.get('tools', '')}".encode())
        tokens = size // BYTES_A_TOKEN + len(attachments_in(self.messages)) * TOKENS_AN_ATTACHMENT
        return self.backend.estimate(tokens, self.params.get("max_tokens"))

    @property
    def spent(self) -> float:
        """So far, with the estimate wherever the cost is unknown."""
        cost: float | None = self._usage()["cost"]
        calls = len(self.replies) + self._in_flight + self._broken_off
        return cost if cost is not None else calls and calls * (self.estimate or 0)

    async def run(self, width: int) -> Response | Failure:
        """With `width` calls at once. The back end must be prepared."""
        return await (self._measure(width) if self.sampling else self._ask_once())

    def failed(self, error: Exception) -> Failure:
        return self._failure(_sample_of(error))

    async def _ask_once(self) -> Response | Failure:
        await self._draw([None], 1)
        sample = self.samples[0]
        if sample.unread and await self._may_ask_again():
            again = [
                {"role": "assistant", "content": sample.unread},
                {"role": "user", "content": self._again()},
            ]
            self.messages = [*self.messages, *again]
            await self._draw([None], 1)
            if (second := self.samples[1]).answer is not None or second.cause == "refused":
                kept = sample.confidence if second.confidence is None else second.confidence
                sample = replace(second, confidence=kept)
        return self._conclude(sample, confidence=sample.confidence, source=self.agent.confidence)

    async def _may_ask_again(self) -> bool:
        has_time = self.agent.timeout > (self.seconds or 0)
        return has_time and not self.request.on_text and (self.permit is None or await self.permit())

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
        likenesses = self.comparison.likenesses(
            self._answered(), [group for group in groups if group is not None]
        )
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
            None if "tools" in self.params else self.request.kind.response_format(verbalized=self.verbalized)
        )
        call = Call(
            self.messages,
            self.params,
            started + left,
            wished,
            None if self.sampling else self.request.on_text,
            self.request.messages[0]["role"] in ("system", "developer"),
        )
        results: dict[int, Reply | Exception] = {}

        def deliver(number: int, result: Reply | Exception) -> None:
            results[number] = result
            self._in_flight = min(len(seeds) - len(results), width)
            if isinstance(result, Reply):
                self.replies.append(result)
                self.backend.longest_reply = max(0.99 * self.backend.longest_reply, result.output_tokens or 0)
            else:
                self._broken_off += isinstance(result, CallError) and result.billed

        if left > 0:
            self._in_flight = min(len(seeds), width)
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self.backend.sample(call, seeds, width, deliver)
        self.seconds = (self.seconds or 0) + time.monotonic() - started
        for number in range(len(seeds)):
            result = results.get(number)
            if isinstance(result, Reply):
                try:
                    self.samples.append(self._read(result))
                except Exception as error:  # a fault of the kind or its schema, and no outage
                    self.samples.append(replace(_sample_of(error), cause="rejected"))
            elif result is None:
                late = f"timed out: no reply within {self.agent.timeout:g} s. Raise the agent's timeout"
                self.samples.append(Sample(error=late, cause="timeout"))
            else:
                self.samples.append(_sample_of(result))

    def _read(self, reply: Reply) -> Sample:
        if len(reply.text) > MAX_REPLY:
            return Sample(error=f"the reply is longer than {MAX_REPLY:,} characters. Set max_tokens")
        if reply.refusal:
            return Sample(error=f"the model refused: {reply.refusal}", cause="refused")
        if reply.broken_off:
            return Sample(error=f"the provider broke the reply off: {reply.broken_off}", cause="unavailable")
        if reply.unseen:
            return Sample(error=f"this model can't be sent the attachment ({reply.unseen})", cause="rejected")
        reading = read_reply(whole_characters(reply.text), self.request.kind, reply.tool_calls)
        if reply.cut_off:
            advice = self.backend.advice_on_cut_off(self.params)
            return Sample(
                error=f"the reply was cut off at its token limit. {advice}",
                cause="cut_off",
                cut_off=reading.text,
            )
        if not reply.text.strip() and not reply.tool_calls:
            return Sample(error="the reply was empty")
        if breach := breach_of_choice(reply.tool_calls, self.params):
            return Sample(error=breach)
        if reading.answer is None:
            start = scrub(reply.text[:2000], self.agent)[:120]
            if declines(reading.text):
                return Sample(error=f"the model refused: {start!r}", cause="refused")
            error = f"the reply holds no readable {self.request.kind.name} answer: {start!r}"
            stated = reading.confidence if self.verbalized else None
            return Sample(
                error=error,
                confidence=stated,
                unread="" if reply.tool_calls else visible(reply.text)[-QUOTED:],
            )
        confidence = reading.confidence
        if self.agent.confidence == "logprob":
            confidence = None if reply.tool_calls else confidence_in(reply.tokens, reading, self.request.kind)
        return Sample(reading.answer, confidence, reading.text, reply.tool_calls)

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
        group = self.comparison.group
        numbers = iter(await call_function(group, responses) if kind.slow else group(responses))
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
        return Failure(
            agent=self.agent.name, error=error, cause=sample.cause, cut_off=sample.cut_off, **self._usage()
        )

    def _usage(self) -> dict[str, Any]:
        price = self.agent.cost
        costs = [reply.cost if price is None else price for reply in self.replies]
        if lost := self._in_flight + self._broken_off:  # a provider may bill what nobody waited for
            costs += [self.estimate] * lost
        return {
            "cost": _total(costs),
            "input_tokens": _total(reply.input_tokens for reply in self.replies),
            "output_tokens": _total(reply.output_tokens for reply in self.replies),
            "seconds": self.seconds,
        }


def _total(amounts: Iterable[Any]) -> Any:
    known = list(amounts)
    return sum(known) if known and None not in known else None


def _sample_of(error: Exception) -> Sample:
    if isinstance(error, CallError):
        return Sample(error=str(error), cause=error.cause)
    text = str(error) if isinstance(error, MarginError) else f"{type(error).__name__}: {error}".rstrip(": ")
    return Sample(error=text, cause=cause_of(getattr(error, "status_code", None), text))
