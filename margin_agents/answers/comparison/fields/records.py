"""From one task's replies to their table, and the checks on a truth for it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from margin_agents.answers.comparison.fields.slots import Checked, Column, Table
from margin_agents.answers.comparison.fields.values import ADDED, leaves
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.answers.schema.classes import plainest
from margin_agents.answers.schema.shape import Shape
from margin_agents.answers.schema.validation import Schema
from margin_agents.errors import InputError
from margin_agents.records import Response

if TYPE_CHECKING:
    from margin_agents.answers.kinds.structured import Json


class Aligner:
    """Lays one task's records side by side. It checks each reply once, however often it is called."""

    def __init__(self, kind: Json) -> None:
        self._kind, self._schema = kind, kind.schema
        self._checked: dict[str, Checked] = {}
        self.table: Table
        self.agents: list[str] = []
        """These gave the latest `table`. They are sorted, so that nothing depends on who replied first."""

    def __call__(self, responses: Sequence[Response]) -> dict[str, Column]:
        """Return each agent's column."""
        responses = sorted(responses, key=lambda response: response.agent)
        records = [self.check(response.answer) for response in responses]
        if self._schema and (valid := next((record.value for record in records if not record.fault), None)):
            records = [_normalized(record, valid, self._schema) for record in records]
        spellings = Spellings(self._schema)
        records = [record._replace(value=spellings.of(record.value)) for record in records]
        self.agents = [response.agent for response in responses]
        self.table = Table(records, self._schema.shape if self._schema else Shape(), self._kind.compare)
        return dict(zip(self.agents, self.table.columns, strict=True))

    def fault(self, value: Any) -> str | None:
        return self._schema.fault(value) if self._schema else None

    def check(self, answer: str) -> Checked:
        if answer not in self._checked:
            value = json.loads(answer)
            fault = self.fault(value)
            invalid = self._schema.invalid_fields(value) if self._schema and fault else ()
            self._checked[answer] = Checked(value, fault, invalid)
        return self._checked[answer]


class Spellings:
    """Spells equal values of a field, such as one instant in two zones, as the first of them was spelt."""

    def __init__(self, schema: Schema | None, records: Iterable[Any] = ()) -> None:
        self._schema = schema
        self._first: dict[tuple[Shape, str], Any] = {}
        for record in records:
            self.of(record)

    def of(self, record: Any, *, is_validated: bool = False) -> Any:
        if not ((schema := self._schema) and schema.has_spellings):
            return record
        meant = record if is_validated else schema.validated(record)
        respelt = self._respelt(record, meant, schema.shape)
        if is_validated or respelt == record:
            return respelt
        # What a field means may depend on another one, as an amount does on its unit.
        return respelt if schema.comparable(schema.validated(respelt)) == schema.comparable(meant) else record

    def _respelt(self, value: Any, meant: Any, shape: Shape) -> Any:
        if isinstance(value, dict):
            meant = meant if isinstance(meant, dict) else value
            # A truth may name a list's items by their index, and add to them.
            return {
                key: self._respelt(inner, meant.get(key, inner), shape.field(key) or _within(shape, key))
                for key, inner in value.items()
            }
        if isinstance(value, list):
            meant = meant if isinstance(meant, list) and len(meant) == len(value) else value
            return [self._respelt(item, meant[place], shape.item(place)) for place, item in enumerate(value)]
        return self._first.setdefault((shape, canonical(plainest(meant, shape.type_name))), value)


def _within(shape: Shape, key: str) -> Shape:
    return shape if key == ADDED else shape.items


def _normalized(record: Checked, valid: Any, schema: Schema) -> Checked:
    """A class's validators run only on a valid record, so lend this one the fields that it lacks for that."""
    if not record.fault or not (isinstance(record.value, dict) and isinstance(valid, dict)):
        return record
    broken = {path[0] for path in record.invalid}
    whole = {key: field for key, field in record.value.items() if key not in broken}
    whole |= {key: field for key, field in valid.items() if key in broken}
    if schema.fault(whole):
        return record
    sound = {key: field for key, field in schema.normal(whole).items() if key not in broken}
    return record._replace(value=record.value | sound)


def partial_truth(schema: Schema | None, truth: Any) -> Any:
    """Check a truth against the schema as far as it goes. It gets no defaults, which nobody has looked at."""
    if not schema:
        return truth
    mended = schema.normal(truth, defaults=False)
    # A class may know a field by another name, but it drops one that it doesn't know at all.
    has_all = len(list(leaves(mended))) >= len(list(leaves(truth))) and mended != {}
    for why in _strays(mended if has_all else truth, schema.shape):
        raise InputError(f"The truth has a field that the schema lacks: {why}.")
    if (fault := schema.fault_in_part(mended)) and schema.fault(mended):
        raise InputError(f"The truth doesn't fit the schema. Mend {fault}")
    return mended


def _strays(value: Any, shape: Shape) -> Iterator[str]:
    for item in value if isinstance(value, list) and shape.items else ():
        yield from _strays(item, shape.items)
    for key, inner in value.items() if isinstance(value, dict) else ():
        if below := shape.field(key) or (key.isdecimal() and shape.items):
            yield from _strays(inner, below)
        else:
            yield f"{key!r}, beside {', '.join(shape.declared) or 'no others'}"
