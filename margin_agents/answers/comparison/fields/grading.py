"""What a truth says of each slot. It may hold only the fields that somebody looked at."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from margin_agents.answers.comparison.fields.matching import Clusters, items_of, keys_of, only
from margin_agents.answers.comparison.fields.slots import (
    EMPTY,
    FIRST_VALUE,
    IN,
    LIST,
    OBJECT,
    OUT,
    Column,
    children_of,
)
from margin_agents.answers.comparison.fields.values import (
    ADDED,
    NO_OTHERS,
    has_number,
    is_by_place,
    is_empty,
    is_hollow,
    leaves,
    spelling,
)
from margin_agents.errors import InputError

UNSEEN = -2
"""This stands for a group where the truth is a value that nobody gave."""


class Marks(NamedTuple):
    right: Mapping[int, int]
    """Each graded slot has its right group."""
    missed: int = 0
    """No record has a slot for so many of the truth's fields."""

    def share(self, column: Column) -> float:
        """Return the share of the truth's fields that a record has right. An extra item is a wrong field."""
        hits, fields = 0, self.missed
        for index, right in self.right.items():
            if column.slots[index].role == "item":
                fields += right == OUT and column.groups[index] == IN
            elif right not in (OBJECT, LIST):
                hits, fields = hits + (column.groups[index] == right), fields + 1
            elif column.groups[index] >= FIRST_VALUE:
                fields += 1
        return hits / fields if fields else 1.0


class Marked(NamedTuple):
    """This is one agent's record in a trace."""

    column: Column
    marks: Marks | None


def marks_if_right(column: Column) -> Marks:
    slots = zip(column.slots, column.groups, strict=True)
    return Marks({index: group for index, (slot, group) in enumerate(slots) if group >= 0 and slot.compared})


class Contradiction(Exception):
    """Feedback contradicts earlier feedback. The message says what is on record."""


class Grader:
    def __init__(self, records: Sequence[tuple[Column, Any]], shown: Column | None = None) -> None:
        """A truth can name the items of the `shown` record by their index."""
        self._slots, self._shown = records[0][0].slots, shown
        self._columns = [(column, column.values(record)) for column, record in records]
        self._children = children_of(self._slots)
        self._right: dict[int, int] = {}
        self._unseen: dict[tuple[int, str | None], tuple[str, int]] = {}
        """This is what only the truth has, as it is spelt and with its count of missed fields."""

    def add(self, truth: Any) -> bool:
        """Add a truth, and say whether it was news."""
        before = len(self._right), len(self._unseen)
        self._visit(0, _listed(truth))
        return before != (len(self._right), len(self._unseen))

    @property
    def marks(self) -> Marks:
        return Marks(dict(sorted(self._right.items())), sum(count for _, count in self._unseen.values()))

    def _visit(self, index: int, truth: Any) -> None:
        if truth == {} or not self._slots[index].compared:
            return
        votes = [
            (group, values[index]) for column, values in self._columns if (group := column.groups[index]) >= 0
        ]
        groups = {group for group, _ in votes}
        numeric = has_number([truth, *(value for _, value in votes)])
        plain = {spelling(value, numeric=numeric): group for group, value in votes if group >= FIRST_VALUE}
        if LIST in groups and is_by_place(truth):
            self._visit_places(index, truth)
        elif LIST in groups and (isinstance(truth, list) or is_empty(truth)):
            self._visit_items(index, truth if isinstance(truth, list) else [])
        elif is_hollow(truth) and groups != {OBJECT} and not self._leaves_some(index, truth):
            self._mark(index, EMPTY)
        elif isinstance(truth, dict) or is_empty(truth):
            self._visit_fields(index, truth)
        else:
            spelt = spelling(truth, numeric=numeric)
            self._mark(index, plain.get(spelt, UNSEEN))
            self._note(index, None, spelt, 0)

    def _leaves_some(self, index: int, truth: Any) -> bool:
        """Emptying some fields of the shown object doesn't say that all of it should be empty."""
        if not (isinstance(truth, dict) and self._shown and self._shown.groups[index] == OBJECT):
            return False
        filled = (child for child in self._children[index] if self._shown.groups[child] > EMPTY)
        return not all(is_empty(truth.get(self._slots[child].key, {})) for child in filled)

    def _visit_fields(self, index: int, truth: Any) -> None:
        self._mark(index, OBJECT)
        fields = {
            self._slots[child].key: child
            for child in self._children[index]
            if self._slots[child].role == "field"
        }
        for key, value in (truth if isinstance(truth, dict) else dict.fromkeys(fields)).items():
            if key in fields:
                self._visit(fields[key], value)
            elif value != {}:
                self._note(index, key, spelling(value), _filled(value))

    def _visit_items(self, index: int, truth: list[Any]) -> None:
        """A list in a truth has all the items that belong, though perhaps not all their fields."""
        self._mark(index, LIST)
        if {} in truth:
            raise InputError(
                'An item of the truth is empty. To grade one item, name it by its index: {"lines": {2: ...}}.'
            )
        items = self._items(index)
        places = self._matched(items, truth)
        for item in items:
            self._mark_item(item, item in places, truth[places[item]] if item in places else None)
        matched = set(places.values())
        lacking = [value for place, value in enumerate(truth) if place not in matched]
        self._note(index, None, str(len(lacking)), _filled(lacking))

    def _visit_places(self, index: int, truth: dict[str, Any]) -> None:
        """An item that is added or rewritten may be one that an agent gave and the shown list lacks."""
        self._mark(index, LIST)
        places = self._shown.places if self._shown else {}
        shown = {str(places[item]): item for item in self._items(index) if item in places}
        free = [item for item in self._items(index) if item not in places]
        for place, value in truth.items():
            if place == ADDED:
                continue
            if place not in shown:
                raise InputError(
                    f"The answer's list {self._slots[index].name!r} has no item {place}. Count from 0, or "
                    "give the whole list."
                )
            item = shown[place]
            rival = None if self._has(item, value) else next((n for n in free if self._has(n, value)), None)
            self._mark_item(item, value is not None and rival is None, value)
            if rival is not None:
                self._mark_item(rival, True, value)
                free.remove(rival)
        added = truth.get(ADDED, [])
        matched = self._matched(free, added) if added else {}
        for item, number in matched.items():
            self._mark_item(item, True, added[number])
        if lacking := [value for number, value in enumerate(added) if number not in matched.values()]:
            self._note(index, None, str(len(lacking)), _filled(lacking))

    def _matched(self, items: list[int], truth: list[Any]) -> dict[int, int]:
        """Map the slot of each of these items that the truth has to its place there."""
        keys = keys_of(truth)
        lists: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        for item in items:
            for n, (column, values) in enumerate(self._columns):
                if item in column.places:
                    lists[n][item] = only(values[item], keys)
        wanted, theirs = (
            items_of(truth),
            [(list(by_slot), items_of(by_slot.values())) for by_slot in lists.values()],
        )
        clusters = Clusters([wanted, *(own for _, own in theirs)])
        for slots, own in theirs:
            for member in own:
                clusters.add(slots[member.place], member)
        return {item: place for place, item in clusters.match(wanted).items()}

    def _has(self, item: int, value: Any) -> bool:
        """Say whether some agent gave this plain value as the item."""
        given = (values[item] for column, values in self._columns if item in column.places)
        return not isinstance(value, dict | list | None) and spelling(value) in map(spelling, given)

    def _mark_item(self, item: int, belongs: bool, truth: Any) -> None:
        self._mark(item, IN if belongs else OUT)
        if belongs:
            self._visit(self._children[item][0], truth)

    def _items(self, index: int) -> list[int]:
        return [child for child in self._children[index] if self._slots[child].role == "item"]

    def _mark(self, index: int, group: int) -> None:
        if self._right.setdefault(index, group) != group:
            raise self._contradiction(index)

    def _note(self, index: int, key: str | None, spelt: str, missed: int) -> None:
        if (
            self._right[index] < FIRST_VALUE
            and self._unseen.setdefault((index, key), (spelt, missed))[0] != spelt
        ):
            raise self._contradiction(index, key)

    def _contradiction(self, index: int, key: str | None = None) -> Contradiction:
        name = ".".join(filter(None, (self._slots[index].name, key)))
        return Contradiction(f"another truth is on record for {name!r}")


def _listed(truth: Any) -> Any:
    """Items that are named by index, and said to be all, grade as the plain list of them does."""
    if isinstance(truth, list):
        return list(map(_listed, truth))
    if not isinstance(truth, dict):
        return truth
    if NO_OTHERS not in truth or len(truth) == 1 or not is_by_place(truth):
        return {key: _listed(inner) for key, inner in truth.items()}
    places = sorted(filter(str.isdecimal, truth), key=int)
    return _listed([*(truth[place] for place in places if truth[place] is not None), *truth.get(ADDED, ())])


def _filled(value: Any) -> int:
    return sum(not is_hollow(leaf) for _, leaf in leaves(value))
