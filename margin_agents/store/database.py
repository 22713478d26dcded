"""Connections and transactions on memory, SQLite and PostgreSQL, with errors that say what to do."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from margin_agents._util.paths import StrPath, expanded
from margin_agents.errors import InputError, MarginError, MissingExtraError, StoreError
from margin_agents.store import migrations
from margin_agents.store.codec import Unreadable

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
    def connection(self) -> Iterator[sa.Connection]:
        """For reads, each of which sees the latest."""
        self._notice_fork()
        try:
            with self._lock if self.in_memory else nullcontext(), self._engine.connect() as connection:
                try:
                    yield connection
                except (DBAPIError, Unreadable):
                    if not connection.invalidated:  # a newer release may have migrated it since we opened it
                        with suppress(SQLAlchemyError):
                            connection.rollback()
                            self._format(connection)
                    raise
        except SQLAlchemyError as error:
            raise self._explained(error) from None

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Several reads that see one moment, and hold up no writer."""
        with self.connection() as connection:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ" if self.shared else "BEGIN")
            yield connection

    @contextmanager
    def transaction(self, scopes: Iterable[str] = (), *, migrating: bool = False) -> Iterator[sa.Connection]:
        """Committed at the end of the block. Name the scopes that it will lock.

        Threads queue here: SQLite's own wait is a loop of sleeps, and PostgreSQL's takes up a connection.
        """
        turns = [("scope", scope) for scope in scopes] if self.shared else [("file", "")]
        with self.in_turn(turns), self.connection() as connection:
            connection.exec_driver_sql("BEGIN" if self.shared else "BEGIN IMMEDIATE")
            if not migrating:
                self._format(connection)
            yield connection
            connection.commit()

    @contextmanager
    def in_turn(self, names: Iterable[tuple[str, str]]) -> Iterator[None]:
        """Wait for the other threads that use one of these names. It saves work, and guards no data."""
        self._notice_fork()
        with ExitStack() as stack:
            for name in sorted(names):
                stack.enter_context(self._turns.setdefault(name, threading.RLock()))
            yield

    def close(self) -> None:
        """Close the connections. They open again when needed."""
        if not self.in_memory:
            self._engine.dispose()

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            if not self.in_memory:
                self._engine.dispose(close=False)
            self._start_anew()

    def _start_anew(self) -> None:
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._turns: weakref.WeakValueDictionary[tuple[str, str], Any] = weakref.WeakValueDictionary()

    def _prepare(self) -> None:
        with self.snapshot() as connection:
            if (done := self._steps_done(connection)) >= len(migrations.STEPS):
                return
        try:
            with self.transaction(migrating=True) as connection:
                if self.shared:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
                if (done := self._steps_done(connection)) >= len(migrations.STEPS):
                    return
                migrations.migrate(connection, done)
        except Unreachable as error:
            advice = " It has an older format, and is unchanged. To migrate it, its owner must open it once."
            raise Unreachable(f"{error}{advice if done else ''}") from None
        if not self.shared:
            with self.connection() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def _steps_done(self, connection: sa.Connection) -> int:
        tables = set(sa.inspect(connection).get_table_names())
        if "margin_format" not in tables:
            if tables & migrations.FIRST_TABLES:
                raise self._damaged("its format number is missing")
            if tables and not self.shared:
                raise StoreError(f"{self.name} is another program's database. Name a new file as the store.")
            return 0
        found = self._format(connection)
        steps = 1 if found.get("version") == 1 else found.get("steps")  # format 1 doesn't count them
        if not (isinstance(steps, int) and tables >= migrations.FIRST_TABLES):
            raise self._damaged("a table is missing or empty")
        return steps

    def _format(self, connection: sa.Connection) -> dict[str, Any]:
        """Refuses a newer one."""
        row = (
            connection.exec_driver_sql("SELECT * FROM margin_format ORDER BY version DESC").mappings().first()
        )
        if row and isinstance(row["version"], int) and row["version"] > migrations.FORMAT:
            raise StoreError(
                f"The store {self.name} is from a newer release: it has format {row['version']}, and this "
                f"one reads up to {migrations.FORMAT}. Upgrade margin-agents. The store was left as it is."
            ) from None
        return dict(row or {})

    def _damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The store {self.name} is damaged ({cause}), and was left as it is. "
            "Restore it from a backup, or name another store."
        )

    def _explained(self, error: SQLAlchemyError) -> StoreError:
        # SQLAlchemy's own message repeats the statement's values, which are the user's data.
        original = error.orig if isinstance(error, DBAPIError) else error
        cause, code = " ".join(str(original).split())[:300], getattr(original, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return self._damaged(cause)
        if self.shared:
            check = "the server is up, has room and has this database and user"
        elif code.startswith("SQLITE_BUSY"):
            check = "no other program keeps a transaction open on it"
        else:
            check = "the file is writable and its disk has room"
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
    return str(path), sa.create_engine(url, connect_args=arguments, pool_timeout=LOCK_WAIT_SECONDS)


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
    # A prepared statement stays with one of the server's connections, which PgBouncer hands around.
    # We begin transactions ourselves, which spares a plain read two trips.
    arguments = {"prepare_threshold": None, "autocommit": True}
    try:
        return name, sa.create_engine(
            url, connect_args=arguments, pool_pre_ping=True, pool_timeout=LOCK_WAIT_SECONDS
        )
    except ImportError:
        raise MissingExtraError.naming("A PostgreSQL store", "postgres") from None
