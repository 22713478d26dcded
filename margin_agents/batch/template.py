"""`--question`: a task's text, as a template over the columns."""

import json
import re
from collections.abc import Mapping
from typing import Any

from margin_agents._util.tables import Row
from margin_agents.batch.cells import seen
from margin_agents.batch.columns import Table
from margin_agents.errors import InputError

_PART = re.compile(r"\{\{|\}\}|\\n|\{([^{}]+)\}")
_ESCAPES = {"{{": "{", "}}": "}", "\\n": "\n"}


def names_in(template: str) -> list[str]:
    """A column's bare name stands for the column."""
    return [name for name in _PART.findall(template) if name] or [template]


class Template:
    def __init__(self, template: str, table: Table) -> None:
        self._text = template if names_in(template) != [template] else f"{{{template}}}"
        try:
            self.columns = {name: table.header(name, "--question") for name in names_in(template)}
        except InputError as error:
            raise InputError(f"{error} Write a column as {{name}}, and a brace as {{{{.") from None

    def filled(self, row: Row, instead: Mapping[str, str]) -> str:
        """The text is empty if all of its cells are. `instead` has the text of some columns."""
        cells = {
            name: instead.get(header, cell_text(seen(row, header))) for name, header in self.columns.items()
        }
        text = _PART.sub(lambda part: cells[part[1]] if part[1] else _ESCAPES[part[0]], self._text)
        return text.strip() if any(cells.values()) else ""


def cell_text(cell: Any) -> str:
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        return "\n".join(cell)
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)
