"""The usual feedback on PostgreSQL, where trips to the server are most of the cost.

A decision's first outcome is learned with no lock, and saved by one statement unless something has changed.
"""

from margin_agents.store import migrations, writes
from margin_agents.store.cache import Cached, LearnerCache
from margin_agents.store.changes import Changes
from margin_agents.store.database import Database
from margin_agents.store.entries import NewGrades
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


def grade(database: Database, cache: LearnerCache, new: NewGrades, changes: Changes) -> bool:
    """Say whether it was saved. If it wasn't, the caller takes the scope's lock."""
    stored, scope = new.stored, new.stored.record.decision.scope
    if stored.grades is not None or changes.folds:
        return False
    with database.writer([scope]) as connection:
        cached = cache.last_known(scope)
        if cached is None or cached.last_event < stored.log_end:
            return False
        log = Log(scope, cached.last_event, cached.learner.copy())
        log.outcome(stored.record.decision.id, stored.record.observation, new.given, new.grades)
        streak = cached.streak + 1 if changes.now - cached.time < STREAK_SECONDS else 1
        unlearned = streak % SAVE_EVERY if streak > SAVE_EVERY else 0
        rows = [*changes.writes(), *log.writes(changes.now, unlearned)]
        if not writes.send_if(connection, _LOCK_UNLESS_CHANGED, (scope, cached.revision), rows):
            return False
        cache.keep(scope, Cached(log.revision, log.last_event, log.learner, streak, changes.now))
    return True
