"""Rows in JSON Lines, a JSON array, CSV or xlsx, as people and spreadsheets save them."""

from margin_agents._util.tables.reading import read_rows
from margin_agents._util.tables.rows import OUTCOME_WORDS, Row, bare, rows_in_memory
from margin_agents._util.tables.writing import check_writable, unquoted, write_rows

__all__ = [
    "OUTCOME_WORDS",
    "Row",
    "bare",
    "check_writable",
    "read_rows",
    "rows_in_memory",
    "unquoted",
    "write_rows",
]
