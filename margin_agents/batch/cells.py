"""What a cell holds besides plain text: a program's list, a mark for "nothing here", or an error."""

import json
import re
from contextlib import suppress
from typing import Any

from margin_agents._util.syntax import literal
from margin_agents._util.tables import Row

_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)|Err:5\d\d")
_NULL = re.compile(r"\\N|[<(\[](?:NA|null|nil)[>)\]]", re.IGNORECASE)
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_PRINTED = re.compile(rf"({_QUOTED})(\s+(?=[\"']))?|\b(?:array|np\.\w+)(?=\()|,\s*dtype=[^)]*")
"""NumPy prints no commas between texts, and wraps values in their types."""
_LONGEST_LITERAL = 100_000


def is_error(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_ERROR.fullmatch(cell))


def is_null(cell: Any) -> bool:
    """Only programs write these, and only for a missing value."""
    return isinstance(cell, str) and cell != "\\n" and bool(_NULL.fullmatch(cell))


def data_in(cell: Any) -> Any:
    """Read a list or a dict that JSON, Python, NumPy or R printed into a cell. Leave other cells alone."""
    if not (isinstance(cell, str) and cell.startswith(("[", "{", "('", '("', 'c("', "array("))):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    if len(cell) <= _LONGEST_LITERAL:
        text = f"[{cell[2:-1]}]" if cell.startswith("c(") else cell
        text = _PRINTED.sub(lambda found: f"{found[1]}," if found[2] else found[1] or "", text)
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            data = literal(text)
            if isinstance(data, list | tuple | set) and ... not in data:
                return sorted(data) if isinstance(data, set) else list(data)
            return data if isinstance(data, dict) else cell
    return cell


def seen(row: Row, header: str) -> Any:
    """Give a cell that the models are to see, as a person sees it."""
    cell = row.cell(header)
    if is_error(cell):
        raise row.error(f"{header} is the spreadsheet's error {cell}. Mend it, or leave it blank.")
    return None if is_null(cell) else row.shown.get(header, cell)


def check_merged(row: Row, asked: list[str], truth: str | None) -> None:
    """A passage or a label may be merged over several tasks, but each task needs a row of its own."""
    for header in filter(None, (*asked, truth)):
        # A cell that is merged sideways lies under one that begins in an earlier column.
        if header in row.merged and row.cell(header) is None and not _is_one_column(row.merged[header]):
            raise row.error(
                f"the merged cells {row.merged[header]} cover the column {header!r}. Unmerge them, or "
                "delete the row if it is a heading."
            )
    filled = [header for header in asked if row.cell(header) is not None]
    if filled and all(header in row.merged for header in filled):
        raise row.error(
            f"the merged cells {row.merged[filled[-1]]} put one task on several rows. Give it one row, "
            "with a list if it has several answers."
        )


def _is_one_column(cells: str) -> bool:
    return len(set(re.findall("[A-Z]+", cells))) == 1
