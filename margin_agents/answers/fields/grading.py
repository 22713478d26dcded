"""What a truth says of each slot. It may hold only the fields that somebody looked at."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from margin_agents.answers.fields.matching import Clusters, items_of
from margin_agents.answers.fields.slots import EMPTY, FIRST_VALUE, IN, LIST, OBJECT, OUT, Column, children_of
from margin_agents.answers.fields.values import has_number, is_empty, is_hollow, leaves, spelling
from margin_agents.errors import InputError

UNSEEN = -2
"""In place of a group, where the truth is a value that nobody gave."""


class Marks(NamedTuple):
    right: Mapping[int, int]
    """By graded slot, the right group."""
    missed: int = 0
    """How many of the truth's fields no record has a slot for."""

    def share(self, column: Column) -> float:
        """Of the truth's fields, those that a record has right. An item too many counts as a wrong field."""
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
    """One agent's record in a trace."""

    column: Column
    marks: Marks | None


def marks_if_right(column: Column) -> Marks:
    slots = zip(column.slots, column.groups, strict=True)
    return Marks({index: group for index, (slot, group) in enumerate(slots) if group >= 0 and slot.compared})


class Contradiction(Exception):
    """Says what is on record."""


class Grader:
    def __init__(self, records: Sequence[tuple[Column, Any]], shown: Column | None = None) -> None:
        """A truth can name the items of the `shown` record by their index."""
        self._slots, self._shown = records[0][0].slots, shown
        self._columns = [(column, column.values(record)) for column, record in records]
        self._children = children_of(self._slots)
        self._right: dict[int, int] = {}
        self._unseen: dict[tuple[int, str | None], tuple[str, int]] = {}
        """What the truth has and no record, as it is spelt and with its count of missed fields."""

    def add(self, truth: Any) -> bool:
        """Returns whether it was news."""
        before = len(self._right), len(self._unseen)
        self._visit(0, truth)
        return before != (len(self._right), len(self._unseen))

    @property
    def marks(self) -> Marks:
        return Marks(dict(sorted(self._right.items())), sum(count for _, count in self._unseen.values()))

    def _visit(self, index: int, truth: Any) -> None:
        if truth == {} or not self._slots[index].compared:
            return
        votes = [(group, values[index]) for one, values in self._columns if (group := one.groups[index]) >= 0]
        groups = {group for group, _ in votes}
        numeric = has_number([truth, *(value for _, value in votes)])
        plain = {spelling(value, numeric=numeric): group for group, value in votes if group >= FIRST_VALUE}
        if isinstance(truth, dict) and LIST in groups and all(map(str.isdecimal, truth)):
            self._visit_places(index, truth)
        elif LIST in groups and (isinstance(truth, list) or is_empty(truth)):
            self._visit_items(index, truth if isinstance(truth, list) else [])
        elif is_hollow(truth) and groups != {OBJECT}:
            self._mark(index, EMPTY)
        elif isinstance(truth, dict) or is_empty(truth):
            self._visit_fields(index, truth)
        else:
            spelt = spelling(truth, numeric=numeric)
            self._mark(index, plain.get(spelt, UNSEEN))
            self._note(index, None, spelt, 0)

    def _visit_fields(self, index: int, truth: Any) -> None:
        self._mark(index, OBJECT)
        fields = {
            self._slots[one].key: one for one in self._children[index] if self._slots[one].role == "field"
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
        keys = {key for item in truth if isinstance(item, dict) for key in item}
        items = self._items(index)
        lists: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        for item in items:
            for n, (column, values) in enumerate(self._columns):
                if item in column.places:
                    lists[n][item] = _only(values[item], keys)
        wanted, theirs = items_of(truth), [(list(one), items_of(one.values())) for one in lists.values()]
        clusters = Clusters([wanted, *(own for _, own in theirs)])
        for slots, own in theirs:
            for one in own:
                clusters.add(slots[one.place], one)
        places = {item: place for place, item in clusters.match(wanted).items()}
        for item in items:
            self._mark(item, IN if item in places else OUT)
            if item in places:
                self._visit(self._children[item][0], truth[places[item]])
        matched = set(places.values())
        lacking = [value for place, value in enumerate(truth) if place not in matched]
        self._note(index, None, str(len(lacking)), _filled(lacking))

    def _visit_places(self, index: int, truth: dict[str, Any]) -> None:
        self._mark(index, LIST)
        places = self._shown.places if self._shown else {}
        items = {str(places[item]): item for item in self._items(index) if item in places}
        for place, value in truth.items():
            if place not in items:
                raise InputError(
                    f"The answer's list {self._slots[index].name!r} has no item {place}. Count from 0, or "
                    "give the whole list."
                )
            self._mark(items[place], OUT if value is None else IN)
            if value is not None:
                self._visit(self._children[items[place]][0], value)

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


def _only(value: Any, keys: set[str]) -> Any:
    return {key: value[key] for key in value.keys() & keys} if isinstance(value, dict) else value


def _filled(value: Any) -> int:
    return sum(not is_hollow(leaf) for _, leaf in leaves(value))
