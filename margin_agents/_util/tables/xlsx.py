"""Excel's workbooks, through openpyxl."""

import datetime
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils.escape import unescape

from margin_agents._util.tables.header import TOP_ROWS, Wanted, checked_header, distinct, repeats
from margin_agents._util.tables.rows import Numbered, matched
from margin_agents.errors import InputError

LONGEST_CELL = 32_767
_TO_ESCAPE = re.compile(rf"{ILLEGAL_CHARACTERS_RE.pattern}|[\r\ud800-\udfff\ufffe\uffff]")


def read(path: str, wanted: Wanted) -> Numbered:
    try:
        with _opened(path, results=True) as book, _opened(path, results=False) as formulas:
            if wanted.nothing_else:
                _check_nothing_else(path, formulas)
            name = _sheet_name(path, book, wanted)
            lines = list(_values(path, book[name], formulas[name]))
    except InputError:
        raise
    except (BadZipFile, KeyError, ValueError, SyntaxError, OSError):
        raise InputError(
            f"{path} is a zip file, but no readable workbook. Save it as .xlsx or CSV."
        ) from None
    titles = [(number, _texts(cells)) for number, cells in lines[:TOP_ROWS]]
    start = checked_header(path, titles, wanted)
    width = max(place for _, cells in lines[start:] for place, one in enumerate(cells, 1) if one is not None)
    headers = (titles[start][1] + [""] * width)[:width]
    names = distinct(headers)
    for number, cells in lines[start + 1 :]:
        if not repeats(_texts(cells), headers):
            yield number, dict(zip(names, cells + [None] * width, strict=False))


def write(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    lines = [[_escaped(value) for value in row] for row in rows]  # so that no error leaves a book half made
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for values in lines:
        cells = [WriteOnlyCell(sheet, value) for value in values]
        for cell, value in zip(cells, values, strict=True):
            if isinstance(value, str):
                cell.data_type = "s"  # or one that starts with = is a formula
        sheet.append(cells)
    book.save(file)


@contextmanager
def _opened(path: str, *, results: bool) -> Iterator[Any]:
    """Its warnings are about styles and extensions, which we don't read."""
    with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
        yield openpyxl.load_workbook(file, read_only=True, data_only=results)


def _check_nothing_else(path: str, book: Any) -> None:
    filled = [sheet.title for sheet in book.worksheets if any(map(any, sheet.iter_rows(values_only=True)))]
    if len(filled) > 1:
        raise InputError(f"{path} has the sheets {', '.join(filled)}, and all but one would be lost.")
    for cell in (cell for sheet in book.worksheets for row in sheet.rows for cell in row):
        if cell.data_type == "f":
            raise InputError(f"{path} has a formula in {cell.coordinate}, which would be lost.")
    with ZipFile(path) as archive:
        if any(re.match(r"xl/(?:comments|threadedComments|drawings)", name) for name in archive.namelist()):
            raise InputError(f"{path} has comments or drawings, which would be lost.")


def _sheet_name(path: str, book: Any, wanted: Wanted) -> str:
    if wanted.sheet is not None:
        if wanted.sheet not in book.sheetnames:
            raise InputError(f"{path} has no sheet {wanted.sheet!r}. It has: {', '.join(book.sheetnames)}.")
        return wanted.sheet
    tops = {
        sheet.title: [_texts(row) for row in islice(sheet.iter_rows(values_only=True), TOP_ROWS) if any(row)]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    fitting = [name for name, rows in tops.items() if any(matched(row, wanted.columns) for row in rows)]
    names = fitting or [name for name, rows in tops.items() if rows] or book.sheetnames[:1]
    if len(names) > 1:
        raise InputError(f"{path} has the sheets {', '.join(names)}. Keep one, or name it with --sheet.")
    return str(names[0])


def _values(path: str, sheet: Any, formulas: Any) -> Iterator[tuple[int, list[Any]]]:
    for one in (sheet, formulas):
        one.reset_dimensions()  # some programs write a wrong size, which would cut the rows short
    for number, (cells, written) in enumerate(zip(sheet.rows, formulas.rows, strict=True), 1):
        for cell, source in zip(cells, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"{path}: the formula in {source.coordinate} has no result yet. Open the file in a "
                    "spreadsheet, and save it."
                )
        values = list(map(_as_shown, cells))
        if any(_texts(values)):
            yield number, values


def _as_shown(cell: Any) -> Any:
    """40% is stored as 0.4, and 007 as 7."""
    value = cell.value
    if type(value) in (int, float) and cell.number_format.endswith("%"):
        return f"{100 * value:.12g}%"
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    return unescape(value) if isinstance(value, str) else value


def _texts(cells: Iterable[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _escaped(value: Any) -> Any:
    if type(value) is int and abs(value) >= 10**15:  # a spreadsheet would round it
        value = str(value)
    if not isinstance(value, str):
        return value
    value = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    if len(value) > LONGEST_CELL:
        raise InputError(f"A cell of xlsx holds {LONGEST_CELL:,} characters, too few. Write .csv or .jsonl.")
    return value
