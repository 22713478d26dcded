"""A row, and how its columns are found by name."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

from margin_agents.errors import InputError

Columns = Mapping[str, Sequence[str]]
"""Each wanted column has the other names that it may go by, best first."""
Numbered = Iterator[tuple[int, dict[str, Any]]]
"""These are rows as the file has them, each with its line."""

OUTCOME_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "right", "correct", "pass", "passed", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "wrong", "incorrect", "fail", "failed", "0", "0.0"), False),
}


class Row(NamedTuple):
    path: str
    line: int
    values: dict[str, Any]
    """These are the wanted columns, under their own names. Null and blank cells are left out."""
    source: dict[str, Any]
    """This is the whole row as the file has it."""
    delimiter: str = ""
    """This stands between the cells of a CSV file."""
    shown: Mapping[str, str] = MappingProxyType({})
    """This is what a workbook's formats show, where that is not how the value is spelt."""
    merged: Mapping[str, str] = MappingProxyType({})
    """This has the range of each merged cell that begins above or to the left."""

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
    """Map each wanted column to the header that holds it."""
    present = {bare(header): header for header in headers}
    found = {
        column: next((present[name] for name in map(bare, (column, *aliases)) if name in present), None)
        for column, aliases in columns.items()
    }
    return {column: header for column, header in found.items() if header is not None}


def picked(rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    """Fill in each row's `values`."""
    headers: tuple[str, ...] = ()
    found: dict[str, str] = {}
    for row in rows:
        if tuple(row.source) != headers:
            headers = tuple(row.source)
            found = matched(headers, columns)
        for name, header in found.items():
            if (cell := _filled(row.source[header])) is not None:
                row.values[name] = cell
        yield row


def rows_in_memory(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    listed = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in listed):
        raise InputError('Give the rows as a list of dicts. For a DataFrame, that is to_dict("records").')
    return [Row("", line, {}, dict(row)) for line, row in enumerate(listed, 1)]
