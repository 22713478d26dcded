"""A row, and how its columns are found by name."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from margin_agents.errors import InputError

TITLE_ROWS = 50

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
        """Without the space around it. `None` if it is blank."""
        value = None if header is None else self.source.get(header)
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
        row = Row(path, line, {}, source, delimiter)
        row.values.update((name, cell) for name in found if (cell := row.cell(found[name])) is not None)
        yield row


def rows_in_memory(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    listed = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in listed):
        raise InputError('Give the rows as a list of dicts. For a DataFrame, that is to_dict("records").')
    return [Row("", line, {}, dict(row)) for line, row in enumerate(listed, 1)]


def header_among(
    path: str, lines: Sequence[tuple[int, list[str]]], columns: Columns, required: Collection[str]
) -> int:
    """Which of these lines names most columns. If none names any, the first of the widest."""

    def rank(index: int) -> tuple[bool, int, int, int]:
        number, cells = lines[index]
        found, width = matched(cells, columns), sum(map(bool, cells))
        return (
            found.keys() >= set(required),
            len(found),
            -number if found else width,
            width if found else -number,
        )

    best = max(range(len(lines)), key=rank, default=None)
    number, cells = (0, []) if best is None else lines[best]
    found = matched(cells, columns)
    if best is None or required - found.keys():
        wanted = "; ".join(" or ".join((name, *columns[name])) for name in required if name not in found)
        raise InputError(
            f"{path} has no header{wanted and ' with the columns: '}{wanted}. Add one. "
            "JSON must start with { or [."
        )
    for header in found.values():
        if list(map(bare, cells)).count(bare(header)) > 1:
            raise InputError(f"{path}, line {number}: two columns are named {header!r}. Rename one.")
    return best


def distinct(headers: Sequence[str]) -> list[str]:
    """Names under which no column is lost."""
    names: list[str] = []
    for number, header in enumerate(headers, 1):
        names.append(header if header and header not in names else f"{header or 'column'} ({number})")
    return names


def repeats(cells: Sequence[object], headers: Sequence[str]) -> bool:
    """Files that were joined repeat their header."""
    return all(
        str(one).strip('\ufeff"').strip() == header for one, header in zip(cells, headers, strict=False)
    )
