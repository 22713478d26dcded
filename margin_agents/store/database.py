"""Connections and transactions on memory, SQLite and PostgreSQL, with errors that say what to do."""

import os
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, cast

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from margin_agents._util.paths import StrPath, expanded
from margin_agents.errors import InputError, MarginError, StoreError
from margin_agents.store import engines, migrations
from margin_agents.store.codec import Unreadable
from margin_agents.store.engines import MEMORY

LOCK_WAIT_SECONDS = 60
COPY_SECONDS = 2
"""A copy of an older store is read for this long, or for ten times as long as it took to make."""
_SETUP_LOCK = 0x4D415247  # PostgreSQL's advisory locks go by number.


class Unreachable(StoreError):
    """Unlike damage, this may pass."""


class _Copy(NamedTuple):
    database: "Database"
    expires: float


class Database:
    """A store of an older format is migrated by the first write. Until then, reads see a migrated copy."""

    is_current: bool
    _copy: _Copy | None

    def __init__(self, address: StrPath, *, spills: bool = False) -> None:
        if not isinstance(address, str | os.PathLike) or not os.fspath(address).strip():
            raise InputError(f"store must be a file path, a postgresql:// URL or {MEMORY!r}.")
        address = os.fspath(address)
        self.in_memory = address == MEMORY
        self.shared = "://" in address
        if self.in_memory:
            self.name, self._engine = engines.memory(spills=spills)
        else:
            connect = engines.postgresql if self.shared else engines.sqlite
            self.name, self._engine = connect(address, LOCK_WAIT_SECONDS)
        self._start_anew()
        weakref.finalize(self, self._engine.dispose).atexit = False
        try:
            if self._look_at_format() == 0:
                self.migrate()
        except MarginError:
            self.close()
            raise

    def connection(self) -> AbstractContextManager[sa.Connection]:
        """Give a connection for reads, each of which sees the latest."""
        return self._readable()._connect()  # noqa: SLF001

    def snapshot(self) -> AbstractContextManager[sa.Connection]:
        """Give a connection whose reads see one moment, and hold up no writer."""
        return self._readable()._snapshot()  # noqa: SLF001

    @contextmanager
    def writer(self, scopes: Iterable[str] = ()) -> Iterator[sa.Connection]:
        """Give a connection on which each statement commits. Name the scopes that it will lock."""
        self.migrate()
        with self.turn_to_write(scopes), self._connect() as connection:
            yield connection

    @contextmanager
    def transaction(self, scopes: Iterable[str] = ()) -> Iterator[sa.Connection]:
        """It is committed at the end of the block. Name the scopes that it will lock."""
        with self.writer(scopes) as connection:
            connection.exec_driver_sql("BEGIN" if self.shared else "BEGIN IMMEDIATE")
            self._format(connection)
            yield connection
            connection.commit()

    def run(self, sql: str, values: Any) -> list[Any]:
        """Run one statement on PostgreSQL past SQLAlchemy, whose layers cost as much as the trip itself."""
        import psycopg.rows

        self.migrate()
        self._notice_fork()
        try:
            with closing(self._engine.raw_connection()) as pooled:
                cursor = cast(Any, pooled.driver_connection).cursor(row_factory=psycopg.rows.namedtuple_row)
                try:
                    return list(cursor.execute(sql, values).fetchall())
                except BaseException:
                    pooled.invalidate()
                    raise
        except (psycopg.Error, SQLAlchemyError) as error:
            if isinstance(error, psycopg.ProgrammingError):
                self._look_at_format()  # A newer release may have migrated it since we opened it.
            raise self._explained(error) from None

    def migrate(self) -> None:
        """Bring the store to today's format. A call that is going to write does so before its first read."""
        if self.is_current:
            return
        done = 0
        try:
            with self.turn_to_write([""]), self._connect() as connection:
                connection.exec_driver_sql("BEGIN" if self.shared else "BEGIN IMMEDIATE")
                if self.shared:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
                if (done := self._steps_done(connection)) < len(migrations.STEPS):
                    migrations.migrate(connection, done)
                connection.commit()
        except Unreachable as error:
            advice = " It has an older format, and is unchanged. Only its owner can migrate it, by a write."
            raise Unreachable(f"{error}{advice if done else ''}") from None
        self.is_current, self._copy = True, None
        if not self.shared and done < len(migrations.STEPS):
            with self._connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def copy_into(self, target: "Database") -> int:
        """Copy one moment into an empty store, in the same format. Return the number of decisions."""
        # A transaction migrates its store, which must not happen to an earlier backup that is then refused.
        with target._connect() as connection:  # noqa: SLF001
            _check_empty(connection, target.name)
        with self._snapshot() as reader, target.transaction() as writer:
            _check_empty(writer, target.name)
            if self.shared:  # The moment must not lie before a migration that we then wait for.
                reader.exec_driver_sql("LOCK TABLE margin_format IN ACCESS SHARE MODE")
            migrations.copy(reader, writer, self._steps_done(reader))
            count: int = writer.scalar(sa.text("SELECT count(*) FROM margin_decisions"))
        target._look_at_format()  # noqa: SLF001
        return count

    def turn_to_write(self, scopes: Iterable[str]) -> AbstractContextManager[None]:
        """Threads queue here: SQLite's own wait is a loop of sleeps, and PostgreSQL's takes a connection."""
        return self.in_turn([("scope", scope) for scope in scopes] if self.shared else [("file", "")])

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
        self._copy = None
        if not self.in_memory:
            self._engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        self._notice_fork()
        try:
            with self._lock if self.in_memory else nullcontext(), self._engine.connect() as connection:
                try:
                    yield connection
                except (DBAPIError, Unreadable):
                    if not connection.invalidated:  # A newer release may have migrated it since we opened it.
                        with suppress(SQLAlchemyError):
                            connection.rollback()
                            self._format(connection)
                    raise
        except SQLAlchemyError as error:
            raise self._explained(error) from None

    @contextmanager
    def _snapshot(self) -> Iterator[sa.Connection]:
        with self._connect() as connection:
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ" if self.shared else "BEGIN")
            yield connection

    def _readable(self) -> "Database":
        if not self.is_current:
            self._look_at_format()  # Another process may have migrated it.
        if self.is_current:
            self._copy = None
            return self
        with self.in_turn([("copy", "")]):
            if (copy := self._copy) is None or copy.expires < time.monotonic():
                began, migrated = time.monotonic(), Database(MEMORY, spills=True)
                self.copy_into(migrated)
                migrated.migrate()
                now = time.monotonic()
                copy = self._copy = _Copy(migrated, now + max(COPY_SECONDS, 10 * (now - began)))
            return copy.database

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            if not self.in_memory:
                self._engine.dispose(close=False)
            self._start_anew()

    def _start_anew(self) -> None:
        self._pid, self._lock = os.getpid(), threading.RLock()
        self._copy = None
        self._turns: weakref.WeakValueDictionary[tuple[str, str], Any] = weakref.WeakValueDictionary()

    def _look_at_format(self) -> int:
        """Return how many steps of migration the store has had."""
        with self._snapshot() as connection:
            done = self._steps_done(connection)
        self.is_current = done >= len(migrations.STEPS)
        return done

    def _steps_done(self, connection: sa.Connection) -> int:
        tables = set(sa.inspect(connection).get_table_names())
        if "margin_format" not in tables:
            if tables & migrations.FIRST_TABLES:
                raise self._damaged("its format number is missing")
            if tables and not self.shared:
                raise StoreError(f"{self.name} is another program's database. Name a new file as the store.")
            return 0
        is_first = self._format(connection) == 1  # That format has no column for the steps.
        steps = 1 if is_first else connection.exec_driver_sql("SELECT max(steps) FROM margin_format").scalar()
        if not (isinstance(steps, int) and tables >= migrations.FIRST_TABLES):
            raise self._damaged("a table is missing or empty")
        return steps

    def _format(self, connection: sa.Connection) -> object:
        """Give the format's number, and refuse a newer one."""
        version = connection.exec_driver_sql("SELECT max(version) FROM margin_format").scalar()
        if isinstance(version, int) and version > migrations.FORMAT:
            raise StoreError(
                f"The store {self.name} is from a newer release: it has format {version}, and this "
                f"one reads up to {migrations.FORMAT}. Upgrade margin-agents. The store was left as it is."
            ) from None
        return version

    def _damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The store {self.name} is damaged ({cause}), and was left as it is. "
            "Restore it from a backup, or name another store."
        )

    def _explained(self, error: Exception) -> StoreError:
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


def _check_empty(connection: sa.Connection, name: str) -> None:
    if connection.scalar(sa.text("SELECT count(*) FROM margin_scopes")):
        raise InputError(f"The store {name} already holds data. Copy into a new file or database.")


def may_exist(address: StrPath) -> bool:
    return "://" in os.fspath(address) or expanded(address).exists()


def existing(address: StrPath) -> StrPath:
    """Check the address for a command that reads or mends a store, so that a slip doesn't make a new one."""
    if not may_exist(address):
        raise InputError(f"There is no store at {address}. Check the path.")
    return address
