"""The steps that bring a store, new or old, to today's format. Append to them, and never change one.

A step spells out its own SQL and JSON, so that it does the same whatever becomes of the other modules.
"""

from collections.abc import Callable

import sqlalchemy as sa

from margin_agents.store import queries
from margin_agents.store.changes import Changes
from margin_agents.store.metrics import POOL, state_of, tally_of
from margin_agents.store.migrations import feedback, format2, format3, unanswered
from margin_agents.store.migrations.sql import AT_ONCE, pages
from margin_agents.store.schema import TABLES, decisions
from margin_agents.store.writes import update

FIRST_TABLES = {f"margin_{name}" for name in ("format", "scopes", "decisions", "events", "checkpoints")}

STEPS: list[tuple[int, Callable[[sa.Connection], None]]] = [
    (1, format2.create_tables),
    (2, format2.name_the_weights),
    (2, format2.count_spending),
    (2, format2.keep_tallies),
    (3, format3.set_text_apart),
    (3, feedback.tell_sources_apart),
    (3, unanswered.keep_unanswered),
]
"""Each has the format that it leaves. One that only adds what older workers can ignore keeps the number."""
FORMAT = STEPS[-1][0]


def migrate(connection: sa.Connection, done: int) -> None:
    """Take the steps after the first `done`, in the caller's transaction."""
    if done and connection.dialect.name == "postgresql":
        # Every write reads this table first, so those under way end, and later ones see the new format.
        connection.exec_driver_sql("LOCK TABLE margin_format")
    for _, step in STEPS[done:]:
        step(connection)
    if done:
        _count_uncounted(connection)
    connection.exec_driver_sql(f"UPDATE margin_format SET version = {FORMAT}, steps = {len(STEPS)}")


def copy(reader: sa.Connection, writer: sa.Connection, done: int) -> None:
    """Fill an empty store of today's format. It takes on the reader's, which has had `done` steps."""
    names = [table.name for table in TABLES]
    if done < len(STEPS):
        for name in ("margin_format", *names):
            writer.exec_driver_sql(f"DROP TABLE {name}")
        for _, step in STEPS[:done]:
            step(writer)
        writer.exec_driver_sql("DELETE FROM margin_format")
        names = [name for name in ("margin_format", *names) if sa.inspect(writer).has_table(name)]
    for name in names:
        table = sa.table(name, *(sa.column(found["name"]) for found in sa.inspect(writer).get_columns(name)))
        for page in reader.execute(sa.select(table).execution_options(yield_per=AT_ONCE)).partitions():
            writer.execute(table.insert(), [dict(zip(table.c.keys(), row, strict=True)) for row in page])


def _count_uncounted(connection: sa.Connection) -> None:
    """Add the decisions from before there were tallies. This needs today's code, so it follows all steps."""
    for page in pages(connection, decisions.name, ["id"], "scope, time", "state IS NULL"):
        changes, states = Changes(), []
        readable = queries.readable(connection, [row.id for row in page])
        for row in page:
            tally = changes.tally(row.scope, row.time)
            if stored := readable.get(row.id):
                tally.update(tally_of(stored.record, stored.grades))
            else:
                tally.count(POOL, "state", part="passed_over")
            state = state_of(stored.record, stored.grades) if stored else "passed_over"
            states.append(update(decisions, {"id": row.id}, {"state": state}))
        changes.save(connection, *states)
