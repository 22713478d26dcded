"""A column of truths, as published files and spreadsheets write them. Whatever is changed gets a note."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from margin_agents._util.tables import Row, bare
from margin_agents.answers import Kind
from margin_agents.answers.parsing.ledger import is_number
from margin_agents.batch.cells import data_in, is_error
from margin_agents.errors import InputError

_LATEX = re.compile(r"\\(?:boxed|frac|sqrt)\b")
_PLURAL = re.compile(r"(?:answer|alias|truth|target|reference|solution)e?s(?:_|$)|accept")
_BRACKETS = re.compile(r"[\[{].*[\]}]\Z", re.DOTALL)
_PARTED = re.compile(r"\w\s*[|;\n]\s*\w")
_QUOTED_ITEM = re.compile(r"[\[{(,] ?[\"'\u201c\u2018]")
_PADDED = re.compile(r"0\d+")
_CODE = re.compile(r"0\d{3,}|\+\d[\d ]{6,}")
_YEAR = re.compile(r"1\d{3}|20\d\d")


def accepted(row: Row, header: str | None, *, is_json: bool = False, is_literal: bool = False) -> list[Any]:
    """List the answers that count as right. A row without a truth has none.

    With `is_literal`, text that looks like a list is one answer, unless the column's name is a plural.
    """
    cell = row.cell(header)
    if is_error(cell):
        raise row.error(f"the truth is the spreadsheet's error {cell}. Mend it, or leave it blank.")
    if cell is None or is_json:
        return [] if cell is None else [cell]
    name, written = bare(header), data_in(cell)
    data = _answers_in(written)
    is_plural = data is not written or bool(_PLURAL.search(name))
    if isinstance(data, list) and (is_plural or not is_literal or not isinstance(cell, str)):
        if len(data) < 2 or is_plural or "answer" in name or name == "target":
            return [result_in(truth) for truth in data if truth not in (None, "")]
        return [data]
    return [result_in(cell)]


def can_be(kind: Kind, truth: Any) -> bool:
    with suppress(InputError):
        kind.clean_truth(truth)
        return True
    return False


def check_lists(rows: Sequence[Row], header: str, otherwise: str = "add --kind text") -> None:
    """Without a named kind, stop at text that could be either a list of answers or one answer."""
    texts = [(row, cell) for row in rows if isinstance(cell := row.cell(header), str)]
    read = [(row, cell, data_in(cell)) for row, cell in texts]
    if _PLURAL.search(bare(header)):
        doubtful = [
            row
            for row, cell, data in read
            if data is cell and (_BRACKETS.match(cell) or _PARTED.search(cell))
        ]
        remedy = 'write it like ["Rome", "Roma"]'
    else:
        lists = [
            (row, cell)
            for row, cell, data in read
            if isinstance(data, list) or (data is cell and _BRACKETS.match(cell))
        ]
        # Among other answers, a list without quoted texts is an interval, a vector or a set.
        doubtful = [row for row, cell in lists if 1 < len(lists) == len(texts) or _QUOTED_ITEM.search(cell)]
        remedy = "name the column answers"
    if doubtful:
        raise doubtful[0].error(
            f"{str(doubtful[0].cell(header))[:60]} under {header} looks like a list. If any of its items is "
            f"right, {remedy}. If it is one answer, {otherwise}."
        )


def kind_of(truths: Sequence[Any]) -> str:
    if not truths:
        return "text"
    if all(isinstance(truth, dict) for truth in truths):
        return "json"
    texts = list(map(str, truths))
    # Beside other numbers, (3) may be negative, and the kind's reader then asks.
    plain = [text for text in texts if not re.fullmatch(r"\([\d.,]+\)", text)] or texts
    if all(map(is_number, plain)) and not _are_codes(texts):
        return "number"
    if all(re.fullmatch(r"[A-J]|\([A-J]\)", text) for text in texts):
        return "choice"
    return "math" if any(map(_LATEX.search, texts)) else "text"


def check_codes(rows: Sequence[Row], truths: Sequence[Sequence[Any]]) -> None:
    """As numbers, codes would lose their zeros, also those that are still to be predicted."""
    cells = [(row, str(truth)) for row, own in zip(rows, truths, strict=True) for truth in own]
    texts = {text for _, text in cells}
    if not all(map(str.isdigit, texts)) or _are_codes(texts):
        return
    doubtful = [(row, text) for row, text in cells if _PADDED.fullmatch(text)]
    if not all(truths) and all(len(text) > 3 for text in texts) and not all(map(_YEAR.fullmatch, texts)):
        doubtful = cells
    if doubtful:
        row, text = doubtful[0]
        raise row.error(
            f"{text} could be a number, or a code in which leading zeros count. Add --kind number or "
            "--kind text."
        )


def _are_codes(texts: Collection[str]) -> bool:
    return any(map(_CODE.fullmatch, texts)) or all(map(_PADDED.fullmatch, texts))


def stray_text(rows: Sequence[Row], truths: Sequence[Sequence[Any]]) -> str:
    """One bad cell among numbers turns the whole file into text, which the user should hear of."""
    strays = [row for row, own in zip(rows, truths, strict=True) if not all(map(is_number, map(str, own)))]
    if not strays or 2 * len(strays) >= sum(map(bool, truths)) or _LATEX.search(str(truths)):
        return ""
    return (
        f"Most answers are numbers, but not the one on line {strays[0].line}, so all are compared as text. "
        "To compare values, mend it or pass --kind number."
    )


def cleaned(
    rows: Sequence[Row], header: str | None, truths: Sequence[Sequence[Any]], kind: Kind
) -> list[tuple[str, ...]]:
    """Where a workbook shows something other than it stores, such as 0.33 for a third, either is right."""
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

    def right(row: Row, own: Sequence[Any]) -> tuple[str, ...]:
        if not header or header not in row.shown or own != [result_in(row.cell(header))]:
            return tuple(dict.fromkeys(clean(row, truth) for truth in own))
        forms: list[str] = []
        for form in (own[0], row.shown[header]):
            with suppress(InputError):
                forms.append(kind.clean_truth(read(form)))
        if len(forms) == 2 and not (kind.same(*forms) or _differ_in_sign(own[0], forms[1])):
            return tuple(forms)
        return (forms[0] if forms else clean(row, own[0]),)

    return list(map(right, rows, truths))


def _differ_in_sign(stored: Any, shown: str) -> bool:
    """A format may show the sign only by a colour."""
    return str(stored).startswith("-") and shown[:1].isdigit()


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


def _answers_in(data: Any) -> Any:
    match data:
        case {"text": list(texts), **rest} if "label" not in rest:  # as in SQuAD
            return texts
        case {"value": value, "aliases": list(aliases)}:  # as in TriviaQA
            return [value, *aliases]
        case [{"text": _, "answer_start": _}, *_]:
            return [span.get("text") if isinstance(span, dict) else span for span in data]
    return data


def result_in(truth: Any) -> Any:
    """Take a truth out of its dressing, such as the working that GSM8K gives before ####."""
    # Whole numbers are floats in pandas if their column has a gap.
    if isinstance(truth, float) and truth.is_integer() and abs(truth) < 1e15:
        return int(truth)
    if isinstance(truth, str) and re.fullmatch(r"'\d{4,}", truth):  # as it is typed into a spreadsheet
        return truth[1:]
    return truth.rpartition("####")[2].strip() if isinstance(truth, str) else truth
