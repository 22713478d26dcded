import asyncio

import pytest

from margin_agents import NoAnswerError, Router
from tests.support.agents import Puppet, causes, eventually, pool
from tests.support.loopback import Reply


def tripped(down, **options):
    router = Router(pool(Puppet("up"), down), **options)
    for _ in range(3):
        router.ask("?")
    return router


def test_an_agent_that_is_down_is_left_out_and_probed_while_nobody_waits():
    router = tripped(down := Puppet("down", ConnectionError("no route")))
    down.hangs, down.reply = True, "Answer: 4"
    decisions = [router.ask("?") for _ in range(30)]
    assert all(causes(one) == {"down": "left_out"} for one in decisions)
    assert "no route" in decisions[0].failures[0].error
    assert (down.calls, down.in_flight) == (4, 1)
    down.hangs = False
    eventually(lambda: not router.ask("?").failures)


def test_it_comes_back_where_each_ask_has_a_loop_of_its_own():
    router = tripped(down := Puppet("down", ConnectionError()))
    down.hangs, down.reply = True, "Answer: 4"
    for _ in range(30):
        asyncio.run(router.aask("?"))
    eventually(lambda: down.in_flight)
    down.hangs = False
    eventually(lambda: not asyncio.run(router.aask("?")).failures)


def test_if_all_are_out_all_are_tried():
    router = Router(pool(a := Puppet("a", OSError()), b := Puppet("b", OSError())))
    for _ in range(5):
        with pytest.raises(NoAnswerError):
            router.ask("?")
    b.reply = "Answer: 5"
    assert (router.ask("?").agent, a.calls) == ("b", 6)


@pytest.mark.parametrize(
    ("reply", "cause", "trips"),
    [
        (Reply(status=503), "unavailable", True),
        (Reply(status=429), "rate_limit", True),
        (Reply(status=401), "access", True),
        (Reply(delay=60), "timeout", True),
        (Reply(status=400), "rejected", False),
        (Reply("no number here"), "unreadable", False),
        (Reply("Answer: 4", cut_off=True), "cut_off", False),
    ],
)
def test_only_an_outage_trips_it(server, reply, cause, trips):
    server.script("m", reply)
    agent = server.agent("openai/m", name="m", retries=0, timeout=0.1 if reply.delay else 60)
    router = Router([Puppet("up").agent, agent])
    seen = [causes(router.ask("?", kind="number", key="k"))["m"] for _ in range(4)]
    assert seen == [cause] * 3 + ["left_out" if trips else cause]
    assert causes(router.decisions("k")[0]) == {"m": cause}


def test_hung_calls_leave_slots_for_the_others():
    hung, a, b = Puppet("hung", hangs=True), Puppet("a"), Puppet("b")
    router = Router(pool(hung, a, b), concurrency=6)

    async def main():
        asks = []
        for number in range(1, 21):  # one by one, so that the hung agent meets free slots
            asks.append(asyncio.create_task(router.aask("?")))
            await asyncio.to_thread(eventually, lambda number=number: a.calls == b.calls == number)
        assert hung.in_flight == 4
        hung.hangs = False
        await asyncio.gather(*asks)

    asyncio.run(main())


def test_calls_that_queue_for_a_hung_agent_are_dropped_when_it_trips():
    hung = Puppet("hung", hangs=True, timeout=0.2)
    router = Router(pool(hung, Puppet("a")), concurrency=4)

    async def main():
        return await asyncio.gather(*(router.aask("?") for _ in range(40)))

    assert sum(causes(one)["hung"] == "left_out" for one in asyncio.run(main())) >= 30
