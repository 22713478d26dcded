"""Reads for people who watch a store. Each costs the same however many decisions there are."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlalchemy as sa

from margin_agents.learning.observation import Grades
from margin_agents.store import codec, log, queries, rollups
from margin_agents.store.entries import RecentDecision, State, StoredDecision
from margin_agents.store.metrics import POOL, Tally
from margin_agents.store.schema import decisions, events
from margin_agents.store.store import Store, recent_in

AT_ONCE = 250
PAUSE_SECONDS = 0.01
"""Between the steps of long work. SQLite has no queue, so other processes need a gap in which to get in."""

_OF_SCOPE = decisions.c.scope == sa.bindparam("scope")
_UNCOUNTED = sa.select(decisions.c.id, decisions.c.time).where(_OF_SCOPE, decisions.c.state.is_(None))
_LATEST_OUTCOMES = (
    sa.select(decisions.c.id, decisions.c.time, decisions.c.observation, queries.GRADES.label("grades"))
    .select_from(events.join(decisions, decisions.c.id == events.c.decision))
    .where(events.c.scope == sa.bindparam("scope"), events.c.number > sa.bindparam("after"))
    .where(events.c.type == "outcome")
    .order_by(events.c.number.desc())
    .execution_options(yield_per=100)
)


def count_older(store: Store, scope: str) -> None:
    """Add the decisions of an older release to the tallies, in short steps."""
    uncounted = _UNCOUNTED.limit(AT_ONCE), {"scope": scope}
    while True:
        with store.database.connection() as connection:
            if not connection.execute(*uncounted).all():
                return
        with store.locked([scope]) as (connection, _):
            changes = rollups.Changes()
            for decision, made in connection.execute(*uncounted).all():
                try:
                    [stored] = queries.find(connection, "id", [decision])
                    changes.replace(stored, stored.record, stored.grades)
                except codec.Unreadable:  # one damaged row must not hide all the others
                    changes.at(scope, made).count(POOL, "state", part="passed_over")
                    changes.set_state(decision, "passed_over")
            changes.save(connection)
        time.sleep(PAUSE_SECONDS)


def sums(store: Store, scope: str, *spans: Sequence[int]) -> list[Tally]:
    """For each of the `spans`, the tallies between its edges. All are of one moment."""
    count_older(store, scope)
    with store.database.snapshot() as connection:
        return [tally for edges in spans for tally in rollups.read(connection, scope, edges)]


def first_hour(store: Store, scope: str) -> int | None:
    count_older(store, scope)
    with store.database.connection() as connection:
        return rollups.first_hour(connection, scope)


def waiting(store: Store, scope: str, count: int) -> list[RecentDecision]:
    """The latest that await review, like `Store.recent`."""
    count_older(store, scope)
    with store.database.snapshot() as connection:
        return recent_in(connection, queries.RECENT_WAITING, {"scope": scope, "count": count})


def latest_outcomes(store: Store, scope: str, count: int) -> list[RecentDecision]:
    """The decisions that the latest `count` events graded, in the order in which they were made."""
    with store.database.snapshot() as connection:
        after = log.bounds(connection, scope)[1] - count
        found = recent_in(connection, _LATEST_OUTCOMES, {"scope": scope, "after": after})
    return sorted(found, key=lambda one: one.time)


def grades_of(store: Store, decision: str) -> dict[int, Grades]:
    """As they stood after each of its events, by number."""
    query = sa.select(events.c.number, events.c.grades).where(events.c.decision == decision)
    with store.database.connection() as connection:
        return {number: codec.read_grades(grades) for number, grades in connection.execute(query)}


def newest_first(
    store: Store, scope: str, state: State | None, before: tuple[float, str] | None, step: int
) -> Iterator[StoredDecision]:
    """All, or those in a `state`, that come `before` this time and id. A damaged one is left out."""
    count_older(store, scope)
    query = sa.select(decisions.c.time, decisions.c.id).where(_OF_SCOPE).limit(step)
    query = query.order_by(decisions.c.time.desc(), decisions.c.id.desc())
    query = query.where(decisions.c.state == state) if state else query
    while True:
        page = query
        if before:
            page = query.where(decisions.c.time <= before[0]).where(
                sa.or_(decisions.c.time < before[0], decisions.c.id < before[1])
            )
        with store.database.connection() as connection:
            places = connection.execute(page, {"scope": scope}).all()
        yield from _readable(store, [place.id for place in places])
        if len(places) < step:
            return
        before = places[-1].time, places[-1].id


def _readable(store: Store, ids: Sequence[str]) -> list[StoredDecision]:
    with suppress(codec.Unreadable):
        by_id = {one.record.decision.id: one for one in store.find("id", *ids)}
        return [by_id[one] for one in ids if one in by_id]
    return [one for decision in ids for one in _readable(store, [decision])] if len(ids) > 1 else []
