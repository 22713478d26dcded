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

from margin_agents.store import codec, writes
from margin_agents.store.metrics import Tally
from margin_agents.store.schema import tallies
from margin_agents.store.writes import Write, insert

HOUR = 3600
LOOSE, WIDTHS = 0, (32 * 24, 24, 1)
"""A row covers so many hours."""
FOLD_EVERY = 64
_LOCK = 0x4D415249

_OF_WIDTH = sa.and_(tallies.c.scope == sa.bindparam("of"), tallies.c.width == sa.bindparam("wide"))
_READ = sa.select(tallies).where(
    tallies.c.scope.in_(sa.bindparam("scopes", expanding=True)),
    tallies.c.width == sa.bindparam("wide"),
    tallies.c.hour.between(sa.bindparam("first"), sa.bindparam("last")),
)
_ALL = sa.select(tallies).where(_OF_WIDTH)
_DROP = tallies.delete().where(
    tallies.c.scope == sa.bindparam("of"),
    tallies.c.width == sa.bindparam("wide"),
    tallies.c.hour == sa.bindparam("at"),
    tallies.c.part.in_(sa.bindparam("parts", expanding=True)),
)


def loose(scope: str, hour: int, tally: Tally) -> Write:
    return _row(scope, LOOSE, hour, tally, secrets.randbits(62))


def is_fold_due(new_rows: int) -> bool:
    return secrets.randbelow(FOLD_EVERY) < new_rows


def read(connection: sa.Connection, scopes: Sequence[str], edges: Sequence[int]) -> dict[str, list[Tally]]:
    """Give each scope a tally for each span between two `edges`, which are hours since 1970."""

    def rows_of(width: int, first: int, last: int) -> Sequence[Any]:
        return connection.execute(
            _READ, {"scopes": scopes, "wide": width, "first": first, "last": last}
        ).all()

    loose = rows_of(LOOSE, edges[0], edges[-1])
    found: dict[str, list[Tally]] = {scope: [] for scope in scopes}
    for start, end in pairwise(edges):
        rows = [row for row in loose if start <= row.hour < end]
        for width, first, last in _cover(start, end, WIDTHS):
            rows += rows_of(width, first, last)
        for own in found.values():
            own.append(Tally())
        for row in rows:
            found[row.scope][-1].update(codec.read_tally(row.sums))
    return found


def first_hour(connection: sa.Connection, scope: str) -> int | None:
    earliest = sa.select(sa.func.min(tallies.c.hour)).where(_OF_WIDTH)
    hours = (connection.scalar(earliest, {"of": scope, "wide": width}) for width in (LOOSE, 1))
    return min((hour for hour in hours if hour is not None), default=None)


def _cover(start: int, end: int, widths: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Cover these hours with the fewest rows. Give each width, and where its first and last rows begin."""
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


def fold(connection: sa.Connection, scope: str) -> None:
    """Add the loose rows to the others, unless another transaction is at it."""
    if connection.dialect.name == "postgresql":
        numbers = (sa.cast(number, sa.Integer) for number in (_LOCK, zlib.crc32(scope.encode()) >> 1))
        if not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(*numbers))):
            return
    old = list(connection.execute(_ALL, {"of": scope, "wide": LOOSE}))
    new: defaultdict[tuple[int, int], Tally] = defaultdict(Tally)
    with suppress(codec.Unreadable):  # `status` reports it, and no decision should fail over it.
        for hour in {row.hour for row in old}:
            change = _summed([row for row in old if row.hour == hour])
            for width in WIDTHS:
                new[width, hour // width * width].update(change)
        for (width, hour), tally in new.items():
            asked = {"scopes": [scope], "wide": width, "first": hour, "last": hour}
            rows = connection.execute(_READ, asked).all()
            tally.update(_summed(rows))
            old += rows
        parts = defaultdict(list)
        for row in old:
            parts[row.width, row.hour].append(row.part)
        for (width, hour), own in parts.items():
            connection.execute(_DROP, {"of": scope, "wide": width, "at": hour, "parts": own})
        writes.send(connection, [_row(scope, width, hour, tally) for (width, hour), tally in new.items()])


def _summed(rows: Sequence[Any]) -> Tally:
    total = Tally()
    for row in rows:
        total.update(codec.read_tally(row.sums))
    return total


def _row(scope: str, width: int, hour: int, tally: Tally, part: int = 0) -> Write:
    sums = codec.tally_text(tally)
    return insert(tallies, {"scope": scope, "width": width, "hour": hour, "part": part, "sums": sums})
