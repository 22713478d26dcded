"""Stores as the releases wrote them. Never make those in tests/data anew."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from margin_agents.store import migrations, upkeep

DATA = Path(__file__).parents[1] / "data"
STEPS_TAKEN = {1: 1, 2: 4, 3: 7}


@contextmanager
def connected(address):
    """A transaction that goes round the package, so that nothing is migrated."""
    url = address.replace("://", "+psycopg://") if "://" in address else f"sqlite:///{address}"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def write_format(number, address):
    path = DATA / f"format{number}.db"
    if "://" not in address:
        shutil.copy(path, address)
        return
    source = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
    with closing(source), connected(address) as connection:
        for _, step in migrations.STEPS[: STEPS_TAKEN[number]]:
            step(connection)
        source.row_factory = sqlite3.Row
        connection.exec_driver_sql("DELETE FROM margin_format")
        for name in sa.inspect(connection).get_table_names():
            rows = [dict(row) for row in source.execute(f"SELECT * FROM {name}")]
            connection.execute(sa.table(name, *map(sa.column, rows[0])).insert(), rows)


def holds(now, then):
    """Later releases may add fields and improve the vote, and other processors round differently."""
    if isinstance(then, dict):
        if "scope" in then and "agents" in then:  # those that were never graded are listed since
            names = [(one["agent"], one["version"], one["source"]) for one in then["agents"]]
            own = [(one, (one["agent"], one["version"], one["source"])) for one in now["agents"]]
            now = now | {"agents": [one for one, name in own if one["outcomes"] or name in names]}
        improved = (
            {"weight", "answers", "estimated_accuracy"}
            if then.get("shadow") and "bands" in then
            else {"weight"}
        )
        return all(holds(now[name], value) for name, value in then.items() if name not in improved)
    if isinstance(then, list):
        return all(holds(*pair) for pair in zip(now, then, strict=True))
    return now == pytest.approx(then)


def files_of(address, request):
    """Give the bytes of a store's files, and for PostgreSQL those of its tables and indexes."""
    if "://" not in address:
        # Reading the file in this process would drop the locks which SQLite holds on it.
        return subprocess.check_output(["cat", *Path(address).parent.glob(f"{Path(address).name}*")])
    with connected(address) as connection:
        connection.exec_driver_sql("CHECKPOINT")
        # A crash of the server can leave files that belong to no table, and that no client can reach.
        paths = connection.scalars(sa.text("SELECT pg_relation_filepath(oid) FROM pg_class")).all()
    return b"".join(map(request.getfixturevalue("postgres").read, filter(None, paths)))


def everything(address):
    with connected(address) as connection:
        names = sa.inspect(connection).get_table_names()
        found = {name: connection.exec_driver_sql(f"SELECT * FROM {name}") for name in names}
        return {
            name: (list(rows.keys()), sorted(str(tuple(row)) for row in rows)) for name, rows in found.items()
        }


def assert_opens_whole(router, written):
    """The decisions and the status are as the release saw them, and a rebuild keeps the status."""
    for key, decision in written["decisions"].items():
        assert holds(router.decisions(key)[0].model_dump(mode="json"), decision)
    assert holds(router.status().model_dump(), written["status"])
    for scope in router._store.scopes():
        upkeep.rebuild(router._store, scope)
    assert holds(router.status().model_dump(), written["status"])
