"""Rebuild, prune, reset and copy. All are safe while workers are running."""

from __future__ import annotations

import sqlalchemy as sa

from margin_agents.errors import InputError
from margin_agents.learning.learner import Learner
from margin_agents.store.database import Database
from margin_agents.store.log import Log
from margin_agents.store.schema import checkpoints, decisions, events, formats, metadata, scopes
from margin_agents.store.store import Store, unknown_scope

MEMORY_BOUND = 10_000
"""The memory store keeps at least this many of the latest decisions, and at most a tenth more."""

_COPIED_AT_ONCE = 500


def rebuild(store: Store, scope: str) -> int:
    """Learn the state again from the log. Return how many events that took."""
    # Not through `store.log`, which reads the state that may be the damaged part.
    with store.database.connection(writing=True) as connection:
        last = connection.scalar(
            sa.select(scopes.c.last_event).where(scopes.c.name == scope).with_for_update()
        )
        if last is None:
            raise unknown_scope(scope)
        start = _log_start(connection, scope)
        log = Log(connection, scope, last, Learner())
        log.relearn_from(start + 1)
        log.save()
    return int(last - start)


def prune(store: Store, scope: str, before: float) -> int:
    """Drop the decisions that were neither made nor first graded since `before`. Return how many."""
    logged = events.c.scope == scope
    with store.log(scope) as log:
        execute, scalar = log.connection.execute, log.connection.scalar
        first_kept = scalar(sa.select(sa.func.min(events.c.number)).where(logged, events.c.time >= before))
        cut = log.last_event if first_kept is None else first_kept - 1
        if cut > _log_start(log.connection, scope):
            learner = log.state_after(cut, trusted=cut)
            execute(checkpoints.delete().where(checkpoints.c.scope == scope, checkpoints.c.number <= cut))
            log.checkpoint(cut, learner)
        folded = sa.select(events.c.decision).where(
            logged, events.c.number <= cut, events.c.type == "outcome"
        )
        dropped = execute(decisions.delete().where(decisions.c.id.in_(folded))).rowcount
        execute(events.delete().where(logged, events.c.number <= cut))
        graded = sa.exists().where(events.c.decision == decisions.c.id)
        stale = decisions.delete().where(decisions.c.scope == scope, decisions.c.time < before, ~graded)
        return dropped + execute(stale).rowcount


def keep_latest(store: Store, count: int) -> None:
    with store.database.connection() as connection:
        newest_first = sa.select(decisions.c.time).order_by(decisions.c.time.desc())
        before = connection.scalar(newest_first.offset(count - 1).limit(1))
    if before is not None:
        for scope in store.scopes():
            prune(store, scope, before)


def reset(store: Store, scope: str, agent: str) -> bool:
    """Forget what a scope learned about one agent. Return whether it knew the agent."""
    with store.log(scope) as log:
        known = any(state.agent == agent for state in log.learner.agents.values())
        if known:
            log.reset(agent)
    return known


def copy(source: Database, target: Database) -> int:
    """Copy one moment of a store into an empty one, wholly or not at all. Return the number of decisions."""
    with source.snapshot() as reader, target.connection(writing=True) as writer:
        if writer.scalar(sa.select(sa.func.count()).select_from(scopes)):
            raise InputError(f"The store {target.name} already holds data. Copy into a new file or database.")
        for table in metadata.sorted_tables:
            if table is not formats:
                found = reader.execute(sa.select(table).execution_options(yield_per=_COPIED_AT_ONCE))
                for page in found.mappings().partitions():
                    writer.execute(table.insert(), [dict(row) for row in page])
        return writer.scalar(sa.select(sa.func.count()).select_from(decisions)) or 0


def _log_start(connection: sa.Connection, scope: str) -> int:
    """The oldest checkpoint stands for all that was pruned."""
    return (
        connection.scalar(sa.select(sa.func.min(checkpoints.c.number)).where(checkpoints.c.scope == scope))
        or 0
    )
