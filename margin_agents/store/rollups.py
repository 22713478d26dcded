"""The sums of each scope by the hour, so that a period costs the same however many decisions it has.

A write appends a loose row with its change, and so waits for no other. Now and then one of them folds the
loose rows into those of the hour, the day and the 32 days.
"""

import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from margin_agents.learning.observation import Grades
from margin_agents.store import codec
from margin_agents.store.entries import DecisionRecord, StoredDecision
from margin_agents.store.metrics import Tally, state_of, tally_of
from margin_agents.store.schema import decisions, tallies

HOUR = 3600
LOOSE, WIDTHS = 0, (32 * 24, 24, 1)
"""In hours."""
FOLD_EVERY = 64
_LOCK = 0x4D415249

_OF_WIDTH = sa.and_(tallies.c.scope == sa.bindparam("of"), tallies.c.width == sa.bindparam("wide"))
_READ = sa.select(tallies).where(
    _OF_WIDTH, tallies.c.hour.between(sa.bindparam("first"), sa.bindparam("last"))
)
_ALL = sa.select(tallies).where(_OF_WIDTH)
_APPEND = tallies.insert()
_DROP = tallies.delete().where(
    _OF_WIDTH, tallies.c.hour == sa.bindparam("at"), tallies.c.part == sa.bindparam("numbered")
)
_SET_STATE = decisions.update().where(decisions.c.id == sa.bindparam("of")).values(state=sa.bindparam("to"))


class Changes:
    """Those of one transaction."""

    def __init__(self) -> None:
        self._by_hour: defaultdict[tuple[str, int], Tally] = defaultdict(Tally)
        self._states: list[dict[str, str]] = []

    def at(self, scope: str, time: float) -> Tally:
        return self._by_hour[scope, int(time // HOUR)]

    def replace(self, stored: StoredDecision, record: DecisionRecord, grades: Grades | None) -> None:
        """A decision without a state is from an older release, and has not been counted yet."""
        tally = self.at(record.decision.scope, stored.record.time)
        tally.update(tally_of(record, grades))
        if stored.state:
            tally.subtract(tally_of(stored.record, stored.grades))
        if (state := state_of(record, grades)) != stored.state:
            self.set_state(record.decision.id, state)

    def set_state(self, decision: str, state: str) -> None:
        self._states.append({"of": decision, "to": state})

    def save(self, connection: sa.Connection) -> None:
        if self._states:
            connection.execute(_SET_STATE, self._states)
        part = secrets.randbits(62)
        rows = [_row(scope, LOOSE, hour, one, part) for (scope, hour), one in self._by_hour.items()]
        if rows:
            connection.execute(_APPEND, rows)
        if part % FOLD_EVERY < len(rows):
            for scope in {scope for scope, _ in self._by_hour}:
                with suppress(codec.Unreadable):  # which `status` reports, and no decision should fail over
                    _fold(connection, scope)


def read(connection: sa.Connection, scope: str, edges: Sequence[int]) -> list[Tally]:
    """One for each span between two `edges`, which are hours since 1970."""
    loose = connection.execute(_ALL, {"of": scope, "wide": LOOSE}).all()
    found = []
    for start, end in pairwise(edges):
        rows = [row for row in loose if start <= row.hour < end]
        for width, first, last in _cover(start, end, WIDTHS):
            rows += connection.execute(_READ, {"of": scope, "wide": width, "first": first, "last": last})
        found.append(_summed(rows))
    return found


def first_hour(connection: sa.Connection, scope: str) -> int | None:
    earliest = sa.select(sa.func.min(tallies.c.hour)).where(_OF_WIDTH)
    hours = (connection.scalar(earliest, {"of": scope, "wide": width}) for width in (LOOSE, 1))
    return min((hour for hour in hours if hour is not None), default=None)


def _cover(start: int, end: int, widths: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The fewest rows that make up these hours: their width, and where the first and the last begin."""
    if start >= end:
        return
    width, *narrower = widths
    first, stop = -(-start // width) * width, end // width * width
    if first >= stop:
        yield from _cover(start, end, narrower)
        return
    yield width, first, stop - width
    yield from _cover(start, first, narrower)
    yield from _cover(stop, end, narrower)


def _fold(connection: sa.Connection, scope: str) -> None:
    """Unless another transaction is at it."""
    if connection.dialect.name == "postgresql":
        numbers = (sa.cast(one, sa.Integer) for one in (_LOCK, zlib.crc32(scope.encode()) >> 1))
        if not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(*numbers))):
            return
    old = list(connection.execute(_ALL, {"of": scope, "wide": LOOSE}))
    new: defaultdict[tuple[int, int], Tally] = defaultdict(Tally)
    for hour in {row.hour for row in old}:
        change = _summed([row for row in old if row.hour == hour])
        for width in WIDTHS:
            new[width, hour // width * width].update(change)
    for (width, hour), tally in new.items():
        rows = connection.execute(_READ, {"of": scope, "wide": width, "first": hour, "last": hour}).all()
        tally.update(_summed(rows))
        old += rows
    connection.execute(
        _DROP, [{"of": scope, "wide": row.width, "at": row.hour, "numbered": row.part} for row in old]
    )
    connection.execute(_APPEND, [_row(scope, width, hour, one) for (width, hour), one in new.items()])


def _summed(rows: Sequence[Any]) -> Tally:
    total = Tally()
    for row in rows:
        total.update(codec.read_tally(row.sums))
    return total


def _row(scope: str, width: int, hour: int, tally: Tally, part: int = 0) -> dict[str, Any]:
    return {"scope": scope, "width": width, "hour": hour, "part": part, "sums": codec.tally_text(tally)}
