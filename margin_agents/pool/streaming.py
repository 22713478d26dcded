"""The wrapper that shows a reply while it is written."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from margin_agents.answers.parsing.streaming import ReplyStream
from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import cut_at
from margin_agents.pool.task import Call, OnText, Result, Task


class _UntilStop:
    """A model may not take `stop`, so this holds back whatever may turn out to begin one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._held, self._has_stopped = [stop for stop in stops if stop], "", False

    def feed(self, piece: str) -> str:
        if self._has_stopped:
            return ""
        text = self._held + piece
        if (before := cut_at(text, self._stops)) != text:
            self._has_stopped = True
            return before
        starts = range(max(len(text) - max(map(len, self._stops), default=0), 0), len(text))
        end = next(
            (at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text)
        )
        self._held = text[end:]
        return text[:end]


def streamed(call: Call, show: OnText) -> Call:
    """Pass the text on without its reasoning and confidence, on the caller's loop, until the call ends."""

    async def wrapper(task: Task, agent: Agent) -> Result:
        loop, running, ended = asyncio.get_running_loop(), asyncio.current_task(), asyncio.Event()
        stream, until_stop = ReplyStream(task.request.given_text), _UntilStop(task.params.get("stop", ()))

        def feed(piece: str) -> None:
            if ended.is_set() or (running and running.cancelling()):
                return
            if text := stream.feed(until_stop.feed(piece)):
                show(text)

        try:
            return await call(
                replace(task, on_text=lambda piece: loop.call_soon_threadsafe(feed, piece)), agent
            )
        finally:
            loop.call_soon(ended.set)  # This runs after the pieces that are still on their way.

    return wrapper
