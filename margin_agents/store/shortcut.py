"""The usual feedback on PostgreSQL, where trips to the server are most of the cost.

One statement finds the decision. Its first outcome is learned with no lock, and another statement saves that
unless something has changed meanwhile.
"""

from contextlib import suppress
from functools import cache

from sqlalchemy import make_url

from margin_agents.errors import StoreError
from margin_agents.store import codec, migrations, queries, rollups, writes
from margin_agents.store.cache import Cached, LearnerCache
from margin_agents.store.changes import Changes
from margin_agents.store.database import Database
from margin_agents.store.entries import NewGrades, StoredDecision
from margin_agents.store.log import Log

STREAK_SECONDS = 0.05
"""Outcomes that follow each other within this time make a streak."""
SAVE_EVERY = 16
"""After so many in a streak, the learner is saved once in so many. Readers learn the rest from the log."""

# The format comes first, as in a transaction, so that this and a migration never wait for each other.
_LOCK_UNLESS_CHANGED = (
    f"SELECT FROM margin_format, margin_scopes WHERE version = {migrations.FORMAT} "
    "AND name = %s AND revision = %s FOR UPDATE OF margin_scopes"
)


def find(database: Database, decision_id: str) -> list[StoredDecision]:
    """Give nothing for a row that can't be read, since the ordinary way says why."""
    with suppress(codec.Unreadable):
        return queries.decisions_in(database.run(_find_by_id(), {"label": decision_id}))
    return []


def grade(database: Database, learners: LearnerCache, new: NewGrades, changes: Changes) -> bool:
    """Say whether it was saved. If it wasn't, the caller takes the scope's lock."""
    stored, scope = new.stored, new.stored.record.decision.scope
    if stored.grades is not None or new.hints:
        return False
    with database.turn_to_write([scope]):
        cached = learners.last_known(scope)
        if cached is None or cached.last_event < stored.log_end:
            return False
        log = Log(scope, cached.last_event, cached.learner.copy())
        log.feedback(new)
        streak = cached.streak + 1 if changes.now - cached.time < STREAK_SECONDS else 1
        is_saved = streak <= SAVE_EVERY or not streak % SAVE_EVERY
        unlearned = 0 if is_saved else cached.unlearned + log.last_event - cached.last_event
        rows = [*changes.writes(), *log.writes(changes.now, unlearned)]
        if not database.run(*writes.only_if(_LOCK_UNLESS_CHANGED, (scope, cached.revision), rows)):
            return False
        learners.keep(
            scope, Cached(log.revision, log.last_event, log.learner, streak, changes.now, unlearned)
        )
    if rollups.is_fold_due(1):
        with suppress(StoreError), database.transaction() as connection:  # The outcome is saved in any case.
            rollups.fold(connection, scope)
    return True


@cache
def _find_by_id() -> str:
    return str(queries.FIND_ONE["id"].compile(dialect=make_url("postgresql+psycopg://").get_dialect()()))
