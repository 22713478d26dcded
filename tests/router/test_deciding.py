import asyncio

import pytest

from margin_agents import Agent, Router
from tests.support.simulation import World, accuracy, counts


def cascade(seed):
    world = World(a=0.9, b=0.8, c=0.7)
    decisions = world.play(Router(list(map(world.agent, "abc")), strategy="cascade", seed=seed), 40)
    assert len(world.calls) == sum(len(decision.responses) for decision in decisions)
    return world.calls


@pytest.mark.slow
def test_a_seed_reproduces_a_cascade():
    assert cascade(1) == cascade(1) != cascade(2)


def test_the_cascade_goes_past_a_failing_agent():
    world = World(b=1.0)
    router = Router([world.agent("a"), world.agent("b")], strategy="cascade", seed=0)
    assert accuracy(world.play(router, 10)) == 1
    assert counts(router) == {"a": 0, "b": 10}


def late(name, reply, seconds):
    async def answer(messages):
        await asyncio.sleep(seconds)
        return reply

    return Agent(answer, name=name)


def test_responses_and_failures_keep_the_pools_order_whoever_is_quick():
    decision = Router([late("a", "x", 0.03), late("b", "", 0.02), late("c", "y", 0), late("d", "", 0)]).ask(
        "?"
    )
    assert [one.agent for one in [*decision.responses, *decision.failures]] == ["a", "c", "b", "d"]


async def test_a_cancelled_ask_cancels_its_calls():
    started, ended = asyncio.Event(), asyncio.Event()

    async def hanging(messages):
        started.set()
        try:
            await asyncio.sleep(600)
        finally:
            ended.set()

    asking = asyncio.create_task(Router([late("a", "x", 0), Agent(hanging, name="b")]).aask("?"))
    await started.wait()
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    await asyncio.wait_for(ended.wait(), 30)
