"""A router's dealings with its store: off the event loop, and for many asks at once."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar, cast

from margin_agents._util.batches import Batches
from margin_agents._util.limiters import Slots
from margin_agents._util.threads import call_function
from margin_agents.errors import StoreError
from margin_agents.learning.agents.dawid_skene import WINDOW, LatestPeers, PeerScores, has_one_right_answer
from margin_agents.learning.exploration import PATIENCE
from margin_agents.learning.learner import Learner
from margin_agents.learning.routing.cost_controller import Pace, Pacer
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.records import Decision
from margin_agents.router.options import RouterOptions
from margin_agents.router.students import Students
from margin_agents.store import DecisionRecord, Store, upkeep
from margin_agents.store.database import Unreachable
from margin_agents.store.entries import Unanswered

ASK_THREADS = 8
FEEDBACK_THREADS = 128
"""Feedback has many threads of its own, since it may sit waiting for its scope or for a slow kind."""
REMEMBERED_SCOPES = 100_000
"""What is kept of each is small, and slow to work out again."""

T = TypeVar("T")


class ScopeState(NamedTuple):
    """What a decision needs to know of its scope."""

    learner: Learner
    may_explore: bool
    peers: PeerScores
    pacer: Pacer


@dataclass
class _Remembered:
    """What this process has worked out from a scope's latest decisions."""

    peers: LatestPeers = field(default_factory=LatestPeers)
    pacer: Pacer | None = None


class AsyncStore:
    """Concurrent asks in a scope share one read of its state, and one commit.

    A trip to the store for each would cost more than its own work: a flush to disk, and handing the GIL
    back and forth between cores at every call into the database.
    """

    def __init__(self, store: Store, options: RouterOptions) -> None:
        self._store, self._options, self._recorded = store, options, itertools.count(1)
        self._remembered = lru_cache(REMEMBERED_SCOPES)(lambda scope: _Remembered())
        self.students = Students(store, options)
        self._asks = asks = Slots(ASK_THREADS)
        self._feedback = Slots(FEEDBACK_THREADS)
        self._reads: Batches[None, ScopeState] = Batches(lambda scope, _: _off_loop(asks, self.state, scope))
        self._writes: Batches[DecisionRecord, None] = Batches(
            lambda _, records: _off_loop(asks, self._write, records)
        )

    def state(self, scope: str) -> ScopeState:
        learner = self._store.learner_for_deciding(scope)
        routes = strategy_of(self._options).asks_one and learner.outcomes > 0
        wanted = self._options["explore"] and (routes or learner.blind_spots.call_for_exploring)
        may_explore = wanted and self._store.has_feedback_within(scope, PATIENCE)
        return ScopeState(
            learner, may_explore, self._peers_of(scope, learner), self._pacer_of(scope, learner)
        )

    async def astate(self, scope: str) -> ScopeState:
        return await self._reads.join(scope, None)

    async def off_loop(self, work: Callable[..., T], *args: Any) -> T:
        return await _off_loop(self._asks, work, *args)

    def record(self, record: DecisionRecord) -> Decision:
        with _carrying(record.decision):
            self._write([record])
        return record.decision

    async def arecord(self, record: DecisionRecord, *, across_scopes: bool = False) -> Decision:
        """A request's questions each have a scope, and share a commit unless they must lock theirs."""
        with _carrying(record.decision):
            await self._writes.join(
                "" if across_scopes and not record.lesson else record.decision.scope, record
            )
        return record.decision

    async def unanswered(self, ask: Unanswered) -> None:
        with suppress(StoreError):  # The failures are what the caller needs to hear of.
            await self.off_loop(self._store.record_unanswered, ask)

    async def feedback(self, give: Callable[[], int]) -> int:
        return await _off_loop(self._feedback, give)

    def _peers_of(self, scope: str, learner: Learner) -> PeerScores:
        latest = self._remembered(scope).peers
        try:
            return latest.get(learner.roster.told, partial(self._store.observations, scope, WINDOW))
        except Unreachable:
            return latest.fitted or PeerScores()

    def _pacer_of(self, scope: str, learner: Learner) -> Pacer:
        if (remembered := self._remembered(scope)).pacer is None:
            latest = []
            with suppress(Unreachable):
                latest = self._store.observations(scope, 1) if self._options["cost_target"] else []
            pace = next((seen.pace for seen in latest if seen.pace), Pace())
            remembered.pacer = Pacer(pace, learner.outcomes)
        return remembered.pacer

    def _write(self, records: Sequence[DecisionRecord]) -> None:
        self._store.record(records)
        for new in records:
            self._remembered(new.decision.scope).peers.new_decisions += has_one_right_answer(
                new.observation.votes
            )
        if self._store.database.in_memory:
            for _ in records:
                if next(self._recorded) % (upkeep.MEMORY_BOUND // 10) == 0:
                    upkeep.keep_latest(self._store, upkeep.MEMORY_BOUND)


async def _off_loop(threads: Slots, work: Callable[..., T], *args: Any) -> T:
    async with threads.hold(1):
        return cast(T, await call_function(work, *args))


@contextmanager
def _carrying(decision: Decision) -> Iterator[None]:
    """The answer is paid for, so an error carries it, though without an id that can't take feedback."""
    try:
        yield
    except StoreError as error:
        raise StoreError(str(error), decision.model_copy(update={"id": ""})) from None
