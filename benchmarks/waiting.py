"""What a hung provider costs the others, and how soon a route shows its first token."""

import asyncio
import statistics
import sys
import time

from margin_agents import Router
from margin_agents.langchain import ChatMargin
from margin_agents.pool.backends.litellm import load_litellm
from tests.support.loopback import Loopback, Reply

DELAY, TIMEOUT = 0.2, 3
ASKS_TO_RECOVER, BURST = 10, 96
STREAMS, WARM_UP = 30, 5


async def seconds(router, asks):
    start = time.perf_counter()
    await asyncio.gather(*(router.aask("What is 6 * 7?") for _ in range(asks)))
    return time.perf_counter() - start


async def throughput_with_one_hung(server):
    """Over that of the healthy pool: one ask after another, and in a burst."""
    router = Router([server.agent(f"openai/{name}", timeout=TIMEOUT) for name in "abc"])

    async def measure():
        for _ in range(ASKS_TO_RECOVER):
            await seconds(router, 1)
        return sum([await seconds(router, 1) for _ in range(20)]), await seconds(router, BURST)

    healthy = await measure()
    server.script("c", Reply(delay=600))
    hung = await measure()
    router.close()
    return [before / after for before, after in zip(healthy, hung, strict=True)]


async def time_to_first_token(server):
    """Over that of a bare LiteLLM stream."""
    litellm, messages = load_litellm(), [{"role": "user", "content": "Hi"}]
    llm = ChatMargin([server.agent(f"openai/{name}") for name in "ab"], strategy="route")

    async def bare():
        async for chunk in await litellm.acompletion(
            "openai/a", messages, stream=True, **server.options("openai")
        ):
            yield chunk.choices[0].delta.content

    async def ours():
        async for chunk in llm.astream(messages):
            yield chunk.content

    async def first(stream):
        start = time.perf_counter()
        return [time.perf_counter() - start async for text in stream if text][0]  # noqa: RUF015

    times = [(await first(bare()), await first(ours())) for _ in range(WARM_UP + STREAMS)][WARM_UP:]
    theirs, own = map(statistics.median, zip(*times, strict=True))
    return own / theirs


def main():
    with Loopback(
        Reply("Hello there, it is 42.\nConfidence: 90%", delay=DELAY, pause=0.02), record=False
    ) as server:
        in_turn, at_once = asyncio.run(throughput_with_one_hung(server))
        first = asyncio.run(time_to_first_token(server))
    print(f"throughput, one of three hung: {in_turn:.2f} in turn, {at_once:.2f} in a burst; at least 0.8")
    print(f"time to the first token: {first:.2f}; target at most 1.2")
    return int(min(in_turn, at_once) < 0.8 or first > 1.2)


if __name__ == "__main__":
    sys.exit(main())
