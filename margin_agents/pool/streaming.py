"""The wrapper that shows a reply while it is written."""

import asyncio
from dataclasses import replace

from margin_agents.answers.parsing.streaming import ReplyStream
from margin_agents.pool.agent import Agent
from margin_agents.pool.task import Call, OnText, Result, Task


def streamed(call: Call, show: OnText) -> Call:
    """Pass the text on without its reasoning and confidence, on the caller's loop, until the call ends."""

    async def wrapper(task: Task, agent: Agent) -> Result:
        loop, running, stream = asyncio.get_running_loop(), asyncio.current_task(), ReplyStream()
        ended = asyncio.Event()

        def feed(piece: str) -> None:
            if not (ended.is_set() or (running and running.cancelling())) and (text := stream.feed(piece)):
                show(text)

        try:
            return await call(
                replace(task, on_text=lambda piece: loop.call_soon_threadsafe(feed, piece)), agent
            )
        finally:
            loop.call_soon(ended.set)  # behind the pieces that are still on their way

    return wrapper
