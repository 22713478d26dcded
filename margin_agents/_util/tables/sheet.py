"""A sheet's cells as a person sees them, with their formats and merged ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from margin_agents._util.tables import limits
from margin_agents._util.tables.formats import formatted
from margin_agents.errors import InputError


@dataclass(slots=True)
class Line:
    """A line is a row that isn't blank. Each mapping goes by the column's number, from 1."""

    number: int
    values: dict[int, Any] = field(default_factory=dict)
    shown: dict[int, str] = field(default_factory=dict)
    merged: dict[int, str] = field(default_factory=dict)
    formula: str | None = None
    """This is the first cell that has one."""
    unsaved: str | None = None
    """This is the first formula that has no result."""

    def texts(self) -> list[str]:
        texts = [""] * max(self.values, default=0)
        for column, value in self.values.items():
            texts[column - 1] = str(value).strip()
        return texts


class _Parser(WorkSheetParser):
    """openpyxl's own sheets make a cell for each place in a gap or a merged range, however large it is."""

    def parse_cell(self, element: Any) -> Any:
        return {**super().parse_cell(element), "is_formula": element.find(FORMULA_TAG) is not None}


class Sheet:
    def __init__(self, path: str, sheet: Any) -> None:
        self._path, self._sheet = path, sheet
        self._ranges: list[Any] = []
        self._formats: dict[int, str] = {}

    def __iter__(self) -> Iterator[Line]:
        """Yield the rows as they are stored, in which only the first cell of a merged range counts."""
        sheet, book, size = self._sheet, self._sheet.parent, 0
        with sheet._get_source() as source:
            dates = book.epoch, book._date_formats, book._timedelta_formats
            parser = _Parser(source, sheet._shared_strings, True, *dates)
            for number, cells in parser.parse():
                # Many cells can refer to one long text.
                size += sum(len(cell["value"]) for cell in cells if isinstance(cell["value"], str))
                limits.check_size(self._path, text=size, rows=number)
                line = self._line(number, cells)
                if line.formula or any(str(value).strip() for value in line.values.values()):
                    yield line
        self._ranges = list(parser.merged_cells.mergeCell) if parser.merged_cells else []

    def lines(self) -> list[Line]:
        """List the rows, with a merged cell's value in each row that it stands beside."""
        lines, width = [], 0
        for line in self:
            if line.unsaved:
                raise InputError(
                    f"{self._path}: the formula in {line.unsaved} has no result yet. Open the file in a "
                    "spreadsheet, and save it."
                )
            if any(str(value).strip() for value in line.values.values()):
                lines.append(line)
                width = max(width, *line.values)
                if len(lines) * width > limits.MAX_CELLS:
                    raise InputError(
                        f"{self._path} reaches to column {get_column_letter(width)}, and so holds more than "
                        f"{limits.MAX_CELLS:,} cells. Delete the columns that you don't need, or split it."
                    )
        self._spread(lines, width)
        return lines

    def _line(self, number: int, cells: list[Any]) -> Line:
        line = Line(number)
        for cell in cells:
            value, column = cell["value"], cell["column"]
            if cell["is_formula"]:
                place = f"{get_column_letter(column)}{number}"
                line.formula = line.formula or place
                if value is None and cell["data_type"] == "n":
                    line.unsaved = line.unsaved or place
            if isinstance(value, str):
                line.values[column] = unescape(value)
            elif value is not None:
                line.values[column], shown = formatted(value, self._format(cell["style_id"]))
                if shown:
                    line.shown[column] = shown
        return line

    def _format(self, style: int) -> str:
        if style not in self._formats:
            self._formats[style] = ReadOnlyCell(self._sheet, 1, 1, None, style_id=style).number_format
        return self._formats[style]

    def _spread(self, lines: list[Line], width: int) -> None:
        numbers, size = [line.number for line in lines], 0
        for cells in self._ranges:
            covered = lines[bisect_left(numbers, cells.min_row) : bisect_right(numbers, cells.max_row)]
            if not covered:
                continue
            first, left, name = covered[0], cells.min_col, cells.coord
            value = first.values.get(left) if first.number == cells.min_row else None
            size += len(covered) * len(str(value))
            limits.check_size(self._path, text=size)
            for line in covered:
                for column in range(left + (line is first), min(cells.max_col, width) + 1):
                    if column in line.merged:
                        raise InputError(f"{self._path}: {name} overlaps other merged cells. Unmerge them.")
                    line.merged[column] = name
                    # A spreadsheet may keep what was there before, and hide it.
                    line.values.pop(column, None)
                    line.shown.pop(column, None)
                if value is not None:
                    line.values[left] = value
                    if left in first.shown:
                        line.shown[left] = first.shown[left]
