"""A router's dealings with its store: off the event loop, and for many asks at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from margin_agents._util.batches import Batches
from margin_agents._util.limiters import Slots
from margin_agents._util.threads import call_function
from margin_agents.errors import StoreError
from margin_agents.learning.feedback import DecisionRecord
from margin_agents.learning.learner import Learner
from margin_agents.records import Decision
from margin_agents.store import Store, rows, upkeep

THREADS = 8

T = TypeVar("T")


class AsyncStore:
    """Concurrent asks in a scope share one read of its state, and one commit.

    A trip to the store for each would cost more than its own work: a flush to disk, and handing the GIL
    back and forth between cores at every call into the database.
    """

    def __init__(self, store: Store, *, store_text: bool) -> None:
        self._store, self._store_text = store, store_text
        self._threads = Slots(THREADS)
        self._reads: Batches[None, Learner] = Batches(
            lambda scope, _: self.off_loop(store.learner_for_deciding, scope)
        )
        self._writes: Batches[rows.Entry, None] = Batches(
            lambda _, entries: self.off_loop(self._write, entries)
        )
        self._recorded = itertools.count(1)

    async def learner(self, scope: str) -> Learner:
        return await self._reads.join(scope, None)

    def record(self, case: DecisionRecord, *, answers: bool) -> Decision:
        with _carrying(case.decision):
            self._write([rows.entry_of(case, answers=answers, text=self._store_text)])
        return case.decision

    async def arecord(self, case: DecisionRecord, *, answers: bool) -> Decision:
        entry = rows.entry_of(case, answers=answers, text=self._store_text)
        with _carrying(case.decision):
            await self._writes.join(case.decision.scope, entry)
        return case.decision

    async def off_loop(self, store_work: Callable[..., T], *args: Any) -> T:
        async with self._threads.hold(1):
            return cast(T, await call_function(store_work, *args))

    def _write(self, entries: Sequence[rows.Entry]) -> None:
        self._store.record(entries)
        if self._store.database.in_memory:
            for _ in entries:
                if next(self._recorded) % (upkeep.MEMORY_BOUND // 10) == 0:
                    upkeep.keep_latest(self._store, upkeep.MEMORY_BOUND)


@contextmanager
def _carrying(decision: Decision) -> Iterator[None]:
    """The answer is paid for, so an error carries it, though without an id that can't take feedback."""
    try:
        yield
    except StoreError as error:
        raise StoreError(str(error), decision.model_copy(update={"id": ""})) from None
