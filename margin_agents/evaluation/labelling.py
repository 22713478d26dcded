"""What a trace knows of a labelling task beyond its answers: the labels, their grades and the text."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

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


T = TypeVar("T")
_label_set = lru_cache(maxsize=16)(LabelSet)
_LABELLED, _PROBABILITIES = TypeAdapter(Labelled), TypeAdapter(dict[str, Probability])


def labelled_cell(labelled: Labelled) -> dict[str, object]:
    """An export holds no task's text."""
    return {"choices": labelled.choices, "ordered": labelled.ordered, "grades": dict(labelled.grades)}


def read_labelled(row: Row) -> Labelled | None:
    """One row of a task has it for all."""
    labelled = _read(row, "labelled", _LABELLED)
    if labelled is None:
        return None
    return labelled._replace(choices=tuple(labelled.labels.names), text=str(row.values.get("prompt", "")))


def read_probabilities(row: Row) -> dict[str, float] | None:
    return _read(row, "probabilities", _PROBABILITIES) or None


def _read(row: Row, column: str, adapter: TypeAdapter[T]) -> T | None:
    if not str(cell := row.values.get(column)).startswith("{"):  # It is blank, or has another meaning.
        return None
    try:
        return adapter.validate_python(json.loads(cell) if isinstance(cell, str) else cell)
    except (ValueError, RecursionError):
        raise row.error(
            f"{column} is not as an export writes it. Export again, or drop the column."
        ) from None
