"""A column of truths, as published files and spreadsheets write them. Whatever is changed gets a note."""

import re
from collections.abc import Sequence
from typing import Any

from margin_agents._util.tables import Row, bare
from margin_agents.answers import Kind
from margin_agents.answers.parsing.ledger import is_number
from margin_agents.errors import InputError

_LATEX = re.compile(r"\\(?:boxed|frac|sqrt)\b")
_CELL_ERROR = re.compile(r"#(?:REF!|VALUE!|DIV/0!|NAME\?|NUM!)")


def accepted(row: Row, header: str | None, *, is_json: bool = False) -> list[Any]:
    """List the answers that count as right. A row without a truth has none."""
    cell = row.cell(header)
    if cell is None or is_json:
        return [] if cell is None else [cell]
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
    if all(map(is_number, texts)) and not all(re.fullmatch(r"0\d+", text) for text in texts):
        return "number"
    if all(re.fullmatch(r"[A-J]|\([A-J]\)", text) for text in texts):
        return "choice"
    return "math" if any(map(_LATEX.search, texts)) else "text"


def stray_text(rows: Sequence[Row], truths: Sequence[Sequence[Any]]) -> str:
    """One bad cell among numbers turns the whole file into text, which the user should hear of."""
    strays = [row for row, own in zip(rows, truths, strict=True) if not all(map(is_number, map(str, own)))]
    if not strays or 2 * len(strays) >= sum(map(bool, truths)) or _LATEX.search(str(truths)):
        return ""
    return (
        f"Most answers are numbers, but not the one on line {strays[0].line}, so all are compared as text. "
        "To compare values, mend it or pass --kind number."
    )


def cleaned(rows: Sequence[Row], truths: Sequence[Sequence[Any]], kind: Kind) -> list[tuple[str, ...]]:
    read = kind.cell_reader([truth for own in truths for truth in own], rows[0].delimiter)

    def clean(row: Row, truth: Any) -> str:
        if isinstance(truth, dict | list) and not kind.structured:
            raise row.error(
                "the answer is a list or an object. Give one answer, or pass --kind json. "
                "Several accepted answers go in a column named answers."
            )
        try:
            return kind.clean_truth(read(truth))
        except InputError as error:
            raise row.error(str(error)) from None

    return [
        tuple(dict.fromkeys(clean(row, truth) for truth in own))
        for row, own in zip(rows, truths, strict=True)
    ]


def changes(rows: Sequence[Row], header: str | None, truths: Sequence[Sequence[str]], kind: Kind) -> str:
    """Say how many truths were read as more than another spelling, with an example."""

    def digits(text: object) -> str:
        return re.sub(r"[\W_]", "", str(text)).casefold().strip("0")

    changed = [
        (row, cell, own[0])
        for row, own in zip(rows, truths, strict=True)
        if own and not kind.structured and isinstance(cell := row.cell(header), str)
        if digits(cell) != digits(own[0])
        or (re.search(r"\d[.,]\d{3}\b|\)|-$", cell) and kind.parse_value(own[0]) != own[0])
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
