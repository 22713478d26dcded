"""Rebuild, prune, reset and copy. All are safe while workers are running."""

import time
from typing import Any

import sqlalchemy as sa

from margin_agents.errors import InputError
from margin_agents.store import log
from margin_agents.store.database import Database
from margin_agents.store.learned import learner_text
from margin_agents.store.metrics import POOL
from margin_agents.store.relearning import Relearning
from margin_agents.store.rollups import Changes
from margin_agents.store.schema import TABLES, checkpoints, decisions, events, scopes
from margin_agents.store.store import Store
from margin_agents.store.views import PAUSE_SECONDS, count_older

MEMORY_BOUND = 10_000
"""The memory store keeps at least this many of the latest decisions, and at most a tenth more."""

_AT_ONCE = 500


def rebuild(store: Store, scope: str) -> int:
    """Learn the state again from the log. Return how many events that took."""
    with store.locked([scope], [relearning := Relearning(scope, since=0)]) as (connection, [head]):
        start, last = log.bounds(connection, scope)
        opened = store.open_log(connection, head, relearning)
        opened.rebuilt()
        store.save(connection, opened)
    return last - start


def prune(store: Store, scope: str, before: float, pause: float = PAUSE_SECONDS) -> int:
    """Drop the decisions that were neither made nor first graded since `before`. Return how many."""
    count_older(store, scope)
    with store.database.snapshot() as connection:
        start, last = log.bounds(connection, scope)
        recent = sa.select(sa.func.min(events.c.number)).where(
            events.c.scope == scope, events.c.time >= before
        )
        cut = (connection.scalar(recent) or last + 1) - 1
    dropped = 0
    while start < cut:
        start = min(cut, (start // log.CHECKPOINT_EVERY + 1) * log.CHECKPOINT_EVERY)
        dropped += _fold(store, scope, start)
        time.sleep(pause)
    graded = sa.exists().where(events.c.decision == decisions.c.id)
    stale = sa.select(decisions.c.id).where(decisions.c.scope == scope, decisions.c.time < before, ~graded)
    while True:
        with store.locked([scope]) as (connection, _):
            count = _drop(connection, scope, stale.limit(_AT_ONCE))
        dropped += count
        if count < _AT_ONCE:
            return dropped
        time.sleep(pause)


def _fold(store: Store, scope: str, cut: int) -> int:
    """Put one checkpoint in the place of the events up to `cut`. Return how many decisions go with them."""
    with store.locked([scope], [relearning := Relearning(scope, since=cut + 1, until=cut)]) as (
        connection,
        _,
    ):
        if log.bounds(connection, scope)[0] >= cut:  # another prune was quicker
            return 0
        execute, folded = connection.execute, sa.and_(events.c.scope == scope, events.c.number <= cut)
        execute(checkpoints.delete().where(checkpoints.c.scope == scope, checkpoints.c.number <= cut))
        log.add_checkpoints(connection, scope, {cut: learner_text(relearning.learner)})
        graded = sa.select(events.c.decision).where(folded, events.c.type == "outcome")
        dropped = _drop(connection, scope, graded)
        execute(events.delete().where(folded))
    return dropped


def _drop(connection: sa.Connection, scope: str, ids: sa.Select[Any]) -> int:
    """Their figures stay in the tallies, all but the count of those on record."""
    found = sa.select(decisions.c.id, decisions.c.time, decisions.c.state).where(decisions.c.id.in_(ids))
    rows, changes = connection.execute(found).all(), Changes()
    for row in rows:
        changes.at(scope, row.time).count(POOL, "state", -bool(row.state), row.state)
    connection.execute(decisions.delete().where(decisions.c.id.in_([row.id for row in rows])))
    changes.save(connection)
    return len(rows)


def keep_latest(store: Store, count: int) -> None:
    with store.database.connection() as connection:
        newest_first = sa.select(decisions.c.time).order_by(decisions.c.time.desc())
        before = connection.scalar(newest_first.offset(count - 1).limit(1))
    if before is not None:
        for scope in store.scopes():
            prune(store, scope, before, pause=0)


def reset(store: Store, scope: str, agent: str) -> bool:
    """Forget what a scope learned about one agent. Return whether it knew the agent."""
    with store.locked([scope]) as (connection, [head]):
        opened = store.open_log(connection, head)
        known = any(state.agent == agent for state in opened.learner.agents.values())
        if known:
            opened.reset(agent)
            store.save(connection, opened)
    return known


def copy(source: Database, target: Database) -> int:
    """Copy one moment of a store into an empty one, wholly or not at all. Return the number of decisions."""
    with source.snapshot() as reader, target.transaction() as writer:
        if writer.scalar(sa.select(sa.func.count()).select_from(scopes)):
            raise InputError(f"The store {target.name} already holds data. Copy into a new file or database.")
        for table in TABLES:
            found = reader.execute(sa.select(table).execution_options(yield_per=_AT_ONCE))
            for page in found.mappings().partitions():
                writer.execute(table.insert(), [dict(row) for row in page])
        return writer.scalar(sa.select(sa.func.count()).select_from(decisions)) or 0
