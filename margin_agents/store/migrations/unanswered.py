"""The step that keeps the asks which got no answer."""

from sqlalchemy import Connection

from margin_agents.store.migrations.sql import run

_TABLE = """
    CREATE TABLE margin_unanswered (
        id TEXT NOT NULL, scope TEXT NOT NULL, "key" TEXT, time DOUBLE PRECISION NOT NULL, user_digest TEXT,
        text TEXT NOT NULL, PRIMARY KEY (id));
    CREATE INDEX margin_unanswered_by_time ON margin_unanswered (scope, time)
"""


def keep_unanswered(connection: Connection) -> None:
    run(connection, _TABLE)
    if connection.dialect.name == "postgresql":  # The planner's statistics would keep samples of the text.
        run(connection, "ALTER TABLE margin_unanswered ALTER COLUMN text SET STATISTICS 0")
