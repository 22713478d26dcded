"""Erasing decisions: from the tables, from what was learned, and from the database's files."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

from margin_agents._util.labels import check_label
from margin_agents.errors import StoreError
from margin_agents.store import codec, database, queries, upkeep
from margin_agents.store.changes import Changes
from margin_agents.store.database import Database
from margin_agents.store.metrics import POOL, tally_of, tally_of_presumed
from margin_agents.store.relearning import Relearning
from margin_agents.store.schema import TABLES, decisions, events, unanswered
from margin_agents.store.store import Store

TRY_MILLISECONDS = 500
"""Workers queue behind us while we wait for a long reader, so we wait this long and then let them in."""

_LOCK_NOT_AVAILABLE = "55P03"
_OLDER_TRANSACTIONS = sa.text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() "
    "AND greatest(age(backend_xmin), age(backend_xid)) > age(CAST(:since AS xid))"
)


def forget(store: Store, by: str, label: str) -> int:
    """Erase the decisions whose `by` ("id", "key" or "user") is `label`, and return how many there were.

    Their asks that got no answer go too.
    The files are rewritten even if there were none, which completes an erasure that was broken off.
    """
    if by == "user" and isinstance(label, str) and label:  # OpenAI's `user` can be any string.
        by, label = "user_digest", codec.digest(label)
    else:
        check_label(label, f"The {by}")
    theirs = decisions.c[by] == label
    store.database.migrate()
    with store.database.transaction() as connection:
        connection.execute(unanswered.delete().where(unanswered.c[by] == label))
        scopes = connection.scalars(sa.select(decisions.c.scope).where(theirs).distinct()).all()
    count = sum(_erase(store, scope, theirs) for scope in scopes)
    try:
        upkeep.drop_unused_options(store.database)
        if store.database.shared:
            _rewrite_tables(store.database)
        elif not store.database.in_memory:
            _rewrite_file(store.database)
    except StoreError as error:
        raise StoreError(
            f"The decisions are erased, but their text may still lie in the store's files. {error} "
            "The same call to forget will finish the work. On PostgreSQL, the tables' owner must make it."
        ) from None
    return count


def _erase(store: Store, scope: str, theirs: sa.ColumnElement[bool]) -> int:
    its_events = sa.or_(events.c.decision == decisions.c.id, events.c.about == decisions.c.id)
    outcome = sa.select(sa.func.min(events.c.number)).where(its_events)
    query = sa.select(decisions.c.id, outcome.label("outcome")).where(theirs, decisions.c.scope == scope)
    with store.database.snapshot() as connection:
        found = connection.execute(query).all()
        next_event = connection.execute(queries.HEAD, {"scope": scope}).one().last_event + 1
    # One that is ungraded now may get its outcome before we have the lock.
    since = min((row.outcome or next_event for row in found), default=next_event)
    ids = [row.id for row in found]
    relearning = Relearning(scope, since, erased=set(ids))
    with store.locked([scope], [relearning]) as (connection, [head]):
        changes = Changes()
        count = sum(_delete(connection, page, changes) for page in queries.in_pages(ids))
        opened = store.open_log(connection, head, relearning)
        opened.rebuilt()
        store.save(connection, changes, opened)
    return count


def _delete(connection: sa.Connection, ids: Sequence[str], changes: Changes) -> int:
    """Their figures leave the tallies. Their events stay as blanks, so that the log has no gaps."""
    readable = queries.readable(connection, ids)
    found = sa.select(*decisions.c["id", "scope", "time", "state"]).where(decisions.c.id.in_(ids))
    rows = connection.execute(found).all()
    for row in rows:
        tally = changes.tally(row.scope, row.time)
        if stored := readable.get(row.id):
            tally.subtract(tally_of(stored.record, stored.grades))
        else:
            tally.count(POOL, "state", -1, row.state)
    hints = sa.select(events.c.about, events.c.grades).where(events.c.about.in_(ids), events.c.type == "hint")
    for about, text in connection.execute(hints).all():
        if (stored := readable.get(about)) and (grades := codec.read_grades(text)).source == "silence":
            record = stored.record
            changes.tally(record.decision.scope, record.time).subtract(tally_of_presumed(record, grades))
    blank = events.update().values(type="erased", decision=None, about=None, given="{}", grades=None)
    connection.execute(blank.where(sa.or_(events.c.decision.in_(ids), events.c.about.in_(ids))))
    upkeep.delete(connection, ids)
    return len(rows)


def _rewrite_file(sqlite: Database) -> None:
    """Deleted rows stay in free pages until a vacuum, and in the write-ahead log until that is emptied."""
    with sqlite.writer() as connection:
        connection.exec_driver_sql("VACUUM")
    _patiently(partial(_empty_log, sqlite))


def _empty_log(sqlite: Database) -> bool:
    with sqlite.writer() as connection:
        usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {TRY_MILLISECONDS}")
        try:
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")
    return not is_busy


def _rewrite_tables(postgresql: Database) -> None:
    """A plain vacuum overwrites nothing, and a rewrite keeps the rows that an open transaction can see."""
    with postgresql.writer() as connection:
        since = connection.scalar(sa.text("SELECT CAST(txid_current() % 4294967296 AS text)"))
        _patiently(lambda: not connection.scalar(_OLDER_TRANSACTIONS, {"since": since}))
    for table in TABLES:
        _patiently(partial(_rewrite_table, postgresql, table.name))


def _rewrite_table(postgresql: Database, table: str) -> bool:
    """Unlike VACUUM FULL, CLUSTER takes a time-out for one transaction, and fails for all but the owner."""
    with postgresql.transaction() as connection:
        index = sa.inspect(connection).get_pk_constraint(table)["name"]
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {TRY_MILLISECONDS}")
        try:
            connection.exec_driver_sql(f'CLUSTER {table} USING "{index}"')
        except OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
            connection.rollback()
            return False
        connection.exec_driver_sql(f"ANALYZE {table}")  # The planner keeps samples of the keys.
    return True


def _patiently(attempt: Callable[[], bool]) -> None:
    deadline = time.monotonic() + database.LOCK_WAIT_SECONDS
    while not attempt():
        if time.monotonic() > deadline:
            raise StoreError("Another program keeps a transaction open on it. Let that end.")
        time.sleep(TRY_MILLISECONDS / 1000)
