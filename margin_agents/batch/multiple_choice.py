"""The options of a multiple-choice task, and which of them a truth means."""

import re
from collections.abc import Collection, Sequence
from string import ascii_uppercase as letters
from typing import Any, NamedTuple

from margin_agents._util.tables import Row, bare
from margin_agents.answers.kinds.text import spelling
from margin_agents.batch.cells import data_in, seen
from margin_agents.batch.columns import OPTIONS, Table
from margin_agents.errors import InputError

_OWN_COLUMN = re.compile(r"(?:(?:option|opt|op|choice|answer|ending)_?)([a-j\d])|([a-j])")
_MARK = re.compile(r"\(?([A-Za-z])[.):]\s*")


class Options(NamedTuple):
    texts: list[str]
    names: list[str]
    """The file calls them so, which needn't be the letters under which they are asked."""

    def __str__(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in zip(letters, self.texts, strict=False))


def option_columns(table: Table, excluded: Collection[str]) -> list[str]:
    """Find one column with a list, or one for each option."""
    if listed := table.named(OPTIONS):
        return listed[:1]
    own = {_name(header): header for header in table.filled if header not in excluded and _name(header)}
    names = "".join(sorted(own))
    in_a_row = any(series.startswith(names) for series in (letters, "0123456789", "123456789"))
    return [own[name] for name in names] if len(names) > 1 and in_a_row else []


def options_in(row: Row, columns: Sequence[str]) -> Options:
    cell: Any = {_name(header): seen(row, header) for header in columns}
    if len(columns) == 1:
        cell = data_in(seen(row, columns[0]))
    match cell:
        case {"text": list(texts), "label": list(names)} if len(texts) == len(names):
            pass
        case dict() if bare(columns[0]) == "target_scores":
            texts, names = list(cell), list(letters)
        case dict():
            names = [name for name, text in cell.items() if text is not None]
            texts = [cell[name] for name in names]
        case [{"text": _, "label": _}, *_] if all(isinstance(item, dict) for item in cell):
            texts, names = ([item.get(key) for item in cell] for key in ("text", "label"))
        case _:
            texts, names = list(cell) if isinstance(cell, list | tuple) else [], list(letters)
    if cell and not (
        2 <= len(texts) <= len(letters) and all(type(text) not in (dict, list) for text in texts)
    ):
        raise row.error(
            f'{columns[0]} must be a list of 2 to 26 options, like ["Rome", "Oslo"]. To ask it as it is, '
            "rename the column, and name it in --question."
        )
    texts = [str(text).strip() for text in texts]
    marks = [_MARK.match(text) for text in texts]
    if all(mark and mark[1].upper() == letter for mark, letter in zip(marks, letters, strict=False)):
        texts = [_MARK.sub("", text, count=1) for text in texts]
    return Options(texts, [str(name).upper() for name in names[: len(texts)]])


def meant_options(table: Table, header: str, options: Sequence[Options]) -> tuple[list[int | None], str]:
    """Give the place of the option that each row's truth means, and a note if the truths are numbers.

    Only the whole column tells whether it holds letters, texts or numbers, and whether those start at 0 or 1.
    """
    given = [(_truth(row, header), own) for row, own in zip(table.rows, options, strict=True)]
    readings = {
        "letter": [_place(truth, [name.casefold() for name in own.names]) for truth, own in given],
        "text": [
            _place(row.shown.get(header, truth), list(map(spelling, own.texts)))
            for row, (truth, own) in zip(table.rows, given, strict=True)
        ],
        "0": [_place(truth, [str(n) for n in range(len(own.texts))]) for truth, own in given],
        "1": [_place(truth, [str(n + 1) for n in range(len(own.texts))]) for truth, own in given],
    }
    if any(type(truth) is int for truth, _ in given) and type(table.rows[0].cell(header)) is not str:
        readings["text"] = (
            readings["text"] if -1 in readings["0"] and -1 in readings["1"] else [-1] * len(given)
        )
    fitting = {how: places for how, places in readings.items() if -1 not in places}
    if not fitting:
        nearest = min(readings.values(), key=lambda places: places.count(-1))
        row = table.rows[nearest.index(-1)]
        raise row.error(f"{row.cell(header)!r} is none of the options. Give the right one's letter.")
    how, places = next(iter(fitting.items()))
    if how == "text" and any(other != places for other in fitting.values()):
        raise InputError(f"In {table.name}, {header} could be an option's text or its number. Use letters.")
    return places, f"The numbers in {header} are taken to count the options from {how}." * how.isdigit()


def _truth(row: Row, header: str) -> Any:
    cell = row.cell(header)
    if isinstance(cell, dict) and cell and bare(header) == "target_scores":
        if list(cell.values()).count(max(cell.values())) > 1:
            raise row.error("several options are right. Keep one, or leave the row out.")
        return letters[list(cell.values()).index(max(cell.values()))]
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _place(truth: Any, spellings: Sequence[str]) -> int | None:
    """The place is -1 if the truth is none of them."""
    if truth is None or not spellings:
        return None
    spelt = spelling(str(truth))
    spelt = spelt if spelt in spellings else spelt.strip("()")
    return spellings.index(spelt) if spelt in spellings else -1


def _name(header: str) -> str:
    found = _OWN_COLUMN.fullmatch(bare(header))
    return (found[1] or found[2]).upper() if found else ""
