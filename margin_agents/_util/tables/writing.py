"""Write rows in the format that a file's name says. Text stays text in a spreadsheet."""

import csv
import gzip
import io
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from margin_agents.errors import InputError

ENDINGS = (".csv", ".tsv", ".jsonl", ".json", ".xlsx")
_FORMULA = re.compile(r"(?![-+][\d.,]+%?\Z)'*(?: *[=+\-@]|[\t\r])")


def check_writable(path: Path) -> None:
    if _ending(path) not in ENDINGS or path.name.lower().endswith(".xlsx.gz"):
        raise InputError(f"The name {path} says no format. End it in {', '.join(ENDINGS)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Can't write {path}. Name a file in a folder that you can write to.")


def write_rows(
    path: Path,
    headers: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    delimiter: str = ",",
    last_check: Callable[[], None] = lambda: None,
) -> None:
    """Write the file whole or not at all. An unknown ending gets JSON Lines.

    `last_check` is called when all is written, and may raise to leave the old file as it is.
    """
    target = path.resolve()
    is_stream = target.exists() and not target.is_file()
    draft = target if is_stream else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if target.is_file():  # It may be private, and the draft gets its permissions only when it is whole.
            draft.touch(0o600)
        is_zipped = path.suffix.lower() == ".gz"
        with cast("IO[bytes]", gzip.open(draft, "wb")) if is_zipped else draft.open("wb") as file:
            _write(file, _ending(path), headers, rows, delimiter)
        if not is_stream:
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            last_check()
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Close it, or name another.") from None
    finally:
        if not is_stream:
            with suppress(OSError):
                draft.unlink()


def spelled(value: Any) -> str:
    """Give a cell as text that is the same before it is written and after it is read, in any format."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(_flat(value)).encode(errors="backslashreplace").decode()
    text = re.sub(r"\A(-?\d+)\.0\Z", r"\1", text)  # A workbook has one type for 1 and 1.0.
    return re.sub(r"\r\n?", "\n", text).strip()


def unquoted(cell: str) -> str:
    """Take off the ' that kept a CSV cell from being a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _write(
    file: IO[bytes], ending: str, headers: Sequence[str], rows: Iterable[Mapping[str, Any]], delimiter: str
) -> None:
    cells = chain([headers], ([_flat(row.get(header)) for header in headers] for row in rows))
    if ending == ".xlsx":
        from margin_agents._util.tables import xlsx

        xlsx.write(file, cells)
        return
    is_csv = ending in (".csv", ".tsv")
    # Without a byte-order mark, Excel takes CSV for another encoding.
    with io.TextIOWrapper(file, "utf-8-sig" if is_csv else "utf-8", "backslashreplace", newline="") as text:
        if is_csv:
            writer = csv.writer(text, delimiter="\t" if ending == ".tsv" else delimiter)
            writer.writerows(map(_quoted, row) for row in cells)
        else:
            text.writelines(_json_lines(rows, in_array=ending == ".json"))


def _json_lines(rows: Iterable[Mapping[str, Any]], *, in_array: bool) -> Iterator[str]:
    if in_array:
        yield "[\n"
    for number, row in enumerate(rows):
        comma = "," if in_array and number else ""
        yield f"{comma}{json.dumps(row, default=str)}\n"
    if in_array:
        yield "]\n"


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | tuple) else value


def _quoted(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
