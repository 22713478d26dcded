"""A chat's structured answer, whose free text can't split a majority on its other fields."""

import copy
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Candidate, Vote
from margin_agents.answers.comparison.free_text import (
    Parts,
    Place,
    Wording,
    agreement_keys,
    most_typical_first,
    numbered,
    parts_of,
    wording_of,
)
from margin_agents.answers.kinds.structured import Json
from margin_agents.answers.schema.shape import Shape
from margin_agents.records import Response


class FinalJson(Json):
    def comparison(self, task: str | None) -> Comparison:
        return super().comparison(task) if self.compare or self.per_field else _ByCountedFields(self, task)


class _ByCountedFields(Comparison):
    """The decision is stored as if `compare` had named all but the remarks, so a truth skips them too."""

    def __init__(self, kind: Json, task: str | None) -> None:
        super().__init__(kind, task)
        self._asked, self._shape = kind, kind.schema.shape if kind.schema else Shape()
        self._apart: dict[tuple[str, ...], list[Parts]] = {}

    def group(self, responses: Sequence[Response]) -> list[int]:
        return numbered(agreement_keys(self._parts(responses)))

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        values, wording = self._read(responses)
        self.kind = kind = copy.copy(self._asked)
        if wording.remarks:
            kind.compare = list(_counted(values, self._shape, wording.remarks))
        return super().evidence(responses)

    def candidates(
        self, responses: Sequence[Response], ranked: Sequence[Candidate], trust: Sequence[float]
    ) -> list[Candidate]:
        candidates = super().candidates(responses, ranked, trust)
        return most_typical_first(candidates, self.group(responses), self._parts(responses))

    def _read(self, responses: Sequence[Response]) -> tuple[list[Any], Wording]:
        values = [json.loads(response.answer) for response in responses]
        if schema := self._asked.schema:
            values = [schema.comparable(schema.validated(value)) for value in values]
        wording = wording_of([[value] for value in values], self._shape)
        if wording.remarks and not any(_counted(values, self._shape, wording.remarks)):
            return values, Wording(texts=wording.texts | wording.remarks)  # They are all that it says.
        return values, wording

    def _parts(self, responses: Sequence[Response]) -> list[Parts]:
        if (answers := tuple(response.answer for response in responses)) not in self._apart:
            values, wording = self._read(responses)
            self._apart[answers] = [parts_of(value, wording) for value in values]
        return self._apart[answers]


def _counted(
    values: Sequence[Any], shape: Shape, remarks: Collection[Place], at: Place = ()
) -> Iterator[str]:
    """List the dotted paths that cover all but the remarks."""
    if lists := [value for value in values if isinstance(value, list)]:
        yield from _counted([item for own in lists for item in own], shape.items, remarks, at)
        return
    records = [value for value in values if isinstance(value, dict)]
    for key in sorted({*shape.declared, *(key for record in records for key in record if shape.field(key))}):
        place = (*at, key)
        if place in remarks:
            continue
        if any(remark[: len(place)] == place for remark in remarks):
            yield from _counted([record.get(key) for record in records], shape.field(key), remarks, place)
        else:
            yield ".".join(place)
