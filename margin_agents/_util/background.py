"""Work that goes on after the call that began it has returned."""

import asyncio
import logging
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, TypeVar

from margin_agents._util.threads import background_loop, running_loop

T = TypeVar("T")

_log = logging.getLogger("margin_agents")


class _Job(NamedTuple):
    label: str
    loop: asyncio.AbstractEventLoop


class Background:
    def __init__(self) -> None:
        self._jobs: dict[Future[Any], _Job] = {}
        self._callers_loop: asyncio.AbstractEventLoop | None = None
        self._loops_end = False

    def start(self, work: Coroutine[Any, Any, T], label: str, *, here: bool) -> Future[T]:
        """Set `here` if the work may use what belongs to the running loop, such as a user's HTTP client.

        A caller who runs each ask on a new loop has no such things, and the work would end with the loop.
        """
        self._loops_end |= bool(self._callers_loop and self._callers_loop.is_closed())
        self._callers_loop = asyncio.get_running_loop()
        loop = self._callers_loop if here and not self._loops_end else background_loop()
        future = asyncio.run_coroutine_threadsafe(work, loop)
        self._jobs[future] = _Job(label, loop)
        future.add_done_callback(self._end)
        return future

    def count(self, label: str) -> int:
        return sum(job.label == label and not job.loop.is_closed() for job in list(self._jobs.values()))

    def finish(self, label: str, seconds: float) -> None:
        """Wait that long for the jobs with this label, unless waiting would block them. Cancel the rest."""
        jobs = {future: job for future, job in list(self._jobs.items()) if job.loop.is_running()}
        wait(
            [future for future, job in jobs.items() if job.label == label and job.loop is not running_loop()],
            seconds,
        )
        for future in jobs:
            future.cancel()

    def _end(self, future: Future[Any]) -> None:
        del self._jobs[future]
        if not future.cancelled() and (error := future.exception()):
            _log.warning("Work in the background failed. %s: %s", type(error).__name__, error)
