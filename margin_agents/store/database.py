"""Connections and transactions on memory, SQLite and PostgreSQL, with errors that say what to do."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from margin_agents._util.paths import StrPath, expanded
from margin_agents.errors import InputError, MarginError, MissingExtraError, StoreError
from margin_agents.store import schema

MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 60
_SETUP_LOCK = 0x4D415247  # PostgreSQL's advisory locks go by number


class Unreachable(StoreError):
    """Unlike damage, this may pass."""


class Database:
    def __init__(self, address: StrPath) -> None:
        if not isinstance(address, str | os.PathLike) or not os.fspath(address).strip():
            raise InputError(f"store must be a file path, a postgresql:// URL or {MEMORY!r}.")
        address = os.fspath(address)
        self.in_memory = address == MEMORY
        self.shared = "://" in address
        self.name, self._engine = _postgresql(address) if self.shared else _sqlite(address)
        self._start_anew()
        weakref.finalize(self, self._engine.dispose).atexit = False
        try:
            self._prepare()
        except MarginError:
            self.close()
            raise

    @contextmanager
    def connection(self, *, writing: bool = False) -> Iterator[sa.Connection]:
        """With `writing`, one transaction that is committed at the end of the block."""
        if self._pid != os.getpid():
            if not self.in_memory:
                self._engine.dispose(close=False)
            self._start_anew()
        # Threads queue here rather than in SQLite, whose own wait is a loop of sleeps.
        queue: AbstractContextManager[Any] = self._lock if writing and not self.shared else nullcontext()
        try:
            with self._lock if self.in_memory else queue, self._engine.connect() as connection:
                if writing and not self.shared:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
                if writing:
                    connection.commit()
        except SQLAlchemyError as error:
            raise self._explained(error) from None

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Several reads that see one moment, and hold up no writer."""
        with self.connection() as connection:
            connection.exec_driver_sql(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if self.shared else "BEGIN"
            )
            yield connection

    def close(self) -> None:
        """Close the connections. They open again when needed."""
        if not self.in_memory:
            self._engine.dispose()

    def _start_anew(self) -> None:
        self._pid, self._lock = os.getpid(), threading.RLock()

    def _prepare(self) -> None:
        with self.snapshot() as connection:
            if self._is_set_up(connection):
                return
        with self.connection(writing=True) as connection:
            if self.shared:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
            if self._is_set_up(connection):
                return
            schema.metadata.create_all(connection)
            connection.execute(schema.formats.insert().values(version=schema.FORMAT))
        if not self.shared:
            with self.connection() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def _is_set_up(self, connection: sa.Connection) -> bool:
        tables = set(sa.inspect(connection).get_table_names())
        if schema.formats.name not in tables:
            if tables & set(schema.metadata.tables):
                raise self.damaged("its format number is missing")
            if tables and not self.shared:
                raise StoreError(f"{self.name} is another program's database. Name a new file as the store.")
            return False
        found = connection.scalar(sa.select(sa.func.max(schema.formats.c.version)))
        if isinstance(found, int) and found > schema.FORMAT:
            raise StoreError(
                f"The store {self.name} has format {found}, and this release reads up to {schema.FORMAT}. "
                "Upgrade margin-agents. The store was left as it is."
            )
        if found != schema.FORMAT or not tables >= set(schema.metadata.tables):
            raise self.damaged("a table is missing or empty")
        return True

    def damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The store {self.name} is damaged ({cause}), and was left as it is. "
            "Restore it from a backup, or name another store."
        )

    def _explained(self, error: SQLAlchemyError) -> StoreError:
        # SQLAlchemy's own message repeats the statement's values, which are the user's data.
        original = error.orig if isinstance(error, DBAPIError) else error
        cause = " ".join(str(original).split())[:300]
        if getattr(original, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return self.damaged(cause)
        check = (
            "the server is up, has room and has this database and user"
            if self.shared
            else "the file is writable and its disk has room"
        )
        return Unreachable(
            f"The store {self.name} can't be used: {cause}. Check that {check}, then try again."
        )


def may_exist(address: StrPath) -> bool:
    return "://" in os.fspath(address) or expanded(address).exists()


def existing(address: StrPath) -> StrPath:
    """For commands that only read or mend a store, where a slip in the path shouldn't make a new one."""
    if not may_exist(address):
        raise InputError(f"There is no store at {address}. Check the path.")
    return address


def _sqlite(address: str) -> tuple[str, sa.Engine]:
    arguments = {"timeout": LOCK_WAIT_SECONDS, "check_same_thread": False, "isolation_level": None}
    if address == MEMORY:
        return address, sa.create_engine("sqlite://", poolclass=sa.StaticPool, connect_args=arguments)
    path = expanded(address).absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Opening a file that exists would drop the locks which this process holds on it.
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise StoreError(f"The store {path} can't be made: {error.strerror}. Name another path.") from None
    url = sa.URL.create("sqlite", database=str(path))
    return str(path), sa.create_engine(url, connect_args=arguments, max_overflow=-1)


def _postgresql(address: str) -> tuple[str, sa.Engine]:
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
    patience = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "15"}
    url = url.set(drivername="postgresql+psycopg", query={**patience, **url.query})
    try:
        return name, sa.create_engine(url, pool_pre_ping=True, pool_timeout=LOCK_WAIT_SECONDS)
    except ImportError:
        raise MissingExtraError.naming("A PostgreSQL store", "postgres") from None
