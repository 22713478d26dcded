"""Merging one reviewer's edits of a record into what others have saved in the meantime."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from margin_agents.answers.comparison.fields.corrections import Node, same
from margin_agents.answers.comparison.fields.matching import alike, paired
from margin_agents.answers.comparison.fields.values import MISSING, Path, is_empty, leaves

Side = Literal["saved", "mine", "both"]
"""This side wins a conflict. Only added rows can both be kept, so elsewhere "both" means "saved"."""


class Conflict(NamedTuple):
    path: Path
    saved: Any
    mine: Any
    are_added_rows: bool = False


def reconciled(base: Node, mine: Node, saved: Node, side: Side) -> tuple[Node, list[Conflict]]:
    """Make in `saved` the edits that led from `base` to `mine`. An edit of what was said is a conflict."""
    merge = _Merge(saved, side)
    return merge.node(base, mine, saved, ()), merge.conflicts


class _Merge:
    def __init__(self, saved: Node, side: Side) -> None:
        self._side = side
        # Who corrects a record and calls the rest right may have overlooked a fault that another finds.
        self._only_corrections_bind = saved.is_all_checked and saved.is_corrected
        self.conflicts: list[Conflict] = []

    def node(self, base: Node, mine: Node, saved: Node, path: Path) -> Node:
        if mine.fields is not None and saved.fields is not None:
            fields = dict(saved.fields)
            for key, field in mine.fields.items():
                before = (base.fields or {}).get(key, Node())
                fields[key] = self.node(before, field, fields.get(key, Node()), (*path, key))
            return replace(saved, fields=fields)
        if mine.rows is not None and saved.rows is not None:
            return self._list(base, mine, saved, path)
        if same(mine.value, base.value):
            return saved
        if same(mine.value, saved.value):
            return saved.confirmed()
        if self._binds(saved) and not self._wins(Conflict(path, saved.value, mine.value)):
            return saved
        return replace(mine.confirmed(), given=saved.given, place=saved.place)

    def _list(self, base: Node, mine: Node, saved: Node, path: Path) -> Node:
        before, rows = base.rows or [], list(saved.rows or ())
        links = _links(before, rows)
        twins = _twins(mine.rows or [], rows, set(links.values()))
        is_closed = saved.checked and not saved.is_corrected and not self._only_corrections_bind
        order, count = [], len(rows)
        for number, row in enumerate(mine.rows or ()):
            here = (*path, number)
            if row.source is not None and row.source in links:
                order.append(index := links[row.source])
                rows[index] = self._row(before[row.source], row, rows[index], here)
            elif row.removed or (row.source is not None and same(row.value, before[row.source].value)):
                continue
            elif (twin := twins.get(number)) is not None and self._is_one(row, rows[twin], here):
                order.append(twin)
                rows[twin] = row.confirmed() if self._side == "mine" else rows[twin]
            elif (row.source is None and not is_closed) or self._wins(Conflict(here, MISSING, row.value)):
                order.append(len(rows))
                rows.append(row.confirmed())
        sources = [len(before) if row.source is None else row.source for row in mine.kept]
        is_moved = sources != sorted(sources)
        if is_moved and is_closed and len(rows) == count:
            is_moved = self._wins(Conflict(path, saved.value, mine.value))
        if is_moved:
            rows = [rows[index] for index in dict.fromkeys([*order, *range(len(rows))])]
        merged = replace(saved, rows=[row for row in rows if not (row.removed and row.place is None)])
        return merged.confirmed() if mine.is_tuple and not same(mine.value, base.value) else merged

    def _row(self, base: Node, mine: Node, saved: Node, path: Path) -> Node:
        if mine.removed:
            if base.removed or saved.removed:
                return saved
            if self._binds(saved) and not self._wins(Conflict(path, saved.value, MISSING)):
                return saved
            return replace(saved, removed=True)
        if saved.removed:
            is_untouched = not base.removed and same(mine.value, base.value)
            if is_untouched or not self._wins(Conflict(path, MISSING, mine.value)):
                return saved
            saved = replace(saved, removed=False)
        return self.node(base, mine, saved, path)

    def _is_one(self, mine: Node, saved: Node, path: Path) -> bool:
        """Two people added rows that are alike. Unless they are equal, only a person can tell."""
        if same(mine.value, saved.value):
            return True
        self.conflicts.append(Conflict(path, saved.value, mine.value, are_added_rows=True))
        return self._side != "both"

    def _binds(self, saved: Node) -> bool:
        if saved.is_corrected or self._only_corrections_bind:
            return saved.is_corrected
        return saved.checked or any(map(self._binds, saved.children))

    def _wins(self, conflict: Conflict) -> bool:
        self.conflicts.append(conflict)
        return self._side == "mine"


def _links(base: list[Node], saved: list[Node]) -> dict[int, int]:
    """Map each row's index in `base` to its index in `saved`. Added rows are known by their content."""
    by_place = {row.place: index for index, row in enumerate(saved)}
    links = {
        index: by_place[row.place]
        for index, row in enumerate(base)
        if row.place is not None and row.place in by_place
    }
    old, new = ([index for index, row in enumerate(rows) if row.place is None] for rows in (base, saved))
    pairs = paired([base[index].value for index in old], [saved[index].value for index in new])
    return links | {old[before]: new[after] for after, before in pairs.items()}


def _twins(mine: list[Node], saved: list[Node], seen: set[int]) -> dict[int, int]:
    """Map each new row's index to that of a like row which somebody else has added meanwhile."""
    new = [index for index, row in enumerate(mine) if row.source is None and not row.removed]
    unseen = [index for index, row in enumerate(saved) if row.place is None and index not in seen]
    pairs = alike([_wording(saved[index]) for index in unseen], [_wording(mine[index]) for index in new])
    return {new[number]: unseen[other] for number, other in pairs.items()}


def _wording(row: Node) -> Any:
    """Different items often share a quantity, so their text decides where they have any."""
    return [
        leaf for _, leaf in leaves(row.value) if isinstance(leaf, str) and not is_empty(leaf)
    ] or row.value
