"""A record as one form. The form holds every unsaved edit, so one walk both draws it and reads it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from margin_agents.answers.comparison.fields.corrections import Node, same, told
from margin_agents.answers.comparison.fields.matching import paired
from margin_agents.answers.comparison.fields.values import MISSING, Path, is_hollow, path_name, spelling
from margin_agents.answers.schema.shape import Shape
from margin_agents.feedback.corrected import shape_of
from margin_agents.records import voters
from margin_agents.ui.inputs import blank, choices_of, likely_types, text_of, value_of

if TYPE_CHECKING:
    from margin_agents.store import DecisionRecord

SURE_ENOUGH = 0.9
"""A field on which agents differ is doubtful below this probability."""
_adapter = cache(TypeAdapter)


@dataclass
class Part:
    """This is an input, an object's fields, a list's rows, or an empty object that is still closed."""

    kind: Literal["input", "object", "list", "closed"]
    id: str
    name: str
    node: Node
    """The form says this here."""
    parts: list[Part] = field(default_factory=list)
    state: str = ""
    """A hidden input carries this to the next page: an object's added keys, or a list's rows."""
    text: str = ""
    choices: list[str] = field(default_factory=list)
    probability: float | None = None
    doubtful: bool = False
    rivals: list[str] = field(default_factory=list)
    offered: dict[str, str] = field(default_factory=dict)
    """These are, by id, the rows that only other agents' lists have."""
    feedback: str = ""
    takes_keys: bool = False

    def shown(self) -> Iterator[Part]:
        """Give this part and all within it, without removed rows."""
        if not self.node.removed:
            yield self
            for part in self.parts:
                yield from part.shown()


@dataclass(frozen=True)
class _Place:
    id: str
    path: Path
    """The reviewer sees this path. The id stays the same when a row moves."""
    in_answer: Path | None
    base: Node
    shape: Shape
    others: list[Any]
    """The agents have these values here."""
    example: Any
    """Some record or row holds this here, which tells the fields of a new row."""
    is_row: bool = False


class RecordForm:
    """`base` is the record that the reviewer began with, and `form` is what the browser has sent since."""

    def __init__(self, record: DecisionRecord, base: Node, form: Mapping[str, str]) -> None:
        self.base, self._form = base, form
        self._command, _, self.target = form.get("edit", "").partition(":")
        self._fields = {voted.path: voted for voted in record.decision.fields}
        self.problems: list[str] = []
        self.has_grown = "edit" in form
        """The reviewer has changed the form's layout, and must see it before anything is saved."""
        others = [json.loads(response.answer) for response in voters(record.decision.responses)]
        example = _example([base.value, base.given, *others])
        self.root = self._part(_Place("f", (), (), base, shape_of(record), others, example))
        shown = list(self.root.shown())
        inputs = [part for part in shown if part.kind == "input"]
        self.first = next((part for part in inputs if part.doubtful), next(iter(inputs), None))
        changed = (inner for part in shown if part.id == self.target for inner in part.shown())
        self.focus = next((part for part in changed if part.kind == "input"), None)

    def _part(self, place: _Place) -> Part:
        types = likely_types(place.shape, [place.base.value, *place.others, place.example])
        if types[0] == "object":
            return self._object(place)
        return self._list(place) if types[0] == "array" else self._input(place, types)

    def _input(self, place: _Place, types: list[str]) -> Part:
        base, name = place.base, path_name(place.path)
        text = self._form.get(place.id, text_of(base.value)).replace("\r\n", "\n")
        part = Part("input", place.id, name, base, text=text)
        if text != text_of(base.value):
            try:
                part.node = replace(base, plain=value_of(text, place.shape, types), fields=None, rows=None)
            except ValueError as wanted:
                self.problems.append(f"{name} must be {wanted}, not {text[:60]!r}.")
        if choices := choices_of(place.shape, types):
            part.choices = list(dict.fromkeys(["", *map(text_of, choices), text]))
        if place.in_answer is not None:
            self._add_evidence(part, place)
        return part

    def _add_evidence(self, part: Part, place: _Place) -> None:
        base = place.base
        if base.checked:
            was = text_of(base.given) or "nothing"
            part.feedback = f"Corrected. The pool said {was}" if base.is_corrected else "Checked"
            return
        theirs = {spelling(other): other for other in place.others}
        theirs.pop(spelling(base.value), None)
        part.rivals = list(map(text_of, theirs.values()))
        part.doubtful = bool(part.rivals)
        if voted := self._fields.get(place.in_answer or ()):
            part.probability = voted.probability
            part.doubtful = voted.doubtful or voted.probability < (SURE_ENOUGH if part.rivals else 0.5)

    def _object(self, place: _Place) -> Part:
        base, shape, name = place.base, place.shape, path_name(place.path)
        others = [other for other in place.others if isinstance(other, dict)]
        is_opened = f"{place.id}-state" in self._form or (self._command, self.target) == ("open", place.id)
        # A schema can refer to itself, so an empty object is not unfolded unless something asks for it.
        if base.fields is None and not (place.is_row or is_opened or isinstance(place.example, dict)):
            return Part("closed", place.id, name, base)
        added = self._added_keys(place)
        usual = place.example if isinstance(place.example, dict) and place.in_answer is None else {}
        keys = [*shape.declared, *(base.fields or usual), *(key for other in others for key in other), *added]
        parts = {}
        for key in dict.fromkeys(keys):
            inner = _Place(
                _id(place.id, key),
                (*place.path, key),
                None if place.in_answer is None else (*place.in_answer, key),
                (base.fields or {}).get(key, Node()),
                shape.field(key),
                [other.get(key) for other in others],
                place.example.get(key) if isinstance(place.example, dict) else None,
            )
            parts[key] = self._part(inner)
        fields = {key: part.node for key, part in parts.items()}
        if not all(is_hollow(node.value) for node in fields.values()):
            for key in shape.required & {key for key, node in fields.items() if node.value is MISSING}:
                fields[key] = Node(plain=blank(shape.field(key)))
        takes_keys = shape.is_data("") or not (shape.declared or (place.is_row and parts))
        node = replace(base, fields=fields)
        return Part(
            "object", place.id, name, node, [*parts.values()], json.dumps(added), takes_keys=takes_keys
        )

    def _added_keys(self, place: _Place) -> list[str]:
        keys = self._state(place, list[str]) or []
        if key := self._form.get(f"{place.id}-key", "").strip():
            self.has_grown, self.target = True, _id(place.id, key)
            keys.append(key)
        return keys

    def _list(self, place: _Place) -> Part:
        """Rows go by numbers: first those of `base`, then those on offer, and then blank ones."""
        base, shape = place.base, place.shape
        rows = base.rows or []
        theirs, offered = _aligned([row.value for row in rows], place.others)
        starts = [*rows, *(told(Node(), item, whole=True) for item in offered)]
        order = self._order(place, len(starts))
        example = place.example[0] if isinstance(place.example, list) else None
        parts = []
        for position, (number, is_removed) in enumerate(order.items()):
            start = starts[number] if number < len(starts) else Node()
            is_pools = place.in_answer is not None and start.place is not None
            inner = _Place(
                _id(place.id, number),
                (*place.path, position),
                (*(place.in_answer or ()), start.place or 0) if is_pools else None,
                start,
                shape.item(position),
                theirs.get(number, []),
                example,
                is_row=True,
            )
            known = len(self.problems)
            parts.append(part := self._part(inner))
            part.node = replace(part.node, removed=is_removed, source=number if number < len(rows) else None)
            if is_removed:
                del self.problems[known:]
        nodes = [part.node for part in parts]
        nodes = [
            node for node in nodes if node.source is not None or not (node.removed or is_hollow(node.value))
        ]
        plain = [] if base.rows is not None else base.plain
        node = replace(base, plain=plain, fields=None, rows=nodes, is_tuple=shape.is_tuple)
        offers = {
            _id(place.id, number): text_of(item)
            for number, item in enumerate(offered, len(rows))
            if number not in order
        }
        return Part("list", place.id, path_name(place.path), node, parts, json.dumps(order), offered=offers)

    def _order(self, place: _Place, known: int) -> dict[int, bool]:
        """Apply the reviewer's command. Give the rows' numbers in order, and whether each is removed."""
        order = {number: row.removed for number, row in enumerate(place.base.rows or ())}
        sent = self._state(place, dict[NonNegativeInt, bool]) or {}
        order = sent | {number: is_removed for number, is_removed in order.items() if number not in sent}
        if (self._command, self.target) == ("add", place.id):
            self.target = _id(place.id, number := max(known, max(order, default=-1) + 1))
            return order | {number: False}
        numbers = {_id(place.id, number): number for number in {*range(known), *order}}
        if (number := numbers.get(self.target, -1)) < 0:
            return order
        if self._command in ("add", "remove"):
            return order | {number: self._command == "remove"}
        moved = list(order)
        if self._command == "up" and number in moved[1:]:
            moved.insert(moved.index(number) - 1, moved.pop(moved.index(number)))
        return {number: order[number] for number in moved}

    def _state(self, place: _Place, kind: Any) -> Any:
        """Give `None` if the form has no state for this kind of part. A new vote can change the kind."""
        try:
            return _adapter(kind).validate_json(self._form.get(f"{place.id}-state", ""))
        except ValidationError:
            return None


def _id(outer: str, step: str | int) -> str:
    """A key may hold anything, and a browser would respell some of it in an input's name."""
    return "f" + hashlib.sha256(json.dumps([outer, step]).encode()).hexdigest()[:12]


def _aligned(rows: list[Any], others: list[Any]) -> tuple[dict[int, list[Any]], list[Any]]:
    """Give the other lists' items by the row that each matches, and then those that match no row."""
    theirs: dict[int, list[Any]] = {}
    offered: list[Any] = []
    for items in (other for other in others if isinstance(other, list)):
        pairs = paired(rows, items)
        for number, item in enumerate(items):
            if number in pairs:
                theirs.setdefault(pairs[number], []).append(item)
            elif not any(same(item, known) for known in offered):
                offered.append(item)
    return theirs, offered


def _example(values: list[Any]) -> Any:
    """Give the first value that isn't null, with the keys of all objects, and one item for all lists."""
    first = next((value for value in values if value is not None and value is not MISSING), None)
    if isinstance(first, list):
        return [_example([item for value in values if isinstance(value, list) for item in value])]
    if not isinstance(first, dict):
        return first
    by_key: dict[str, list[Any]] = {}
    for value in values:
        for key, inner in value.items() if isinstance(value, dict) else ():
            by_key.setdefault(key, []).append(inner)
    return {key: _example(inners) for key, inners in by_key.items()}
