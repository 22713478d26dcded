"""Marks that stand where a row has no truth. Most are also the right answer to some question."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from margin_agents._util.tables import Row, bare
from margin_agents.answers import Kind
from margin_agents.answers.kinds.text import spelling
from margin_agents.batch.cells import is_error, is_null
from margin_agents.batch.columns import Table
from margin_agents.batch.truths import can_be

_WORDS = [
    "null",
    "nil",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "nat",
    "tbd",
    "todo",
    "missing",
    "undefined",
    "unlabeled",
    "unlabelled",
]
_SPELLINGS = {
    *_WORDS,
    *map(str.upper, _WORDS),
    "Null",
    "NaN",
    "NaT",
    "None",
    "N/a",
    "Unlabeled",
    "Unlabelled",
}
"""Case counts, since Na is sodium, and "none" is a label of many schemes."""
_BRACKETED = re.compile(
    rf"[<(\[](?:{'|'.join(_WORDS)}|none|blank|empty|not set|no value)[>)\]]", re.IGNORECASE
)
_SIGNS = re.compile(
    r"[-\u2013\u2014?.]+|#{3,}|#(?:N[AVB]|\w/\w\b.*|\W?[^\W\d_a-z][^\sa-z]*[!?])|-?1\.#[A-Z]+"
)
"""These are a person's dashes, and the errors of other programs and other languages."""
_SENTINEL = re.compile(r"-(?:1|99+|100)(?:\.0+)?")
_OF_CLASSES = re.compile(r"label|class|target|gold|categor")


def is_gap(cell: Any) -> bool:
    """It is never an answer. #N/A is what a lookup gives for a row that has no label."""
    return cell == "#N/A" or is_null(cell)


def may_be_gap(cell: Any) -> bool:
    if not isinstance(cell, str) or is_error(cell):
        return is_gap(cell)
    return is_gap(cell) or cell in _SPELLINGS or bool(_SIGNS.fullmatch(cell) or _BRACKETED.fullmatch(cell))


def is_sentinel(cell: Any) -> bool:
    """Data sets give such a number to the rows whose class is withheld."""
    return isinstance(cell, str | int | float) and bool(_SENTINEL.fullmatch(str(cell)))


def is_among(cell: Any, answers: Collection[str]) -> bool:
    return spelling(re.sub(r"\.0+$", "", str(cell))) in map(spelling, answers)


def blanked(row: Row, header: str) -> Row:
    return row._replace(source=row.source | {header: None})


def without_gaps(
    table: Table, header: str, kind: Kind | None, offered: Sequence[Collection[str]]
) -> tuple[Table, list[str]]:
    """Blank the marks in the column of truths, and say so. `offered` has each row's labels or options.

    `kind` is the one that the user named. If neither that nor labels settle what a mark is, the run stops.
    """
    cells = [row.cell(header) for row in table.rows]
    others = [cell for cell in cells if not (cell is None or may_be_gap(cell) or is_sentinel(cell))]
    sentinels = [str(cell) for cell in cells if is_sentinel(cell)]
    is_withheld = not others and len(sentinels) > 1 and len(set(sentinels)) == 1
    is_withheld = is_withheld and not all(is_among(sentinels[0], labels) for labels in offered)
    has_classes = bool(sentinels) and _has_classes(header, others)

    def is_missing(row: Row, cell: Any, labels: Collection[str]) -> bool:
        if not (may_be_gap(cell) or is_sentinel(cell)):
            return False
        if is_withheld and is_sentinel(cell):
            return True
        if labels:
            return not is_among(cell, labels)
        if is_gap(cell):
            return True
        if kind:
            return not can_be(kind, cell)
        if is_sentinel(cell) and not has_classes:
            return False
        raise row.error(
            f"{cell} under {header} could be an answer, or a mark that there is none. Leave the cell blank, "
            "or say what an answer is: --choices lists the labels, --kind number takes any number, and "
            "--kind text takes any text."
        )

    rows, skipped, kept = [], [], []
    for row, cell, labels in zip(table.rows, cells, offered, strict=True):
        if is_missing(row, cell, labels):
            skipped.append(row)
            rows.append(blanked(row, header))
        else:
            rows.append(row)
            if may_be_gap(cell) and not labels:
                kept.append(row)
    notes = [
        f"{what}: {len(marked):,}. On line {marked[0].line}, it is {marked[0].cell(header)}."
        for what, marked in (("Marks for no truth", skipped), ("Marks that are taken as answers", kept))
        if marked
    ]
    return Table(table.name, rows), notes


def _has_classes(header: str, truths: Sequence[Any]) -> bool:
    """Tell a column of classes from one of results, where a negative number is nothing special."""
    texts = list(map(str, truths))
    if any(text.startswith("-") for text in texts):
        return False
    return bool(_OF_CLASSES.search(bare(header))) or 0 < 2 * len(set(texts)) <= len(texts)
