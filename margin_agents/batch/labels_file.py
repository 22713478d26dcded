"""`--labels-file`: labels with their meanings, from a table, from JSON, or one to a line."""

import json
import re
from pathlib import Path
from typing import Any

from margin_agents._util.tables import Row, bare, read_rows
from margin_agents.answers.kinds.short import as_text
from margin_agents.batch.cells import seen
from margin_agents.batch.columns import IDS, Table
from margin_agents.errors import InputError

MOST_BYTES = 1_000_000
_LABEL, _MEANING = ("label", "name", "class", "category", "intent"), ("meaning", "description", "definition")


def read_labels(path: Path) -> dict[str, str]:
    """Map each label to its meaning, which is empty if the file gives none."""
    table = Table(str(path), _rows(path))
    if not table.named(_LABEL):
        raise InputError(f"{path} has no labels. List them, in a table under the header `label`.")
    names, meanings = table.named(_LABEL)[0], next(iter(table.named(_MEANING)), None)
    if not meanings and (others := [own for own in table.filled if own not in (names, *table.named(IDS))]):
        raise InputError(
            f"{path} has {others[0]!r} beside {names!r}. If that holds the meanings, name it `meaning`. "
            "If not, delete it."
        )
    labels: dict[str, str] = {}
    for row in table.rows:
        label, meaning = (header and _text(row, header) for header in (names, meanings))
        if not label and any(row.cell(header) is not None for header in table.filled):
            raise row.error("this has no label. Add one, or remove the row.")
        if label in labels:
            raise InputError(f"{path} has the label {label!r} twice. Remove one.")
        if label:
            labels[label] = meaning or ""
    return labels


def _text(row: Row, header: str) -> str:
    if isinstance(cell := seen(row, header), list | tuple | dict):
        raise InputError(f'{row.path} must map each label to text, as in {{"spam": "unwanted offers"}}.')
    return "" if cell is None else as_text(cell)


def _rows(path: Path) -> list[Row]:
    if path.suffix.lower() not in (".txt", ".json"):
        return _table(path)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} has more than {MOST_BYTES:,} bytes. Keep only the labels and meanings.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # Objects are read as tuples of pairs, since a dict would hide a label that is given twice.
        data = json.loads(text, object_pairs_hook=tuple) if path.suffix.lower() == ".json" else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"Can't read {path} ({error}). Save it as UTF-8 text, or as valid JSON.") from None
    if path.suffix.lower() == ".txt":
        data = [line.strip() for line in text.splitlines()]
        first, *others = re.split(r"[\t,;|]", text.strip().partition("\n")[0])
        # A spreadsheet saves a table as text too. A first line such as "name" may be a label itself.
        if bare(first) == "label" or (others and bare(first) in _LABEL) or any("\t" in line for line in data):
            return _table(path)
    return [Row(str(path), number, {}, cells) for number, cells in enumerate(_entries(data), 1)]


def _table(path: Path) -> list[Row]:
    return list(read_rows(path, {"label": _LABEL[1:], "meaning": _MEANING[1:]}, ["label"]))


def _entries(data: Any) -> list[dict[str, Any]]:
    if isinstance(data, tuple):
        return [{"label": label, "meaning": meaning} for label, meaning in data]
    items = data if isinstance(data, list) else [data]
    return [
        {bare(key): cell for key, cell in item} if isinstance(item, tuple) else {"label": item}
        for item in items
    ]
