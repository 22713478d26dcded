"""Stores as the first release wrote them. Never make tests/data/format1.db anew."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from margin_agents.store import migrations

DATA = Path(__file__).parents[1] / "data"


@contextmanager
def connected(address):
    """A transaction that goes round the package, so that nothing is migrated."""
    url = address.replace("://", "+psycopg://") if "://" in address else f"sqlite:///{address}"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def write_format1(address):
    if "://" not in address:
        shutil.copy(DATA / "format1.db", address)
        return
    source = sqlite3.connect(f"{(DATA / 'format1.db').as_uri()}?immutable=1", uri=True)
    with closing(source), connected(address) as connection:
        migrations.STEPS[0][1](connection)
        source.row_factory = sqlite3.Row
        for name in migrations.FIRST_TABLES - {"margin_format"}:
            rows = [dict(row) for row in source.execute(f"SELECT * FROM {name}")]
            connection.execute(sa.table(name, *map(sa.column, rows[0])).insert(), rows)


def everything(address):
    with connected(address) as connection:
        names = sa.inspect(connection).get_table_names()
        found = {name: connection.exec_driver_sql(f"SELECT * FROM {name}") for name in names}
        return {name: (list(rows.keys()), sorted(map(str, rows))) for name, rows in found.items()}
