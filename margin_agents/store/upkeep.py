"""Rebuild, prune and reset. All are safe while workers are running."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from margin_agents.store import log, writes
from margin_agents.store.changes import Changes
from margin_agents.store.database import Database
from margin_agents.store.metrics import POOL
from margin_agents.store.queries import IDS_AT_ONCE
from margin_agents.store.relearning import Relearning
from margin_agents.store.schema import checkpoints, decisions, events, options, scopes, texts, unanswered
from margin_agents.store.store import Store

MEMORY_BOUND = 10_000
"""The memory store keeps at least this many of the latest decisions, and at most a tenth more."""

PAUSE_SECONDS = 0.01
"""Long work pauses between its steps, since SQLite has no queue and other processes need a gap to get in."""


def rebuild(store: Store, scope: str) -> int:
    """Learn the state again from the log. Return how many events that took."""
    with store.locked([scope], [relearning := Relearning(scope, since=0)]) as (connection, [head]):
        start, last = log.bounds(connection, scope)
        opened = store.open_log(connection, head, relearning)
        opened.rebuilt()
        store.save(connection, Changes(), opened)
    return last - start


def prune(store: Store, scope: str, before: float, pause: float = PAUSE_SECONDS) -> int:
    """Drop the decisions that were neither made nor first graded since `before`. Return how many."""
    store.database.migrate()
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
    with store.database.transaction() as connection:
        connection.execute(unanswered.delete().where(unanswered.c.scope == scope, unanswered.c.time < before))
    graded = sa.exists().where(events.c.decision == decisions.c.id)
    stale = sa.select(decisions.c.id).where(decisions.c.scope == scope, decisions.c.time < before, ~graded)
    while True:
        with store.locked([scope]) as (connection, _):
            count = _drop(connection, scope, stale.limit(IDS_AT_ONCE))
        dropped += count
        if count < IDS_AT_ONCE:
            drop_unused_options(store.database)
            return dropped
        time.sleep(pause)


def _fold(store: Store, scope: str, cut: int) -> int:
    """Put one checkpoint in the place of the events up to `cut`. Return how many decisions go with them."""
    relearning = Relearning(scope, since=cut + 1, until=cut)
    with store.locked([scope], [relearning]) as (connection, [head]):
        if log.bounds(connection, scope)[0] >= cut:  # Another prune was quicker.
            return 0
        if connection.scalar(sa.select(scopes.c.unlearned).where(scopes.c.name == scope)):
            store.save(connection, Changes(), store.open_log(connection, head))  # Those events may go now.
        execute, folded = connection.execute, sa.and_(events.c.scope == scope, events.c.number <= cut)
        execute(checkpoints.delete().where(checkpoints.c.scope == scope, checkpoints.c.number <= cut))
        writes.send(connection, [log.checkpoint(scope, cut, relearning.learner)])
        graded = sa.select(events.c.decision).where(folded, events.c.type == "outcome")
        dropped = _drop(connection, scope, graded)
        execute(events.delete().where(folded))
    return dropped


def _drop(connection: sa.Connection, scope: str, ids: sa.Select[Any]) -> int:
    """Their figures stay in the tallies, all but the count of those on record."""
    found = sa.select(decisions.c.id, decisions.c.time, decisions.c.state).where(decisions.c.id.in_(ids))
    rows, changes = connection.execute(found).all(), Changes()
    for row in rows:
        changes.tally(scope, row.time).count(POOL, "state", -1, row.state)
    delete(connection, [row.id for row in rows])
    changes.save(connection)
    return len(rows)


def delete(connection: sa.Connection, ids: Sequence[str]) -> None:
    """Delete some hundred decisions, with all their text."""
    connection.execute(decisions.delete().where(decisions.c.id.in_(ids)))
    connection.execute(texts.delete().where(texts.c.decision.in_(ids)))


def drop_unused_options(database: Database) -> None:
    unused = ~sa.exists().where(decisions.c.options == options.c.digest)
    with database.transaction() as connection:
        if connection.execute(sa.select(options.c.digest).where(unused).limit(1)).first() is None:
            return
        if database.shared:  # A decision that is being recorded counts on the options that it found there.
            connection.exec_driver_sql(f"LOCK TABLE {options.name} IN SHARE ROW EXCLUSIVE MODE")
        connection.execute(options.delete().where(unused))


def keep_latest(store: Store, count: int) -> None:
    with store.database.connection() as connection:
        newest_first = sa.select(decisions.c.time).order_by(decisions.c.time.desc())
        before = connection.scalar(newest_first.offset(count - 1).limit(1))
    if before is not None:
        for scope in store.scopes():
            prune(store, scope, before, pause=0)


def reset(store: Store, scope: str, agent: str) -> bool:
    """Forget what a scope learned about one agent or check. Return whether it knew the name."""
    learner = store.learner(scope)
    known = {state.agent for state in learner.agents.values()} | {own.name for own in learner.worths.by_check}
    if agent not in known:
        return False  # Taking the lock would migrate an older store.
    with store.locked([scope]) as (connection, [head]):
        opened = store.open_log(connection, head)
        opened.reset(agent)
        store.save(connection, Changes(), opened)
    return True
