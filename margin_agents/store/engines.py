"""How to connect to memory, SQLite and PostgreSQL."""

import sqlite3
import time
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DisconnectionError

from margin_agents._util.paths import expanded
from margin_agents.errors import InputError, MissingExtraError, StoreError

MEMORY = ":memory:"
TRUSTED_SECONDS = 1
"""A connection that was in use this lately needs no ping, which costs as much as a query."""


def sqlite(address: str, patience: float) -> tuple[str, sa.Engine]:
    path = expanded(address).absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Opening a file that exists would drop the locks which this process holds on it.
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise StoreError(f"The store {path} can't be made: {error.strerror}. Name another path.") from None
    url = sa.URL.create("sqlite", database=str(path))
    arguments = {"timeout": patience, "check_same_thread": False, "isolation_level": None}
    return str(path), sa.create_engine(url, connect_args=arguments, pool_timeout=patience)


def memory(*, spills: bool) -> tuple[str, sa.Engine]:
    """One that `spills` moves into a temporary file when it grows. That file has no name, and can't stay."""

    def connect() -> sqlite3.Connection:
        return sqlite3.connect("" if spills else MEMORY, check_same_thread=False, isolation_level=None)

    return MEMORY, sa.create_engine("sqlite://", poolclass=sa.StaticPool, creator=connect)


def postgresql(address: str, patience: float) -> tuple[str, sa.Engine]:
    try:
        url = sa.make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            "A store's URL must look like postgresql://user:password@host/database. "
            "For SQLite, give a plain path."
        )
    name = url.set(query={}).render_as_string(hide_password=True)
    # Without these, a server that has vanished holds a worker until the kernel gives up.
    timeouts = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "15"}
    url = url.set(drivername="postgresql+psycopg", query={**timeouts, **url.query})
    # We begin transactions ourselves, which spares a plain read two trips.
    arguments = {"autocommit": True}
    try:
        engine = sa.create_engine(url, connect_args=arguments, pool_timeout=patience)
    except ImportError:
        raise MissingExtraError.naming("A PostgreSQL store", "postgres") from None
    sa.event.listen(engine, "connect", _prepare_only_if_direct, insert=True)
    sa.event.listen(engine, "checkout", _check_alive)
    return name, engine


def _prepare_only_if_direct(connection: Any, _: object) -> None:
    """A prepared statement stays with one of the server's connections, and a pooler hands those around.

    A pooler such as PgBouncer shows itself by greeting us with a process id that it has made up.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
        connection.prepare_threshold = None


def _check_alive(connection: Any, pooled: Any, _: object) -> None:
    """Have the pool replace a connection that the server has closed or forgotten."""
    now = time.monotonic()
    last_used, pooled.info["used"] = pooled.info.get("used", now), now
    try:
        # These don't wait. The first reads a server's last words, and the second finds the socket closed.
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
        if now - last_used > TRUSTED_SECONDS:
            connection.execute(";")
    except connection.Error as error:
        raise DisconnectionError from error
