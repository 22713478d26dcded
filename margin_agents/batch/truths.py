"""A column of truths, as published files and spreadsheets write them. Whatever is changed gets a note."""

import re
from collections.abc import Sequence
from typing import Any

from margin_agents._util.tables import Row, bare
from margin_agents.answers import Kind
from margin_agents.answers.parsing.numerals import NUMBER, tidy
from margin_agents.errors import InputError

_OWED = re.compile(r"\(([\d.,]*\.\d\d)\)|([$€£]?[\d.,]*\d)-")
"""A ledger's negative amounts. In a reply, the same marks could be an aside or a dash."""
_THOUSANDS_OR_DECIMALS = re.compile(r"\D{0,3}[1-9]\d{0,2}[.,]\d{3}\D{0,3}")
_DECIMAL_MARK = re.compile(r"([.,])(?:\d{1,2}|\d{4,})\D*$|^\D*0([.,])")
_CELL_ERROR = re.compile(r"#(?:REF!|VALUE!|DIV/0!|NAME\?|NUM!)")


def accepted(row: Row, header: str | None, *, is_json: bool = False) -> list[Any]:
    """The answers that count as right. None for a row without a truth."""
    cell = row.cell(header)
    if cell is None or is_json:
        return [cell] * (cell is not None)
    if isinstance(cell, dict) and bare(header) == "answers" and isinstance(cell.get("text"), list):
        cell = cell["text"]  # as in SQuAD
    elif isinstance(cell, dict) and isinstance(cell.get("aliases"), list) and "value" in cell:
        cell = [cell["value"], *cell["aliases"]]  # as in TriviaQA
    if isinstance(cell, list) and (len(cell) < 2 or "answer" in bare(header) or bare(header) == "target"):
        return list(map(_result, cell))
    if _CELL_ERROR.fullmatch(str(cell)):
        raise row.error(f"the truth is the spreadsheet's error {cell}. Mend it, or leave it blank.")
    return [_result(cell)]


def kind_of(truths: Sequence[Any]) -> str:
    if not truths:
        return "text"
    if all(isinstance(truth, dict) for truth in truths):
        return "json"
    texts = list(map(str, truths))
    if all(map(_is_number, texts)) and not all(re.fullmatch(r"0\d+", text) for text in texts):
        return "number"
    if all(re.fullmatch(r"[A-J]|\([A-J]\)", text) for text in texts):
        return "choice"
    return "math" if any(re.search(r"\\(?:boxed|frac|sqrt)\b", text) for text in texts) else "text"


def stray_text(rows: Sequence[Row], truths: Sequence[Sequence[Any]]) -> str:
    """One bad cell among numbers turns the whole file into text, which the user should hear of."""
    strays = [row for row, own in zip(rows, truths, strict=True) if not all(map(_is_number, map(str, own)))]
    if not strays or 2 * len(strays) >= sum(map(bool, truths)):
        return ""
    return (
        f"Most answers are numbers, but not the one on line {strays[0].line}, so all are compared as text. "
        "To compare values, mend it or pass --kind number."
    )


def cleaned(rows: Sequence[Row], truths: Sequence[Sequence[Any]], kind: Kind) -> list[tuple[str, ...]]:
    marks = _decimal_marks(truths) if kind.name == "number" else set()

    def clean(row: Row, truth: Any) -> str:
        if isinstance(truth, dict | list) and kind.name != "json":
            raise row.error(
                "the answer is a list or an object. Give one answer, or pass --kind json. "
                "Several accepted answers go in a column named answers."
            )
        if kind.name == "number" and isinstance(truth, str):
            truth = _number(row, truth, marks)
        try:
            return kind.clean_truth(truth)
        except InputError as error:
            raise row.error(str(error)) from None

    return [
        tuple(dict.fromkeys(clean(row, one) for one in own)) for row, own in zip(rows, truths, strict=True)
    ]


def changes(rows: Sequence[Row], header: str | None, truths: Sequence[Sequence[str]], kind: Kind) -> str:
    """How many truths were read as more than another spelling, with an example."""

    def digits(text: object) -> str:
        return re.sub(r"[\W_]", "", str(text)).casefold().strip("0")

    changed = [
        (row, cell, own[0])
        for row, own in zip(rows, truths, strict=True)
        if own and kind.name != "json" and isinstance(cell := row.cell(header), str)
        if digits(cell) != digits(own[0])
        or (kind.name == "number" and re.search(r"\d[.,]\d{3}\b|\)|-$", cell))
    ]
    if not changed:
        return ""
    row, cell, truth = changed[0]
    shown = cell if len(cell) < 50 else f"…{cell[-45:]}"
    return f"Truths that are simplified: {len(changed):,}. On line {row.line}, {shown!r} is {truth}."


def _result(truth: Any) -> Any:
    """GSM8K gives the working, and then the result after ####."""
    if (
        isinstance(truth, float) and truth.is_integer() and abs(truth) < 1e15
    ):  # as pandas has them, beside gaps
        return int(truth)
    return truth.rpartition("####")[2].strip() if isinstance(truth, str) else truth


def _is_number(text: str) -> bool:
    """Letters and padding make a code, as in 4k and 01/02, though a reply could mean a number by them."""
    if re.search(r"[^\W\deE]|^\W*0\d+\D", text):
        return False
    return bool(NUMBER.fullmatch(tidy(_signed(text)).removeprefix("+").rstrip(" %€")))


def _signed(text: str) -> str:
    return f"-{owed[1] or owed[2]}" if (owed := _OWED.fullmatch(text)) else text


def _decimal_marks(truths: Sequence[Sequence[Any]]) -> set[str]:
    found = (_DECIMAL_MARK.search(one) for own in truths for one in own if isinstance(one, str))
    return {one[1] or one[2] for one in found if one}


def _number(row: Row, text: str, marks: set[str]) -> str:
    """The column's other numbers tell whether 1,250 has thousands or decimals."""
    text = _signed(text)
    if re.fullmatch(r"\([\d.,]+\)", text):
        raise row.error(f"{text} could be negative. Write it with a minus sign, or without the brackets.")
    if not _THOUSANDS_OR_DECIMALS.fullmatch(text):
        return text
    if marks == {","}:
        return text.replace(".", "").replace(",", ".")
    # Spreadsheets that separate with semicolons write a decimal comma, though not all who type in them do.
    if len(marks) > 1 or (row.delimiter == ";" and not marks):
        raise row.error(
            f"{text} could have thousands or decimals, as the decimal mark is unclear. Drop the separator, "
            "or add a final 0."
        )
    return text
