"""The pool's record with what people have said of it, and the way between that and a stored truth."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from margin_agents.answers.comparison.fields.matching import paired
from margin_agents.answers.comparison.fields.values import (
    ADDED,
    MISSING,
    NO_OTHERS,
    Path,
    is_by_place,
    is_empty,
    is_hollow,
    leaves,
    path_name,
)
from margin_agents.answers.parsing.jsontext import canonical


@dataclass(frozen=True)
class Node:
    """A node is a plain value, an object with `fields`, or a list with `rows`."""

    given: Any = MISSING
    """The pool's answer has this here."""
    plain: Any = MISSING
    """This is the value, unless there are fields or rows to make it of."""
    fields: dict[str, Node] | None = None
    rows: list[Node] | None = None
    checked: bool = False
    """Somebody has vouched for the plain value, or said that the list lacks no item."""
    place: int | None = None
    """The pool's list has this row at this index. An added row has none."""
    removed: bool = False
    source: int | None = None
    """In an edited record, this row had this index before the edit."""
    is_tuple: bool = False
    """In an edited record, this list is graded as one value, so a part of it can't be checked."""

    @classmethod
    def of(cls, value: Any, place: int | None = None) -> Node:
        if isinstance(value, dict):
            return cls(value, {}, fields={key: cls.of(inner) for key, inner in value.items()}, place=place)
        if isinstance(value, list):
            return cls(value, [], rows=[cls.of(item, index) for index, item in enumerate(value)], place=place)
        return cls(value, value, place=place)

    @cached_property
    def value(self) -> Any:
        if self.fields:
            values = {key: field.value for key, field in self.fields.items() if field.value is not MISSING}
            return values or self.plain
        return [row.value for row in self.kept] or self.plain

    @cached_property
    def kept(self) -> list[Node]:
        return [row for row in self.rows or () if not row.removed]

    @property
    def children(self) -> list[Node]:
        return list(self.fields.values()) if self.fields else self.kept

    @cached_property
    def is_corrected(self) -> bool:
        return self.removed or not same(self.value, self.given)

    @cached_property
    def is_all_checked(self) -> bool:
        return (self.checked or bool(self.fields)) and all(child.is_all_checked for child in self.children)

    def confirmed(self) -> Node:
        """Return a copy in which everything is checked."""
        fields = self.fields and {key: field.confirmed() for key, field in self.fields.items()}
        rows = self.rows and [row if row.removed else row.confirmed() for row in self.rows]
        return replace(self, fields=fields, rows=rows, checked=True)


def same(first: Any, second: Any) -> bool:
    """Values must be equal exactly, except that all ways of being empty are one."""
    return canonical(_bare(first)) == canonical(_bare(second))


def _bare(value: Any) -> Any:
    if is_hollow(value):
        return None
    if isinstance(value, dict):
        return {key: _bare(inner) for key, inner in value.items() if not is_hollow(inner)}
    return list(map(_bare, value)) if isinstance(value, list) else value


def told(node: Node, truth: Any, *, whole: bool = False) -> Node:
    """Apply a truth. It may be silent on some fields, unless it is `whole`."""
    if not whole:
        if truth == {}:
            return node
        if node.rows and is_by_place(truth):
            return _told_by_place(node, truth)
        if is_hollow(truth) and is_hollow(node.value) and not (node.fields and isinstance(truth, dict)):
            return node.confirmed()
    if isinstance(truth, list) or (node.rows and is_empty(truth)):
        items, plain = (truth, []) if isinstance(truth, list) else ([], truth)
        rows = _told_items(node.rows or [], items, whole)
        return replace(node, plain=plain, fields=None, rows=rows, checked=True)
    if not isinstance(truth, dict):
        return replace(node, plain=truth, fields=None, rows=None, checked=True)
    whole |= node.fields is None
    fields = dict(node.fields or {})
    for key in (fields | truth) if whole else truth:
        fields[key] = told(fields.get(key, Node()), truth.get(key, MISSING), whole=whole)
    return replace(node, plain={}, fields=fields, rows=None, checked=whole)


def _told_by_place(node: Node, truth: dict[str, Any]) -> Node:
    rows = []
    for row in node.rows or ():
        said = truth.get(str(row.place), {})
        if said is None:
            rows.append(replace(row, removed=True))
        else:
            rows.append(told(row, None if said == "" and not isinstance(row.given, str) else said))
    rows += [told(Node(), item, whole=True) for item in truth.get(ADDED, ())]
    return replace(node, rows=rows, checked=node.checked or NO_OTHERS in truth)


def _told_items(rows: list[Node], items: list[Any], whole: bool) -> list[Node]:
    """The pool's rows that are not among the items stay in the list, as removed."""
    kept = [index for index, row in enumerate(rows) if not row.removed]
    pairs = paired([rows[index].value for index in kept], items, ordered=whole)
    sources = {number: kept[old] for number, old in pairs.items()}
    result = [
        told(rows[sources[number]], item, whole=whole)
        if number in sources
        else told(Node(), item, whole=True)
        for number, item in enumerate(items)
    ]
    staying = set(sources.values())
    for index, row in enumerate(rows):
        if index not in staying and row.place is not None:
            result.insert(index, replace(row, removed=True))
    return result


def truth_of(node: Node) -> Any:
    """Write all that is checked, and nothing else, as a truth that `told` reads back. `{}` says nothing."""
    if node.fields:
        truths = {key: truth_of(field) for key, field in node.fields.items()}
        return {key: truth for key, truth in truths.items() if truth != {}}
    if node.rows:
        return _truth_of_rows(node, node.rows)
    if not node.checked:
        return {}
    return None if node.value is MISSING or node.value == {} else node.value


def _truth_of_rows(node: Node, rows: list[Node]) -> Any:
    """A plain list says that it is complete, and leaves it to content to tell which row is which."""
    items = [truth_of(row) for row in node.kept]
    if all(row.place is None for row in rows):
        return items
    places = {number: row.place for number, row in enumerate(node.kept) if row.place is not None}
    if node.checked and {} not in items and paired(node.given, items) == places:
        return items
    truth: dict[str, Any] = {str(row.place): None for row in rows if row.removed}
    for row, item in zip(node.kept, items, strict=True):
        if row.place is None:
            truth.setdefault(ADDED, []).append(item)
        elif item != {}:
            truth[str(row.place)] = "" if item is None else item  # Here, null would remove the row.
    return truth | {NO_OTHERS: None} if node.checked else truth


def still_unchecked(node: Node, path: Path) -> Path | None:
    """Find a field of the pool's answer in the corrected record. Give `None` if it has been dealt with."""
    if not path:
        has_other_rows = any(row.removed or row.place is None for row in node.rows or ())
        return None if node.checked or node.is_all_checked or has_other_rows else ()
    step = path[0]
    if isinstance(step, str) and node.fields is not None:
        inner = node.fields.get(step, Node())
    elif step in (places := [row.place for row in node.kept]):
        step = places.index(step)
        inner = node.kept[step]
    else:
        return None
    rest = still_unchecked(inner, path[1:])
    return None if rest is None else (step, *rest)


def statements(node: Node, path: Path = ()) -> Iterator[tuple[bool, str]]:
    """Put each thing that has been said into words, and tell whether it is a correction."""
    for key, field in (node.fields or {}).items():
        yield from statements(field, (*path, key))
    for row in node.rows or ():
        if row.place is None:
            yield True, f"{path_name(path)} also has ({in_words(row.value)})"
        elif row.removed:
            yield True, f"{path_name((*path, row.place))} doesn't belong"
        else:
            yield from statements(row, (*path, row.place))
    if node.checked and not (node.fields or node.rows):
        yield node.is_corrected, f"{path_name(path)} = {in_words(node.value)}"


def in_words(value: Any) -> str:
    """Write a value for people who don't read JSON."""
    if is_hollow(value):
        return "nothing"
    if isinstance(value, dict):
        filled = ((path, leaf) for path, leaf in leaves(value) if not is_hollow(leaf))
        return ", ".join(f"{path_name(path)}: {in_words(leaf)}" for path, leaf in filled)
    if isinstance(value, list):
        return "; ".join(map(in_words, value))
    return value if isinstance(value, str) else canonical(value)
