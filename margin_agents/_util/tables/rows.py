"""A row, and how its columns are found by name."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from margin_agents.errors import InputError

Columns = Mapping[str, Sequence[str]]
"""Each wanted column's name, and the other names that it may go by, best first."""
Numbered = Iterator[tuple[int, dict[str, Any]]]
"""Rows as the file has them, each with its line."""

OUTCOME_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "right", "correct", "pass", "passed", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "wrong", "incorrect", "fail", "failed", "0", "0.0"), False),
}


class Row(NamedTuple):
    path: str
    line: int
    values: dict[str, Any]
    """The wanted columns under their own names. Null and blank cells are left out."""
    source: dict[str, Any]
    """The whole row as the file has it."""
    delimiter: str = ""
    """Between the cells of a CSV file."""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}" if self.path else f"Row {self.line}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")

    def cell(self, header: str | None) -> Any:
        """Return a cell without the space around it, or `None` if it is blank."""
        return None if header is None else _filled(self.source.get(header))


def _filled(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip() or None
    return None if isinstance(value, float) and math.isnan(value) else value


@lru_cache(maxsize=1024)
def bare(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip("\ufeff").strip().casefold())


def matched(headers: Iterable[str], columns: Columns) -> dict[str, str]:
    """From each wanted column to the header that holds it."""
    present = {bare(header): header for header in headers}
    found = {
        column: next((present[name] for name in map(bare, (column, *aliases)) if name in present), None)
        for column, aliases in columns.items()
    }
    return {column: header for column, header in found.items() if header is not None}


def picked(path: str, rows: Numbered, columns: Columns, delimiter: str = "") -> Iterator[Row]:
    headers: tuple[str, ...] = ()
    found: dict[str, str] = {}
    for line, source in rows:
        if tuple(source) != headers:
            headers = tuple(source)
            found = matched(headers, columns)
        values = {
            name: cell for name, header in found.items() if (cell := _filled(source[header])) is not None
        }
        yield Row(path, line, values, source, delimiter)


def rows_in_memory(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    listed = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in listed):
        raise InputError('Give the rows as a list of dicts. For a DataFrame, that is to_dict("records").')
    return [Row("", line, {}, dict(row)) for line, row in enumerate(listed, 1)]
