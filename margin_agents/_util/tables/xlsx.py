"""Excel's workbooks, through openpyxl."""

import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from margin_agents._util.tables.header import (
    TOP_ROWS,
    Wanted,
    checked_header,
    distinct,
    header_place,
    repeats,
)
from margin_agents._util.tables.limits import check_archive
from margin_agents._util.tables.rows import Row, matched
from margin_agents._util.tables.sheet import Line, Sheet
from margin_agents.errors import InputError

T = TypeVar("T")
LONGEST_CELL = 32_767
_TO_ESCAPE = re.compile(
    rf"{ILLEGAL_CHARACTERS_RE.pattern}|[\r\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{{4}})"
)
"""XML can't hold these characters, so they are written like `_x000D_`. So is the start of such a text."""


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """Leave the escapes in. openpyxl undoes only one of them, so `_x0020_` would end up as a space."""
        if part := self.package.find(SHARED_STRINGS):  # type: ignore[no-untyped-call]
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si" and (text := Text.from_tree(node)):
                        self.shared_strings.append(text.content)
                        node.clear()


def read(path: str, wanted: Wanted) -> Iterator[Row]:
    try:
        with _opened(path) as book:
            if wanted.nothing_else:
                _check_nothing_else(path, book)
            lines = Sheet(path, book[_sheet_name(path, book, wanted)]).lines()
    except InputError:
        raise
    except (BadZipFile, zlib.error, LookupError, ValueError, TypeError, SyntaxError, RuntimeError, OSError):
        raise InputError(
            f"{path} is a zip file, but no readable workbook. Save it as .xlsx or CSV."
        ) from None
    if not wanted.nothing_else:
        _drop_upper_headers(lines)
    start = checked_header(path, [(line.number, line.texts()) for line in lines[:TOP_ROWS]], wanted)
    width = max(max(line.values, default=0) for line in lines[start:])
    headers = (lines[start].texts() + [""] * width)[:width]
    names = distinct(headers)

    def named(cells: Mapping[int, T]) -> dict[str, T]:
        return {names[column - 1]: cell for column, cell in cells.items() if column <= width}

    for line in lines[start + 1 :]:
        if line.values and not repeats(line.texts(), headers):
            source = dict.fromkeys(names) | named(line.values)
            yield Row(path, line.number, {}, source, shown=named(line.shown), merged=named(line.merged))


def write(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    lines = [[_escaped(value) for value in row] for row in rows]  # An error now leaves no half-made book.
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for values in lines:
        cells = [WriteOnlyCell(sheet, value) for value in values]
        for cell, value in zip(cells, values, strict=True):
            if isinstance(value, str):
                cell.data_type = "s"  # Otherwise one that starts with = is a formula.
        sheet.append(cells)
    book.save(file)


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """openpyxl's warnings are about styles and extensions, which we don't read."""
    with ZipFile(path) as archive:
        check_archive(path, archive)
    with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
        reader = _Reader(file, read_only=True, data_only=True, keep_links=False)
        reader.read()
        yield reader.wb


def _check_nothing_else(path: str, book: Any) -> None:
    filled = [sheet for sheet in book.worksheets if any(Sheet(path, sheet))]
    if len(filled) > 1:
        names = ", ".join(sheet.title for sheet in filled)
        raise InputError(f"{path} has the sheets {names}, and all but one would be lost.")
    for line in (line for sheet in filled for line in Sheet(path, sheet)):
        if line.formula:
            raise InputError(f"{path} has a formula in {line.formula}, which would be lost.")
    with ZipFile(path) as archive:
        if any(re.match(r"xl/(?:comments|threadedComments|drawings)", name) for name in archive.namelist()):
            raise InputError(f"{path} has comments or drawings, which would be lost.")


def _sheet_name(path: str, book: Any, wanted: Wanted) -> str:
    if wanted.sheet is not None:
        if wanted.sheet not in book.sheetnames:
            raise InputError(f"{path} has no sheet {wanted.sheet!r}. It has: {', '.join(book.sheetnames)}.")
        return wanted.sheet
    tops = {
        sheet.title: [line.texts() for line in islice(Sheet(path, sheet), TOP_ROWS)]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    fitting = [name for name, rows in tops.items() if any(matched(row, wanted.columns) for row in rows)]
    names = fitting or [name for name, rows in tops.items() if rows] or book.sheetnames[:1]
    if len(names) > 1:
        raise InputError(f"{path} has the sheets {', '.join(names)}. Keep one, or name it with --sheet.")
    return str(names[0])


def _drop_upper_headers(lines: list[Line]) -> None:
    """Where a header's cells are merged downwards, its lowest row has a name for every column."""
    while len(lines) > 1:
        place = header_place([line.texts() for line in lines[:TOP_ROWS]])
        for upper, lower in enumerate(lines[1 : place + 2]):
            if lower.merged.keys() & lower.values.keys():
                lower.values = lines[upper].values | lower.values
                lower.merged.clear()
                del lines[upper]
                break
        else:
            return


def _escaped(value: Any) -> Any:
    if type(value) is int and abs(value) >= 10**15:  # A spreadsheet would round it.
        value = str(value)
    if not isinstance(value, str):
        return value
    value = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    if len(value) > LONGEST_CELL:
        raise InputError(f"A cell of xlsx holds {LONGEST_CELL:,} characters, too few. Write .csv or .jsonl.")
    return value
