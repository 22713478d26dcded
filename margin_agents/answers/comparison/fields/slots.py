"""Records side by side, as a tree of slots. Each slot is one small question that the agents vote on."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from margin_agents.answers.comparison.fields.matching import clustered
from margin_agents.answers.comparison.fields.values import (
    MISSING,
    Path,
    has_number,
    is_empty,
    is_hollow,
    spelling,
)
from margin_agents.answers.schema.shape import Shape

# The groups of a slot. Those of plain values follow. For an item, the question is whether it belongs.
NO_VOTE, EMPTY, OBJECT, LIST, FIRST_VALUE = range(-1, 4)
OUT, IN = 0, 1
LONGEST_NAME = 100

Role = Literal["field", "item", "value"]
NEEDS: dict[Role, int] = {"field": OBJECT, "item": LIST, "value": IN}
"""A slot with this role exists only if its parent is in this group."""


class Slot(NamedTuple):
    """A slot is a field of an object, an item of a list, or the value of an item or of the whole record."""

    parent: int
    role: Role
    key: str = ""
    name: str = ""
    """This is its path without indexes, with `*` for a key that the schema leaves open."""
    size: int = 0
    """Its longest value has so many words."""
    compared: bool = True
    digest: str = ""
    """It stands in for the name where that is withheld."""

    @property
    def learned_as(self) -> str:
        return self.digest or digest_of(self.name)

    def nameless(self) -> "Slot":
        """Give the slot without the user's words. It teaches the same."""
        return self._replace(key="", name="", digest=self.learned_as)


def digest_of(name: str) -> str:
    """A key can be data, such as an e-mail address, so what is learned of a field goes by this alone."""
    return f"{zlib.crc32(name.encode(errors='replace')):08x}"


class Column(NamedTuple):
    """A column is one record, in the slots of all."""

    slots: tuple[Slot, ...]
    groups: tuple[int, ...]
    places: Mapping[int, int]
    """Each slot of an item has that item's index in the record's list."""
    fits: bool = True
    """The whole record is valid."""

    def values(self, record: Any) -> list[Any]:
        values: list[Any] = []
        for index, slot in enumerate(self.slots):
            outer = values[slot.parent] if slot.parent >= 0 else record
            if slot.role == "field":
                values.append(outer.get(slot.key, MISSING) if isinstance(outer, dict) else MISSING)
            elif slot.role == "item":
                values.append(outer[self.places[index]] if index in self.places else MISSING)
            else:
                values.append(outer)
        return values


class Checked(NamedTuple):
    """This is one agent's record, with what the schema finds wrong in it."""

    value: Any
    fault: str | None = None
    invalid: Collection[Path] = ()


Found = dict[int, tuple[Path, Any]]
"""Each record has a path and a value at some slot."""


class Table:
    """A table holds the slots of some records, parents first."""

    def __init__(self, records: Sequence[Checked], shape: Shape, compare: Sequence[str]) -> None:
        self.records, self._compare = records, compare
        self.valid: list[dict[int, Any]] = []
        """Each slot has, by record, the values that the schema takes."""
        self._slots: list[Slot] = []
        self._groups: list[dict[int, int]] = []
        self._places: list[dict[int, int]] = [{} for _ in records]
        self._visit(Slot(-1, "value"), {n: ((), record.value) for n, record in enumerate(records)}, shape, "")
        self.slots = tuple(self._slots)
        self.columns = [
            Column(
                self.slots,
                tuple(groups.get(n, NO_VOTE) for groups in self._groups),
                self._places[n],
                not own.fault,
            )
            for n, own in enumerate(records)
        ]

    def _visit(self, slot: Slot, found: Found, shape: Shape, dotted: str) -> None:
        valid = {n: value for n, (path, value) in found.items() if path not in self.records[n].invalid}
        groups = _grouped({n: value for n, (_, value) in found.items()}, whole=shape.is_tuple)
        # An invalid "PAID" still backs a valid "paid".
        eligible = {groups[n] for n in valid}
        groups = {n: group for n, group in groups.items() if group in eligible}
        size = max((len(value.split()) for value in valid.values() if isinstance(value, str)), default=0)
        index = self._add(slot._replace(size=size, compared=self._is_compared(dotted)), groups, valid)
        if objects := {n: found[n] for n, group in groups.items() if group == OBJECT}:
            self._visit_fields(index, objects, shape, dotted)
        if lists := {n: found[n] for n, group in groups.items() if group == LIST}:
            self._visit_items(index, lists, shape, dotted)

    def _visit_fields(self, parent: int, objects: Found, shape: Shape, dotted: str) -> None:
        keys = {key for _, value in objects.values() for key in value}
        for key in sorted(keys | shape.required):
            name = _joined(self._slots[parent].name, "*" if shape.is_data(key) else key)[:LONGEST_NAME]
            found = {n: ((*path, key), value.get(key, MISSING)) for n, (path, value) in objects.items()}
            self._visit(Slot(parent, "field", key, name), found, shape.field(key), _joined(dotted, key))

    def _visit_items(self, parent: int, lists: Found, shape: Shape, dotted: str) -> None:
        owners, above = list(lists), self._slots[parent]
        for cluster in clustered([value if isinstance(value, list) else [] for _, value in lists.values()]):
            places = {owners[number]: place for number, place in cluster.items()}
            slot = Slot(parent, "item", name=f"{above.name}[]", compared=above.compared)
            index = self._add(slot, {n: IN if n in places else OUT for n in owners}, {})
            for n, place in places.items():
                self._places[n][index] = place
            found = {n: ((*lists[n][0], place), lists[n][1][place]) for n, place in places.items()}
            self._visit(Slot(index, "value", name=above.name), found, shape.items, dotted)

    def _add(self, slot: Slot, groups: dict[int, int], valid: dict[int, Any]) -> int:
        self._slots.append(slot)
        self._groups.append(groups)
        self.valid.append(valid)
        return len(self._slots) - 1

    def _is_compared(self, dotted: str) -> bool:
        """Say whether `compare` names this field, or one inside or around it."""
        own = f"{dotted}."
        return not (self._compare and dotted) or any(
            own.startswith(f"{path}.") or path.startswith(own) for path in self._compare
        )


def children_of(slots: Sequence[Slot]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in slots]
    for index, slot in enumerate(slots[1:], 1):
        children[slot.parent].append(index)
    return children


def _grouped(values: Mapping[int, Any], *, whole: bool) -> dict[int, int]:
    """A list is taken `whole` where the schema gives each place a meaning."""
    if all(isinstance(value, dict) for value in values.values()):
        return dict.fromkeys(values, OBJECT)
    has_items = not whole and any(isinstance(value, list) and value for value in values.values())
    numeric, numbers, groups = has_number(values.values()), dict[str, int](), {}
    for n, value in values.items():
        if has_items and (isinstance(value, list) or is_empty(value)):
            groups[n] = LIST
        elif is_hollow(value):
            groups[n] = EMPTY
        elif isinstance(value, dict):
            groups[n] = OBJECT
        else:
            groups[n] = FIRST_VALUE + numbers.setdefault(spelling(value, numeric=numeric), len(numbers))
    return groups


def _joined(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key
