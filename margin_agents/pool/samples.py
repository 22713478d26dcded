"""Draws replies from a back end within the agent's timeout, and reads each as an answer or an error."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

from margin_agents._util.threads import call_function
from margin_agents.answers import read_reply
from margin_agents.answers.parsing.reasoning import visible
from margin_agents.answers.parsing.refusals import declines
from margin_agents.errors import MarginError
from margin_agents.pool.backends.base import Backend, CallError, Reply
from margin_agents.pool.backends.causes import cause_of
from margin_agents.pool.logprobs import confidence_in, distribution_in
from margin_agents.pool.questions import Asked
from margin_agents.pool.scrub import scrub
from margin_agents.pool.task import Task
from margin_agents.pool.tools import breach_of_choice
from margin_agents.records import Cause

QUOTED = 8000
LONG = 50_000
"""More characters than this are read on a thread, so that deadlines and other tasks go on."""


@dataclass(frozen=True)
class Sample:
    """A sample is what one request gave: an answer, or else an error."""

    answer: str | None = None
    confidence: float | None = None
    text: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    error: str = ""
    cause: Cause = "unreadable"
    cut_off: str | None = None
    unread: str = ""
    """This end of a reply may mean an answer, though none could be read."""
    why_unread: str = ""
    probabilities: Mapping[str, float] = field(default_factory=dict)


async def draw(task: Task, backend: Backend, seeds: Sequence[int | None]) -> list[Sample]:
    """Draw a sample for each seed, in the time that the task's earlier samples have left."""
    meter, timeout, width = task.meter, backend.agent.timeout, task.width
    started, left = time.monotonic(), timeout - (meter.seconds or 0)
    results: dict[int, Reply | Exception] = {}

    def deliver(number: int, result: Reply | Exception) -> None:
        results[number] = result
        meter.in_flight = min(len(seeds) - len(results), width)
        if isinstance(result, Reply):
            meter.replies.append(result)
            backend.spending.add(result.cost, result.input_tokens, result.output_tokens)
        elif isinstance(result, CallError) and result.billed:
            meter.broken_off += 1

    if left > 0:
        meter.in_flight = min(len(seeds), width)
        with suppress(TimeoutError):
            async with asyncio.timeout(left):
                await backend.sample(replace(task, deadline=started + left), seeds, deliver)
    meter.seconds = (meter.seconds or 0) + time.monotonic() - started
    late = CallError(f"timed out: no reply within {timeout:g} s. Raise the agent's timeout", "timeout")
    return [await _sample_of(results.get(number, late), task, backend) for number in range(len(seeds))]


def failed(error: Exception) -> Sample:
    if isinstance(error, CallError):
        return Sample(error=str(error), cause=error.cause)
    text = str(error) if isinstance(error, MarginError) else f"{type(error).__name__}: {error}".rstrip(": ")
    return Sample(error=text, cause=cause_of(error))


async def _sample_of(result: Reply | Exception, task: Task, backend: Backend) -> Sample:
    if isinstance(result, Exception):
        return failed(result)
    if result.answers is not None and task.request.asked:
        return picked(result.answers, task.request.asked)
    try:
        given = task.request.given_text
        if len(result.text) + len(given) > LONG:
            return cast(Sample, await call_function(_read, result, given, task, backend))
        return _read(result, given, task, backend)
    except Exception as error:  # This is a fault of the kind or its schema, and no outage.
        return replace(failed(error), cause="rejected")


def _read(reply: Reply, given: str, task: Task, backend: Backend) -> Sample:
    agent, kind = backend.agent, task.request.kind
    if reply.refusal:
        return Sample(error=f"the model refused: {reply.refusal}", cause="refused")
    if reply.broken_off:
        return Sample(error=f"the provider broke the reply off: {reply.broken_off}", cause="unavailable")
    if reply.unseen:
        return Sample(error=f"this model can't be sent the attachment ({reply.unseen})", cause="rejected")
    reading = read_reply(reply.text, kind, reply.tool_calls, given)
    if reading.error:
        return Sample(error=reading.error)
    if reply.cut_off:
        advice = backend.advice_on_cut_off(task.params)
        return Sample(
            error=f"the reply was cut off at its token limit. {advice}",
            cause="cut_off",
            cut_off=reading.text,
        )
    if not reply.text.strip() and not reply.tool_calls:
        return Sample(error="the reply was empty")
    if breach := breach_of_choice(reply.tool_calls, task.params):
        return Sample(error=breach)
    if reading.answer is None:
        start = scrub(reply.text[:2000], agent)[:120]
        if declines(reading.own_text):
            return Sample(error=f"the model refused: {start!r}", cause="refused")
        why = scrub(kind.why_unread(reading.text), agent)
        error = f"the reply holds no readable {kind.name} answer: {start!r}{why and '. '}{why}"
        stated = reading.confidence if agent.confidence == "verbalized" else None
        return Sample(
            error=error,
            confidence=stated,
            unread="" if reply.tool_calls else visible(reply.text)[-QUOTED:],
            why_unread=why,
        )
    sample = Sample(reading.answer, reading.confidence, reading.text, reply.tool_calls)
    if agent.confidence != "logprob":
        return sample
    tokens = () if reply.tool_calls else reply.tokens
    return replace(
        sample,
        confidence=confidence_in(tokens, reading, kind),
        probabilities=distribution_in(tokens, reading, kind),
    )


def picked(answers: Mapping[str, Mapping[str, Any]], asked: Asked) -> Sample:
    """Read a decision model's answer to one question."""
    answer = answers.get(asked.name)
    if not answer or answer.get("type") == "refusal":
        return Sample(error="the model refused the question, or left it out", cause="refused")
    try:
        chances = asked.question.distribution_in(answer)
    except ValueError as error:
        return Sample(error=f"the model's answer is impossible: {error}")
    label = max(chances, key=chances.__getitem__)
    return Sample(label, chances[label], label, probabilities=chances)
