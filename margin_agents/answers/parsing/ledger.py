"""Numbers as a table's cells spell them, rewritten so that `numerals.py` reads them rightly."""

import re
from collections.abc import Callable, Sequence

from margin_agents.answers.parsing.numerals import NUMBER, tidy
from margin_agents.errors import InputError

_OWED = re.compile(r"\(([\d.,]*\.\d\d)\)|([$€£]?[\d.,]*\d)-")
"""These are a ledger's negative amounts. In a reply, the same marks could be an aside or a dash."""
_THOUSANDS_OR_DECIMALS = re.compile(r"\D{0,3}[1-9]\d{0,2}[.,]\d{3}\D{0,3}")
_DECIMAL_MARK = re.compile(r"([.,])(?:\d{1,2}|\d{4,})\D*$|^\D*0([.,])")


def is_number(cell: str) -> bool:
    """Letters and padding make a code, as in 4k and 01/02, though a reply could mean a number by them."""
    if re.search(r"[^\W\deE]|^\W*0\d+\D", cell):
        return False
    return bool(NUMBER.fullmatch(tidy(_signed(cell)).removeprefix("+").rstrip(" %€")))


def column_reader(column: Sequence[object], delimiter: str) -> Callable[[object], object]:
    """The column's other numbers tell whether 1,250 has thousands or decimals."""
    found = (_DECIMAL_MARK.search(cell) for cell in column if isinstance(cell, str))
    marks = {mark[1] or mark[2] for mark in found if mark}

    def read(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = _signed(cell)
        if re.fullmatch(r"\([\d.,]+\)", text):
            raise InputError(
                f"{text} could be negative. Write it with a minus sign, or without the brackets."
            )
        if not _THOUSANDS_OR_DECIMALS.fullmatch(text):
            return text
        if marks == {","}:
            return text.replace(".", "").replace(",", ".")
        # Spreadsheets that separate with semicolons write a decimal comma, but not all who type in them do.
        if len(marks) > 1 or (delimiter == ";" and not marks):
            raise InputError(
                f"{text} could have thousands or decimals, as the decimal mark is unclear. Drop the "
                "separator, or add a final 0."
            )
        return text

    return read


def _signed(cell: str) -> str:
    return f"-{owed[1] or owed[2]}" if (owed := _OWED.fullmatch(cell)) else cell
