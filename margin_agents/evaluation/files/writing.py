"""From a trace to a file that reads back as the same trace."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import write_rows
from margin_agents.evaluation.files.cells import UNKNOWN, is_null_word
from margin_agents.evaluation.files.json_cells import json_cells
from margin_agents.evaluation.trace import Entry, Trace

_USUAL = ("task", "agent", "confidence", "correct", "answer", "group", "source", "version", "cost")
"""A file has these columns always, and any other only if a row fills it."""


def write_trace(trace: Trace, path: StrPath) -> None:
    """Write the format that the name ends in, or else JSON Lines. A name in .gz is compressed."""
    columns = [
        name
        for name in Entry._fields
        if name in _USUAL or any(getattr(entry, name) is not None for entry in trace.rows)
    ]
    rows = _rows(trace)
    if re.search(r"(?i)\.[ct]sv(?:\.gz)?$", str(path)):  # There, a bare null is no answer.
        rows = (row | {"answer": f"'{row['answer']}"} if is_null_word(row["answer"]) else row for row in rows)
    write_rows(Path(path), columns, rows)


def json_lines(trace: Trace) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in _rows(trace))


def _rows(trace: Trace) -> Iterator[dict[str, Any]]:
    for first, *others in trace.tasks:
        yield from map(_cells, [first, *(entry._replace(labelled=None) for entry in others)])


def _cells(entry: Entry) -> dict[str, Any]:
    spelt: dict[float | None, object] = {None: UNKNOWN, 0: False, 1: True}
    cells = entry._asdict() | json_cells(entry)
    cells |= {
        "estimated_grade": "" if entry.estimated_grade is None else round(entry.estimated_grade, 4),
        "seconds": "" if entry.seconds is None else round(entry.seconds, 4),
        "time": entry.time or "",
        "correct": spelt.get(entry.correct, entry.correct),
        "prior": entry.prior or "",
        "call_fits": "" if entry.call_fits is None else entry.call_fits,
    }
    return {name: value for name, value in cells.items() if value != ""}
