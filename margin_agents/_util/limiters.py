"""A queue for scarce things that, unlike asyncio's semaphore, is shared by all threads and event loops."""

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import AsyncIterator, Collection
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
    """Slots go to whoever came first. A claim is a number of slots, which are taken together."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def next_up(self) -> Ticket[int] | None:
        first = self.waiting[0]
        return first if first.claim + sum(ticket.claim for ticket in self.held) <= self.size else None


class FairSlots(Limiter[tuple[str, int]]):
    """A claim is an owner and a number of slots. An owner who never gives any back can't stop the others."""

    def __init__(self, size: int, owners: Collection[str]) -> None:
        super().__init__()
        self.size, self._owners = size, owners
        self._kept = max(size // (2 * len(owners)), size >= len(owners)) if owners else 0
        """So many are kept for each owner, even an idle one. The rest are lent to whoever needs them."""

    def next_up(self) -> Ticket[tuple[str, int]] | None:
        """Whoever holds fewest goes first."""
        held = dict.fromkeys(self._owners, 0)
        for owner, count in (ticket.claim for ticket in self.held):
            held[owner] += count
        if not (free := self.size - sum(held.values())):
            return None
        oldest: dict[str, Ticket[tuple[str, int]]] = {}
        for ticket in self.waiting:
            oldest.setdefault(ticket.claim[0], ticket)
            if len(oldest) == len(held):
                break
        kept = sum(max(self._kept - count, 0) for count in held.values())
        for ticket in sorted(oldest.values(), key=lambda ticket: held[ticket.claim[0]]):
            owner, count = ticket.claim
            if count <= free - (kept - max(self._kept - held[owner], 0) if held[owner] else 0):
                return ticket
            if not held[owner]:  # Otherwise small claims could keep a large one out for ever.
                free = min(free, kept)
        return None


def _reset_all() -> None:
    for limiter in _limiters:
        limiter.reset()


_limiters: weakref.WeakSet[Limiter] = weakref.WeakSet()  # type: ignore[type-arg]
after_fork(_reset_all)
