"""Tell a file's format from its content, and read its rows."""

import gzip
import io
import os
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import limits, text
from margin_agents._util.tables.header import Wanted
from margin_agents._util.tables.rows import Columns, Row, picked
from margin_agents.errors import InputError


def read_rows(
    path: StrPath,
    columns: Columns,
    required: Collection[str] = (),
    sheet: str | None = None,
    *,
    nothing_else: bool = False,
) -> Iterator[Row]:
    """The cells of CSV are strings, and those of the other formats keep their types."""
    name, wanted = os.fspath(path), Wanted(columns, required, sheet, nothing_else)
    try:
        with Path(path).open("rb") as raw:
            start = raw.peek(16)
            if start.startswith(b"SQLite format 3\0"):
                raise InputError(f"{name} is a SQLite database. If it is a store, name it with --store.")
            if start.startswith(b"\xd0\xcf\x11\xe0"):
                raise InputError(
                    f"{name} is an old or encrypted Excel file. Save it as plain .xlsx or as CSV."
                )
            if start.startswith(b"PK\x03\x04"):
                from margin_agents._util.tables import xlsx

                yield from picked(xlsx.read(name, wanted), columns)
                return
            stream = gzip.GzipFile(fileobj=raw) if start.startswith(b"\x1f\x8b") else raw
            rows, delimiter = text.read(name, _decoded(name, stream), wanted)
        yield from picked((Row(name, line, {}, source, delimiter) for line, source in rows), columns)
    except UnicodeError:
        raise InputError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8" or as JSON Lines.') from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name} is a damaged or cut-off gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"Can't read {name}: {error.strerror}. Check the path.") from None


def _decoded(name: str, stream: io.BufferedIOBase) -> str:
    content = stream.read(limits.MAX_BYTES + 1)
    limits.check_size(name, text=len(content))
    # Every format ends a cell with one of these, and its parser would take much more memory than the text.
    limits.check_size(name, cells=max(map(content.count, b",;\t|\n\r{")))
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
