"""A queue for scarce things that, unlike asyncio's semaphore, is shared by all threads and event loops."""

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from margin_agents._util.threads import after_fork

Claim = TypeVar("Claim")


@dataclass(eq=False)
class Ticket(Generic[Claim]):
    claim: Claim
    admitted: Future[None] = field(default_factory=Future)
    overtaken: int = 0


class Limiter(Generic[Claim]):
    """Subclasses say in `next_up` which waiting claim may go in beside those that are held."""

    def __init__(self) -> None:
        self.reset()
        _limiters.add(self)

    def reset(self) -> None:
        # Re-entrant, because the garbage collector may close an abandoned holder at any point.
        self._lock = threading.RLock()
        self.waiting: deque[Ticket[Claim]] = deque()
        self.held: list[Ticket[Claim]] = []

    def next_up(self) -> Ticket[Claim] | None:
        raise NotImplementedError

    @asynccontextmanager
    async def hold(self, claim: Claim) -> AsyncIterator[None]:
        ticket = Ticket(claim)
        try:
            with self._lock:
                self.waiting.append(ticket)
                self._admit()
            if not ticket.admitted.done():
                await asyncio.wrap_future(ticket.admitted)
            yield
        finally:
            with self._lock:
                (self.held if ticket in self.held else self.waiting).remove(ticket)
                self._admit()

    def _admit(self) -> None:
        while self.waiting and (ticket := self.next_up()):
            self.waiting.remove(ticket)
            self.held.append(ticket)
            if ticket.admitted.set_running_or_notify_cancel():
                ticket.admitted.set_result(None)


class Slots(Limiter[int]):
    """First come, first served. A claim is a number of slots, which are taken together."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def next_up(self) -> Ticket[int] | None:
        first = self.waiting[0]
        return first if first.claim + sum(ticket.claim for ticket in self.held) <= self.size else None


def _reset_all() -> None:
    for limiter in _limiters:
        limiter.reset()


_limiters: weakref.WeakSet[Limiter] = weakref.WeakSet()  # type: ignore[type-arg]
after_fork(_reset_all)
