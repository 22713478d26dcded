"""The innermost call: from an agent's samples to its `Response` or `Failure`."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.answers.comparison.base import Comparison
from margin_agents.pool import consistency
from margin_agents.pool.backends.base import Backend, Reply
from margin_agents.pool.prompts import Prompts
from margin_agents.pool.samples import Sample, draw, picked
from margin_agents.pool.task import Result, Task
from margin_agents.records import Response, question_in


async def by_one_reply(task: Task, backend: Backend, prompts: Prompts) -> Result:
    """Ask once, and once more if the reply may mean an answer that can't be read."""
    [sample] = await draw(task, backend, [None])
    has_time = backend.agent.timeout > (task.meter.seconds or 0)
    if sample.unread and has_time and not task.on_text and (task.permit is None or await task.permit()):
        follow_up = task.request.kind.follow_up(sample.unread)
        again = [
            {"role": "assistant", "content": sample.unread},
            {"role": "user", "content": follow_up or f"{prompts.text('again')} {sample.why_unread}".strip()},
        ]
        [second] = await draw(replace(task, messages=[*task.messages, *again]), backend, [None])
        if follow_up or second.answer is not None or second.cause == "refused":
            kept = sample.confidence if second.confidence is None else second.confidence
            sample = replace(second, confidence=kept)
    return _result(sample, task, backend)


async def by_sampling(task: Task, backend: Backend) -> Result:
    """Take the agreement between several samples as the confidence."""
    agent, request, task = backend.agent, task.request, replace(task, on_text=None)
    comparison = request.kind.comparison(question_in(request.messages))
    # Each sample has a seed of its own, because under a shared one they would all be the same.
    seed = task.params.get("seed", request.seed)
    seeds = random.Random(None if seed is None else f"{seed} {agent.name}").sample(
        range(2**31), agent.samples
    )
    by_majority = agent.agreement == "majority"
    first = consistency.first_round(len(seeds)) if request.stop_early and by_majority else len(seeds)
    samples = await draw(task, backend, seeds[:first])
    groups = await _groups(samples, comparison)
    if first < len(seeds) and not consistency.unanimous(groups):
        samples += await draw(task, backend, seeds[first:])
        groups = await _groups(samples, comparison)
    likenesses = comparison.likenesses(_answered(samples), [group for group in groups if group is not None])
    alike = consistency.partial_agreement(groups, likenesses)
    chosen = consistency.most_common(groups, alike) if by_majority else 0
    same = consistency.share(groups.count(groups[chosen]), len(groups), after_split=first < len(groups))
    measured = replace(samples[chosen], confidence=min(same + alike[chosen] / len(groups), 1))
    return _result(measured, task, backend, samples=[sample.answer for sample in samples])


def result_in(reply: Reply, task: Task, backend: Backend) -> Result:
    """Read the task's answer from a reply that another task's call has brought."""
    assert task.request.asked
    return _result(picked(reply.answers or {}, task.request.asked), task, backend)


def _answered(samples: Sequence[Sample]) -> list[Response]:
    """Return the samples that have an answer, each named by its index."""
    return [
        Response(agent=str(number), answer=sample.answer, text=sample.text, tool_calls=sample.tool_calls)
        for number, sample in enumerate(samples)
        if sample.answer is not None
    ]


async def _groups(samples: Sequence[Sample], comparison: Comparison) -> list[int | None]:
    if not (responses := _answered(samples)):
        return [None] * len(samples)
    group = comparison.group
    numbers = iter(await call_function(group, responses) if comparison.kind.slow else group(responses))
    return [None if sample.answer is None else next(numbers) for sample in samples]


def _result(sample: Sample, task: Task, backend: Backend, **fields: Any) -> Result:
    if sample.answer is None:
        return task.meter.failure(sample.error, sample.cause, sample.cut_off)
    stored = task.request.asked.stored_labels if task.request.asked else {}
    chances = {stored.get(label, label): chance for label, chance in sample.probabilities.items()}
    return Response(
        agent=backend.agent.name,
        answer=stored.get(sample.answer, sample.answer),
        confidence=sample.confidence,
        probabilities=chances or None,
        source="distribution" if backend.decides else backend.agent.confidence,
        text=sample.text,
        tool_calls=sample.tool_calls,
        version=backend.version,
        **fields,
        **task.meter.usage(),
    )
