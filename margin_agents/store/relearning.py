"""Learning a log again, as for a correction or a prune, while others go on writing to it."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.learning.learner import Learner
from margin_agents.store import log, writes
from margin_agents.store.cache import Cached
from margin_agents.store.database import Database
from margin_agents.store.schema import checkpoints, events

RECENT = 32
"""So many of the latest learners are kept, since that is where other amendments mostly fall."""

_first = events.alias("first")
# A rebuild amends everything, and so may have the amendment of a decision that is now pruned.
_EARLIEST_AMENDED = (
    sa.select(sa.func.min(sa.func.coalesce(_first.c.number, 0)))
    .select_from(events)
    .outerjoin(_first, sa.and_(_first.c.decision == events.c.decision, _first.c.type == "outcome"))
    .where(events.c.scope == sa.bindparam("scope"), events.c.number > sa.bindparam("seen"))
    .where(events.c.type.in_(("addition", "correction", "rebuild")))
)


@dataclass
class Relearning:
    """`catch_up` does the work with no lock. Under the lock, `finish` adds the few events that came since."""

    scope: str
    since: int
    """This is the first event whose lesson is in doubt."""
    amended: dict[str, Grades] = field(default_factory=dict)
    """These grades go by decision, and are yet to be logged."""
    erased: Collection[str] = ()
    """These decisions are about to be deleted, and teach nothing."""
    until: int | None = None
    """Learning stops at this event, or else at the end of the log."""
    _learners: dict[int, Learner] = field(default_factory=dict)
    """They go by event. The first one, those at checkpoints and the latest ones are kept."""
    _seen: int = 0

    @property
    def learner(self) -> Learner:
        return self._learners[max(self._learners)]

    def start_from(self, earlier: Cached | None) -> None:
        """Spare the way from the last checkpoint, with a learner that was current after a later event."""
        if earlier and earlier.last_event >= self.since - self.since % log.CHECKPOINT_EVERY:
            self._learners, self._seen = {earlier.last_event: earlier.learner}, earlier.last_event

    def catch_up(self, database: Database) -> None:
        while True:
            with database.snapshot() as connection:
                done, last = self._rewind(connection)
                end = min(done + log.CHECKPOINT_EVERY, last)
                page = log.page(connection, self.scope, done, end)
            self._learn(page, end)
            if end == last:
                return

    def finish(self, connection: sa.Connection, most: int) -> bool:
        """Learn the rest, unless that is over `most` events."""
        done, last = self._rewind(connection)
        if 0 < last - done <= most:
            self._learn(log.page(connection, self.scope, done, last), last)
        return last - done <= most

    def replace_checkpoints(self, connection: sa.Connection) -> None:
        after = max(min(self._learners), log.bounds(connection, self.scope)[0])
        connection.execute(
            checkpoints.delete().where(checkpoints.c.scope == self.scope, checkpoints.c.number > after)
        )
        due = [number for number in self._learners if number > after and number % log.CHECKPOINT_EVERY == 0]
        writes.send(
            connection, [log.checkpoint(self.scope, number, self._learners[number]) for number in due]
        )

    def _rewind(self, connection: sa.Connection) -> tuple[int, int]:
        """Drop what others have amended or pruned meanwhile. Return the event reached, and the last."""
        start, last = log.bounds(connection, self.scope)
        if self._learners and last > self._seen:
            amended = connection.scalar(_EARLIEST_AMENDED, {"scope": self.scope, "seen": self._seen})
            if amended is not None:
                self._learners = {number: own for number, own in self._learners.items() if number < amended}
        self._seen = last
        if max(self._learners, default=-1) < start:
            number, learner = log.checkpoint_by(connection, self.scope, max(self.since - 1, start))
            self._learners = {number: learner}
        return max(self._learners), last if self.until is None else max(self.until, start)

    def _learn(self, page: list[Any], end: int) -> None:
        learner, origin = self.learner, min(self._learners)
        for event in page:
            learner = self._learners[event.number] = learner.copy()
            if (decision := event.decision or event.about) not in self.erased:
                log.learn(learner, event, self.amended.get(decision))
            time.sleep(0)  # Other threads would starve for the GIL, perhaps while they hold a lock.
            old = event.number - RECENT
            if old > origin and old % log.CHECKPOINT_EVERY:
                self._learners.pop(old, None)
        self._learners[end] = learner
