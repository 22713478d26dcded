"""Rows in JSON Lines, a JSON array, CSV or xlsx, as people and spreadsheets save them."""

from margin_agents._util.tables.reading import read_rows
from margin_agents._util.tables.respelling import as_number, is_respelling
from margin_agents._util.tables.rows import OUTCOME_WORDS, Row, bare, rows_in_memory
from margin_agents._util.tables.writing import check_writable, spelled, unquoted, write_rows

__all__ = [
    "OUTCOME_WORDS",
    "Row",
    "as_number",
    "bare",
    "check_writable",
    "is_respelling",
    "read_rows",
    "rows_in_memory",
    "spelled",
    "unquoted",
    "write_rows",
]
