"""What the steps share."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

AT_ONCE = 500
DAMAGE = (ValueError, TypeError, LookupError, AttributeError)
"""A row that raises one of these stays as it is, and does not keep the others from being migrated."""

dumps = json.JSONEncoder(separators=(",", ":")).encode


def run(connection: sa.Connection, script: str) -> None:
    for statement in script.split(";"):
        connection.exec_driver_sql(statement)


def run_for_each(connection: sa.Connection, statement: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(sa.text(statement), rows)


def pages(
    connection: sa.Connection, table: str, keys: Sequence[str], columns: str, where: str = "TRUE"
) -> Iterator[Sequence[sa.Row[Any]]]:
    """Read a table in the order of its keys. The caller may change the rows meanwhile."""
    order, marks = ", ".join(keys), ", ".join(f":{key}" for key in keys)
    start, end = f"SELECT {order}, {columns} FROM {table} WHERE {where}", f"ORDER BY {order} LIMIT {AT_ONCE}"
    page = connection.execute(sa.text(f"{start} {end}")).all()
    while page:
        yield page
        last = dict(zip(keys, page[-1], strict=False))
        page = connection.execute(sa.text(f"{start} AND ({order}) > ({marks}) {end}"), last).all()


def rewrite_learners(connection: sa.Connection, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    for table, keys in (("margin_scopes", ["name"]), ("margin_checkpoints", ["scope", "number"])):
        this_row = " AND ".join(f"{key} = :{key}" for key in keys)
        for page in pages(connection, table, keys, "learner"):
            rows = []
            for row in page:
                with suppress(*DAMAGE):
                    rows.append(row._asdict() | {"learner": dumps(change(json.loads(row.learner)))})
            run_for_each(connection, f"UPDATE {table} SET learner = :learner WHERE {this_row}", rows)
