"""Lets coroutines that need the same slow work share one run of it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Key = tuple[asyncio.AbstractEventLoop, str]


class Batches(Generic[Item, Result]):
    """One batch per name is at work at a time, while the next gathers. Nobody waits for a batch to fill."""

    def __init__(self, work: Callable[[str, list[Item]], Awaitable[Result]]) -> None:
        self._work = work
        # By loop too, so that each line is touched by one thread only.
        self._lines: dict[Key, dict[asyncio.Future[Result], Item]] = {}
        self._runs: set[asyncio.Future[Result]] = set()  # A loop holds its tasks only weakly.

    async def join(self, name: str, item: Item) -> Result:
        """Await the result or error of a run that starts after this call, with `item` among its items."""
        loop = asyncio.get_running_loop()
        key = loop, name
        if key not in self._lines:
            self._lines[key] = {}
            loop.call_soon(self._start, key)
        waiter: asyncio.Future[Result] = loop.create_future()
        self._lines[key][waiter] = item
        return await waiter

    def _start(self, key: Key) -> None:
        batch = {waiter: item for waiter, item in self._lines.pop(key).items() if not waiter.cancelled()}
        if batch:
            self._lines[key] = {}
            run = asyncio.ensure_future(self._work(key[1], list(batch.values())))
            self._runs.add(run)
            run.add_done_callback(partial(self._finish, key, list(batch)))

    def _finish(self, key: Key, waiters: list[asyncio.Future[Result]], run: asyncio.Future[Result]) -> None:
        self._runs.remove(run)
        error = None if run.cancelled() else run.exception()
        for waiter in waiters:
            if waiter.cancelled() or run.cancelled():
                waiter.cancel()
            elif error is None:
                waiter.set_result(run.result())
            else:
                waiter.set_exception(error)
        self._start(key)
