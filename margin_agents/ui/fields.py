"""A record as a form with one input for each field, and from that form back to a truth."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from margin_agents._util.text import printable
from margin_agents.answers.fields.values import MISSING, Path, leaves, path_name, spelling
from margin_agents.errors import InputError
from margin_agents.records import Decision, voters

SURE_ENOUGH = 0.9
"""For a field on which agents differ."""
_WANTED = {bool: "true or false", int: "a number such as 1250", float: "a number such as 1250.5"}


class FieldRow(NamedTuple):
    path: Path
    value: Any
    probability: float | None
    doubtful: bool
    rivals: list[Any]

    @property
    def name(self) -> str:
        return path_name(self.path)

    @property
    def text(self) -> str:
        return _text(self.value)

    @property
    def rival_texts(self) -> list[str]:
        return list(map(_text, self.rivals))

    def read(self, text: str) -> Any:
        """A value of the type that the agents gave. An empty input is null."""
        like = next((one for one in (self.value, *self.rivals) if one is not None), None)
        if not text.strip() or isinstance(like, str):
            return text if text.strip() else None
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            if like is None:
                return text
        raise InputError(f"{self.name} must be {_WANTED.get(type(like), 'JSON')}, not {text[:60]!r}.")


def rows_of(decision: Decision) -> list[FieldRow]:
    record = json.loads(decision.answer)
    others = [json.loads(one.answer) for one in voters(decision.responses)]
    rows = []
    given: list[tuple[Path, Any, float | None, bool]]
    given = [(one.path, one.value, one.probability, one.doubtful) for one in decision.fields]
    for path, value, chance, doubtful in given or [(*leaf, None, False) for leaf in leaves(record)]:
        theirs = {spelling(one): one for other in others if (one := _at(other, record, path)) is not MISSING}
        rivals = [one for spelt, one in theirs.items() if spelt != spelling(value)]
        doubtful |= bool(rivals) if chance is None else chance < (SURE_ENOUGH if rivals else 0.5)
        rows.append(FieldRow(path, value, chance, doubtful, rivals))
    return rows


def corrected(decision: Decision, form: Mapping[str, str], *, whole: bool) -> Any:
    """The `whole` record with the form's changes, or else those alone. `MISSING` if there are none."""
    truth, changed = json.loads(decision.answer) if whole else {}, False
    for number, row in enumerate(rows_of(decision)):
        if (text := form.get(f"field{number}", row.text).replace("\r\n", "\n")) != row.text:
            truth, changed = (
                _with(truth, row.path if whole else tuple(map(str, row.path)), row.read(text)),
                True,
            )
    return truth if changed else MISSING


def _text(value: Any) -> str:
    """As a browser sends it back if nobody touches it."""
    return printable(
        value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    )


def _at(other: Any, record: Any, path: Path) -> Any:
    """Another record's value. In a list of another length, the same place may be another item."""
    for step in path:
        if isinstance(step, int):
            if not (isinstance(other, list) and len(other) == len(record)):
                return MISSING
            other, record = other[step], record[step]
        else:
            other, record = (one.get(step) if isinstance(one, dict) else None for one in (other, record))
    return other


def _with(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return [_with(one, rest, new) if place == step else one for place, one in enumerate(value)]
    return (value or {}) | {step: _with((value or {}).get(step), rest, new)}
