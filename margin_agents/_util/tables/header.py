"""Which row of a table is its header. That is told by place and width, since data can hold any word."""

from collections.abc import Collection, Sequence
from itertools import zip_longest
from statistics import median_high
from typing import NamedTuple

from margin_agents._util.tables.rows import Columns, bare, matched
from margin_agents.errors import InputError

TOP_ROWS = 50
"""The header is looked for in so many rows."""


class Wanted(NamedTuple):
    """A reader expects this of a file."""

    columns: Columns
    required: Collection[str] = ()
    sheet: str | None = None
    nothing_else: bool = False
    """The file is to be replaced, so whatever it holds besides its rows is an error."""


def width(cells: Sequence[str]) -> int:
    """Count the cells, up to the last that holds anything."""
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def header_place(rows: Sequence[Sequence[str]]) -> int:
    """Find the first row that is as wide as most, and not much emptier. Those above it are titles."""
    widths, filled = [width(row) for row in rows], [sum(map(bool, row)) for row in rows]
    # A table of several columns may have mostly its first filled in.
    wide = [row_width for row_width in widths if row_width > 1]
    usual_width, usual_filled = max(median_high(widths), 2 if wide else 1), median_high(filled)
    wide_enough = [place for place in range(len(rows)) if widths[place] >= usual_width]
    return next((place for place in wide_enough if 2 * filled[place] >= usual_filled), wide_enough[0])


def checked_header(path: str, lines: Sequence[tuple[int, list[str]]], wanted: Wanted) -> int:
    """Give the header's place among the first numbered rows that aren't blank, or stop if in doubt."""
    place = header_place([cells for _, cells in lines]) if lines else 0
    number, cells = lines[place] if lines else (0, [])
    for title_number, title in lines[:place]:
        if wanted.nothing_else:
            raise InputError(f"{path}, line {title_number}: this stands above the header, and would be lost.")
        if matched(title, wanted.columns):
            raise InputError(
                f"{path}: the header could be line {title_number} or the wider line {number}. Give "
                "every column a name, quote any value that holds a separator, and drop titles."
            )
    found = matched(cells, wanted.columns)
    missing = [" or ".join((name, *wanted.columns[name])) for name in wanted.required if name not in found]
    if missing or not lines:
        which = f" with the columns: {'; '.join(missing)}" if missing else ""
        raise InputError(f"{path} has no header{which}. Add one. JSON must start with {{ or [.")
    for header in found.values():
        if list(map(bare, cells)).count(bare(header)) > 1:
            raise InputError(f"{path}, line {number}: two columns are named {header!r}. Rename one.")
    return place


def distinct(headers: Sequence[str]) -> list[str]:
    """Give the columns names under which none is lost."""
    names: list[str] = []
    for number, header in enumerate(headers, 1):
        names.append(header if header and header not in names else f"{header or 'column'} ({number})")
    return names


def repeats(cells: Sequence[str], headers: Sequence[str]) -> bool:
    """Files that were joined repeat their header."""
    pairs = zip_longest(cells, headers, fillvalue="")
    return all(cell.strip('\ufeff"').strip() == header for cell, header in pairs)
