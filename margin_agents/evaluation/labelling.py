"""What a trace knows of a labelling task beyond its answers: the labels, their grades and the text."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import TypeAdapter

from margin_agents._util.tables import Row
from margin_agents.answers.comparison.labels import LabelSet
from margin_agents.records import Probability


class Labelled(NamedTuple):
    choices: tuple[str, ...]
    ordered: bool = False
    grades: Mapping[str, Probability] = {}
    """These labels were graded, whether or not an agent gave them."""
    text: str = ""

    @property
    def labels(self) -> LabelSet:
        return _label_set(self.choices, self.ordered)

    def grade(self, label: str) -> float | None:
        return self.grades.get(label, 0.0 if 1 in self.grades.values() else None)


_label_set = lru_cache(maxsize=16)(LabelSet)
_LABELLED, _PROBABILITIES = TypeAdapter(Labelled), TypeAdapter(dict[str, Probability])


def labelled_cell(labelled: Labelled) -> dict[str, object]:
    """An export holds no task's text."""
    return {"choices": labelled.choices, "ordered": labelled.ordered, "grades": dict(labelled.grades)}


def read_labelled(row: Row, answer: str) -> tuple[Labelled | None, dict[str, float] | None]:
    cells = [row.values.get(column, "") for column in ("labelled", "probabilities")]
    if not str(cells[0]).startswith("{"):  # It is blank, or a column with another meaning.
        return None, None
    try:
        first, second = (json.loads(cell) if cell and isinstance(cell, str) else cell for cell in cells)
        labelled, stated = _LABELLED.validate_python(first), _PROBABILITIES.validate_python(second or {})
        named: Sequence[str] = [answer, *labelled.grades, *stated]
        if len(labelled.labels.places) > 1 and all(label in labelled.labels.places for label in named):
            text = str(row.values.get("prompt", ""))
            return labelled._replace(choices=tuple(labelled.labels.names), text=text), stated or None
    except (ValueError, RecursionError):
        pass
    raise row.error("labelled or probabilities is not as an export writes it. Export again, or drop both.")
