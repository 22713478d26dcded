"""From the answer chosen in each slot to one record."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cmp_to_key
from math import prod
from statistics import fmean
from typing import Any

from margin_agents.answers.comparison.evidence import FieldChances, Vote
from margin_agents.answers.comparison.fields.slots import (
    IN,
    LIST,
    NO_VOTE,
    OBJECT,
    OUT,
    Column,
    Table,
    children_of,
)
from margin_agents.answers.comparison.fields.values import MISSING, Path, is_empty
from margin_agents.records import RecordField


def merged(table: Table, chosen: Sequence[int], trust: Sequence[float]) -> tuple[Any, Column]:
    """Build the record. Each record's `trust` settles how a value is spelt, and the order of items."""
    children, places = children_of(table.slots), dict[int, int]()

    def build(index: int) -> Any:
        inner = [child for child in children[index] if chosen[child] != NO_VOTE]
        voters = {
            n: value
            for n, value in table.valid[index].items()
            if table.columns[n].groups[index] == chosen[index]
        }
        if chosen[index] == OBJECT:
            fields = ((table.slots[child].key, build(child)) for child in inner)
            return {key: value for key, value in fields if value is not MISSING}
        if chosen[index] != LIST:
            return _commonest(voters, trust, MISSING)
        # An item all of whose versions are invalid has no value.
        values = {item: build(children[item][0]) for item in inner if chosen[item] == IN}
        items = _in_order([item for item, value in values.items() if value is not MISSING], table, trust)
        places.update((item, place) for place, item in enumerate(items))
        empty = {n: value for n, value in voters.items() if is_empty(value)}
        return [values[item] for item in items] or _commonest(empty, trust, [])

    value = build(0)
    return value, Column(table.slots, tuple(chosen), places)


def leaves_of(
    column: Column, record: Any, votes: Sequence[Vote], voted: FieldChances
) -> Iterator[RecordField]:
    """List a record's leaves. What it leaves out, a key or a list's items, is listed only when in doubt."""
    slots, groups, places, *_ = column
    children, values, doubts = children_of(slots), column.values(record), set(voted.doubts)

    def field(index: int, path: Path, about: list[int], probability: float) -> RecordField:
        agents = [v.agent for v in votes if v.column and all(v.column.groups[n] == groups[n] for n in about)]
        value = None if values[index] is MISSING else values[index]
        doubtful = not doubts.isdisjoint(about)
        return RecordField(path=path, value=value, probability=probability, agents=agents, doubtful=doubtful)

    def visit(index: int, path: Path) -> Iterator[RecordField]:
        if groups[index] == NO_VOTE or not slots[index].compared:
            return
        inner = [child for child in children[index] if groups[child] != NO_VOTE]
        if groups[index] == LIST:
            kept = sorted(
                (item for item in inner if groups[item] == IN and item in places), key=places.__getitem__
            )
            dropped = [item for item in inner if groups[item] == OUT]
            if doubts.intersection(dropped) or (not kept and values[index] is not MISSING):
                complete = voted.probabilities[index] * prod(voted.chances[item] for item in dropped)
                yield field(index, path, [index, *dropped], complete)
            for item in kept:
                yield from visit(children[item][0], (*path, places[item]))
        elif groups[index] == OBJECT and inner:
            for child in inner:
                yield from visit(child, (*path, slots[child].key))
        elif values[index] is not MISSING or index in doubts:
            yield field(index, path, [index], voted.probabilities[index])

    return visit(0, ())


def _commonest(values: dict[int, Any], trust: Sequence[float], default: Any) -> Any:
    counts = Counter(map(repr, values.values()))
    best = max(values, key=lambda n: (counts[repr(values[n])], trust[n], -n), default=None)
    return default if best is None else values[best]


def _in_order(items: Sequence[int], table: Table, trust: Sequence[float]) -> list[int]:
    """Order any two items as most records that have both do, or else by their mean place."""
    ranks: dict[int, dict[int, float]] = {item: {} for item in items}
    for n, column in enumerate(table.columns):
        own = sorted((item for item in items if item in column.places), key=column.places.__getitem__)
        for rank, item in enumerate(own):
            ranks[item][n] = (rank + 0.5) / len(own)

    def later(first: int, second: int) -> int:
        own, other = ranks[first], ranks[second]
        lead = round(sum(trust[n] * (1 if own[n] > other[n] else -1) for n in own.keys() & other.keys()), 9)
        return (lead > 0) - (lead < 0)

    return sorted(sorted(items, key=lambda item: fmean(ranks[item].values())), key=cmp_to_key(later))
