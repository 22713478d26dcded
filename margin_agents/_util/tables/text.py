"""Rows in text: JSON Lines, a JSON array, or CSV."""

import csv
import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

from margin_agents._util.tables import limits
from margin_agents._util.tables.header import (
    TOP_ROWS,
    Wanted,
    checked_header,
    distinct,
    header_place,
    repeats,
    width,
)
from margin_agents._util.tables.rows import Columns, Numbered, matched
from margin_agents.errors import InputError

_LINE = re.compile(r".*\n|.+")
_FENCE = re.compile(r"```+\w*")
_FENCED = re.compile(rf"(\s*){_FENCE.pattern} *(\n.*\n) *```+\s*", re.DOTALL)
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[{\]])')
_NEXT_ROW = re.compile(r"[^\s,\ufeff]")
_KEPT_AS_TEXT = re.compile(r'\A="([-+]?\d[^"]*)"\Z')
"""Exports write ="02139" so that a spreadsheet shows the code with its zero."""
_field_limit = threading.Lock()
_FOR_EVERY_ROW = ("instruction", "instructions", "prompt", "task_prefix")


class _Record(NamedTuple):
    """A record is a row of CSV, which may span lines."""

    first_line: int
    last_line: int
    cells: list[str]


def read(path: str, text: str, wanted: Wanted) -> tuple[Numbered, str]:
    """Give the rows and their delimiter, which for JSON is empty."""
    if fenced := _FENCED.fullmatch(text):  # The file was copied from a chat or from Markdown.
        text = fenced[1] + fenced[2]
    if _JSON_START.match(text):
        if text.count("{") > limits.MAX_ROWS:
            limits.check_size(path, rows=_count(_json_rows(path, text), limits.MAX_ROWS))
        return _unwrapped(path, _json_rows(path, text), wanted.columns), ""
    lines = _lines(text)
    top = list(islice(lines, TOP_ROWS))
    if "\0" in "".join(top[:2]):
        raise UnicodeError
    readings = {delimiter: _records(top, delimiter) for delimiter in ",;\t|"}
    delimiter = max(readings, key=lambda delimiter: _fit(readings[delimiter]))
    records = readings[delimiter]
    header = records[checked_header(path, [(record.first_line, record.cells) for record in records], wanted)]
    rest = chain(top[header.last_line :], lines)
    headers = header.cells[: width(header.cells)]
    if text.count("\n") > (most := limits.most_rows(len(headers))):
        with _long_cells():  # A cell may span lines, so only a parser can count the rows.
            rows = _count(csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True), most + 1) - 1
        limits.check_size(path, rows=rows, cells=rows * len(headers))
    return _csv_rows(path, rest, header.last_line, delimiter, headers), delimiter if headers[1:] else ","


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _count(rows: Iterator[object], most: int) -> int:
    """Count up to one more than `most`, and keep nothing."""
    return sum(1 for _ in islice(rows, most + 1))


def _records(lines: list[str], delimiter: str) -> list[_Record]:
    reader = csv.reader((line[:100_000] for line in lines), delimiter=delimiter, skipinitialspace=True)
    records, first_line = [], 1
    while (cells := _next_cells(reader)) is not None:
        if "".join(cells).strip():
            records.append(_Record(first_line, reader.line_num, [cell.strip() for cell in cells]))
        first_line = reader.line_num + 1
    return records


def _fit(records: list[_Record]) -> tuple[int, int]:
    """Count the lines that a delimiter makes a table of, and its columns. One column has no delimiter."""
    place = header_place([record.cells for record in records]) if records else 0
    if not records or (columns := len(records[place].cells)) == 1:
        return 0, 1
    fitting = [
        record for record in records[place:] if len(record.cells) > 1 and width(record.cells) <= columns
    ]
    if place and 2 * len(fitting) <= len(records):
        return 0, 0
    return sum(record.last_line - record.first_line + 1 for record in fitting), columns


def _unwrapped(path: str, rows: Numbered, columns: Columns) -> Numbered:
    """A file may be one object, with the rows in a list."""
    top = list(islice(rows, 2))
    whole = top[0][1] if len(top) == 1 else {}
    plain = matched([key for key, value in whole.items() if not isinstance(value, list)], columns)
    lists = [
        key
        for key, value in whole.items()
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value)
        if not plain or len(matched(value[0], columns)) > len(plain)
    ]
    if len(lists) > 1:
        raise InputError(f"{path} has rows under each of {', '.join(lists)}. Keep one list in the file.")
    if not lists:
        return chain(top, rows)
    shared = {key: whole[key] for key in _FOR_EVERY_ROW if whole.get(key)}
    return enumerate((shared | row for row in whole[lists[0]]), 1)


def _json_rows(path: str, text: str) -> Numbered:
    """Decode object after object, which covers JSON Lines and arrays alike, and tells each one's line."""
    decode = json.JSONDecoder().raw_decode
    array = re.match(r"\s*\[", text)
    position, line, counted = array.end() if array else 0, 1, 0
    while start := _NEXT_ROW.search(text, position):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        if array and start[0] == "]":
            array, position = None, start.end()
            continue
        try:
            row, position = decode(text, start.start())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large or too deep")
            raise InputError(
                f"{path}, line {line}: not valid JSON ({cause}). Mend or remove the row."
            ) from None
        if not isinstance(row, dict):
            raise InputError(
                f'{path}, line {line}: each row must be a JSON object, like {{"column": "value"}}.'
            )
        if row:
            yield line, row
    if array:
        raise InputError(f"{path} is cut off after the row on line {line}. Copy it again, or end it with ].")


@contextmanager
def _long_cells() -> Iterator[None]:
    """The limit on a cell's size is the whole process's, so ours holds only while we read."""
    with _field_limit:
        theirs = csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(theirs)


def _next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    with _long_cells():
        return next(reader, None)


def _csv_rows(
    path: str, lines: Iterator[str], header_line: int, delimiter: str, headers: list[str]
) -> Numbered:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line, names = header_line + 1, distinct(headers)
    try:
        while (cells := _next_cells(reader)) is not None:
            if "".join(cells[len(headers) :]).strip():
                raise InputError(
                    f"{path}, line {line}: more cells than the header has columns. "
                    f"Put double quotes around a value that holds {delimiter!r}."
                )
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a quote runs on over later rows")
            if cells and _FENCE.fullmatch(cells[0]) and not any(cells[1:]):
                raise InputError(
                    f"{path}, line {line}: this is a Markdown fence. Keep only the table in the file."
                )
            if '="' in "".join(cells):
                cells = [_KEPT_AS_TEXT.sub(r"\1", cell) for cell in cells]
            cells += [""] * len(headers)
            if "".join(cells).strip() and not repeats(cells, headers):
                yield line, dict(zip(names, cells, strict=False))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: broken quoting ({error}). Write a " in a cell as "", and put the cell '
            "in quotes."
        ) from None
