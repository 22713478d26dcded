"""Read rows from JSON Lines, a JSON array or CSV, plain or gzipped, as people and spreadsheets save them."""

import csv
import gzip
import io
import json
import os
import re
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError

MAX_ROW = 16_000_000
"""Characters in one row."""
_CHUNK = 1 << 20
_TITLE_ROWS = 50
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[{\]])')
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
_field_limit = threading.Lock()

Columns = Mapping[str, Sequence[str]]
"""Each wanted column's name, and the other names that it may go by, best first."""


class Row(NamedTuple):
    path: str
    line: int
    values: dict[str, Any]
    """The wanted columns under their own names. Null and blank cells are left out."""
    source: dict[str, Any]
    """The whole row as the file has it."""
    delimiter: str = ""
    """Between the cells of a CSV file."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def need(self, column: str) -> Any:
        if column not in self.values:
            raise self.error(f"no {column}. Fill it in, or remove the row.")
        return self.values[column]


def read_rows(path: StrPath, columns: Columns, required: Collection[str]) -> Iterator[Row]:
    """Stream a file's rows. The format is told from the content.

    The header of a CSV file is the first line that names every `required` column. CSV cells are stripped
    strings; JSON values keep their types.
    """
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as raw:
            if raw.peek(16).startswith(b"SQLite format 3\0"):
                raise InputError(f"{name} is a SQLite database. If it is a store, name it with --store.")
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
                head = text.read(_CHUNK)
                if _JSON_START.match(head):
                    delimiter, rows = "", _json_rows(name, head, text)
                else:
                    lines = _lines(name, head, text)
                    header_line, delimiter, headers = _header(name, lines, columns, required)
                    rows = _csv_rows(name, lines, header_line, delimiter, headers)
                yield from _picked(name, rows, columns, delimiter)
    except UnicodeError:
        raise InputError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8" or as JSON Lines.') from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name} is a damaged or cut-off gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"Can't read {name}: {error.strerror}. Check the path.") from None


def _lines(path: str, head: str, text: TextIO) -> Iterator[str]:
    rest = iter(lambda: text.readline(MAX_ROW + 1), "")
    for number, line in enumerate(chain(io.StringIO(head + next(rest, "")), rest), 1):
        if len(line) > MAX_ROW:
            raise _too_long(path, number)
        yield line


def _too_long(path: str, line: int) -> InputError:
    return InputError(f"{path}, line {line}: the row is longer than {MAX_ROW:,} characters. Shorten it.")


def _bare(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


def _matched(headers: Iterable[str], columns: Columns) -> dict[str, str]:
    """From each wanted column to the header that holds it."""
    present = {_bare(header): header for header in headers}
    found = {
        column: next((present[name] for name in map(_bare, (column, *aliases)) if name in present), None)
        for column, aliases in columns.items()
    }
    return {column: header for column, header in found.items() if header is not None}


def _picked(
    path: str, rows: Iterable[tuple[int, dict[str, Any]]], columns: Columns, delimiter: str
) -> Iterator[Row]:
    headers: tuple[str, ...] = ()
    matched: dict[str, str] = {}
    for line, source in rows:
        if tuple(source) != headers:
            headers = tuple(source)
            matched = _matched(headers, columns)
        values = {
            column: source[header] for column, header in matched.items() if source[header] not in (None, "")
        }
        yield Row(path, line, values, source, delimiter)


def _json_rows(path: str, buffer: str, text: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """One object after another, which covers JSON Lines and the inside of an array alike."""
    decode = json.JSONDecoder().raw_decode
    in_array = buffer.lstrip().startswith("[")
    position = buffer.index("[") + 1 if in_array else 0
    line, counted = 1, 0
    while True:
        position = _BETWEEN_ROWS.match(buffer, position).end()  # type: ignore[union-attr]  # always matches
        line, counted = line + buffer.count("\n", counted, position), position
        if in_array and buffer.startswith("]", position):
            in_array, position = False, position + 1
            continue
        try:
            row, position = decode(buffer, position)
        except (ValueError, RecursionError) as error:
            buffer, position, counted = buffer[position:], 0, 0
            if _may_go_on(error) and (more := text.read(_CHUNK)):
                if len(buffer) > MAX_ROW:
                    raise _too_long(path, line) from None
                buffer += more
                continue
            if not buffer and not in_array:
                return
            cause = getattr(error, "msg", "too large or too deep") if buffer else "the file is cut off"
            raise InputError(
                f"{path}, line {line}: not valid JSON ({cause}). Mend or remove the row."
            ) from None
        if not isinstance(row, dict):
            raise InputError(
                f'{path}, line {line}: each row must be a JSON object, like {{"column": "value"}}.'
            )
        if row:
            yield line, row


def _may_go_on(error: Exception) -> bool:
    """No JSON token spans lines, so only a fault on the last line can be the end of the buffer."""
    return isinstance(error, json.JSONDecodeError) and error.doc.find("\n", error.pos) < 0


def _next_cells(reader: Iterator[list[str]]) -> list[str] | None:
    """The limit on a cell's size is the whole process's, so ours holds only while a row is read."""
    with _field_limit:
        theirs = csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(theirs)


def _csv_rows(
    path: str, lines: Iterator[str], header_line: int, delimiter: str, headers: list[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        while (cells := _next_cells(reader)) is not None:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(headers) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has columns. "
                    f"Put double quotes around a value that holds {delimiter!r}."
                )
            if any(cells) and cells != headers:  # Files that were joined repeat their header.
                yield line, dict(zip(headers, cells, strict=False))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: broken quoting ({error}). Write a " in a cell as "".'
        ) from None


def _header(
    path: str, lines: Iterator[str], columns: Columns, required: Collection[str]
) -> tuple[int, str, list[str]]:
    """Consume the lines up to the header. Return its number, the delimiter and the column names."""
    missing = list(required)
    for number, line in enumerate(islice(lines, _TITLE_ROWS), 1):
        if "\0" in line:
            raise UnicodeError
        for delimiter in ",;\t|":
            cells = _next_cells(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            headers = [cell.strip() for cell in cells or ()]
            matched = _matched(headers, columns)
            absent = [column for column in required if column not in matched]
            if not absent:
                while headers and not headers[-1]:
                    headers.pop()
                for header in matched.values():
                    if list(map(_bare, headers)).count(_bare(header)) > 1:
                        raise InputError(
                            f"{path}, line {number}: two columns are named {header!r}. Rename one."
                        )
                return number, delimiter, headers
            missing = min(missing, absent, key=len)
    wanted = "; ".join(" or ".join((column, *columns[column])) for column in missing)
    raise InputError(
        f"{path} has no header with the columns: {wanted}. Add one. JSON must start with {{ or [."
    )
