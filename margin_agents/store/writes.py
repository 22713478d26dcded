"""Rows to insert and update. They are gathered first, so that PostgreSQL can take them in one trip."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

MOST_AT_ONCE = 8


class Shape(NamedTuple):
    """A statement without its values."""

    table: str
    columns: tuple[str, ...]
    where: tuple[str, ...] = ()
    """An update finds its row by these columns. An insert has none."""
    unless_there: bool = False

    def sql(self, mark: str, condition: str = "TRUE") -> str:
        if self.where:
            changed = ", ".join(f'"{name}" = {mark}' for name in self.columns)
            found = " AND ".join(f'"{name}" = {mark}' for name in self.where)
            return f"UPDATE {self.table} SET {changed} WHERE {found} AND {condition}"
        names, marks = ", ".join(f'"{name}"' for name in self.columns), ", ".join(mark for _ in self.columns)
        insert = f"INSERT INTO {self.table} ({names}) SELECT {marks} WHERE {condition}"
        return f"{insert} ON CONFLICT DO NOTHING" if self.unless_there else insert


class Write(NamedTuple):
    shape: Shape
    values: tuple[Any, ...]


def insert(table: sa.TableClause, row: dict[str, Any], *, unless_there: bool = False) -> Write:
    return Write(Shape(table.name, tuple(row), (), unless_there), tuple(row.values()))


def update(table: sa.TableClause, where: dict[str, Any], changed: dict[str, Any]) -> Write:
    return Write(Shape(table.name, tuple(changed), tuple(where)), (*changed.values(), *where.values()))


def send(connection: sa.Connection, writes: Sequence[Write]) -> None:
    """Make them in the caller's transaction. No two may touch the same row."""
    is_postgresql = connection.dialect.name == "postgresql"
    if is_postgresql and 1 < len(writes) <= MOST_AT_ONCE:
        connection.exec_driver_sql(_together(tuple(write.shape for write in writes)), _values(writes))
        return
    by_shape = defaultdict(list)
    for shape, values in writes:
        by_shape[shape].append(values)
    for shape, rows in by_shape.items():
        connection.exec_driver_sql(shape.sql("%s" if is_postgresql else "?"), rows)


def only_if(query: str, asked: tuple[Any, ...], writes: Sequence[Write]) -> tuple[str, tuple[Any, ...]]:
    """Give one statement for PostgreSQL, with its values.

    It makes all the writes and returns a row, or makes none unless both `query` and the first write find one.
    """
    return _chained(query, tuple(write.shape for write in writes)), asked + _values(writes)


@lru_cache(maxsize=256)
def _together(shapes: tuple[Shape, ...]) -> str:
    steps = ", ".join(f"step{number} AS ({shape.sql('%s')})" for number, shape in enumerate(shapes))
    return f"WITH {steps} SELECT"


@lru_cache(maxsize=256)
def _chained(query: str, shapes: tuple[Shape, ...]) -> str:
    first, *others = shapes
    steps = [f"found AS ({query})", f"won AS ({first.sql('%s', 'EXISTS (TABLE found)')} RETURNING 1 AS won)"]
    steps += [f"step{n} AS ({shape.sql('%s', 'EXISTS (TABLE won)')})" for n, shape in enumerate(others)]
    return f"WITH {', '.join(steps)} TABLE won"


def _values(writes: Sequence[Write]) -> tuple[Any, ...]:
    return tuple(value for write in writes for value in write.values)
