"""What a JSON Schema allows at one place in a value, and so which paths lead somewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from margin_agents.answers.schema.classes import TYPE
from margin_agents.answers.schema.patterns import matcher

Node = dict[str, Any]


class Shape:
    """A shape is what a schema allows at one place. Without arguments, it allows anything."""

    def __init__(self, nodes: Iterable[Any] = ({},), resolved: Callable[[Any], Node] = dict) -> None:
        self._resolved = resolved
        seen: dict[int, Node] = {}
        self.branches = [branch for node in nodes for branch in self._unfolded(node, seen)]
        self._fields: dict[str, Shape] = {}
        self._places: dict[int, Shape] = {}

    @cached_property
    def declared(self) -> list[str]:
        return list(dict.fromkeys(key for node in self.branches for key in node.get("properties", ())))

    @cached_property
    def required(self) -> set[str]:
        """Every branch that is an object requires these fields."""
        wanted = [set(node.get("required") or ()) for node in self._of_type("object")]
        return set.intersection(*wanted) if wanted else set()

    @cached_property
    def is_tuple(self) -> bool:
        return any("prefixItems" in node or isinstance(node.get("items"), list) for node in self.branches)

    @cached_property
    def is_constrained(self) -> bool:
        """A string here must be one of a list, or have a certain form."""
        return any(node.keys() & {"enum", "const", "format", "pattern"} for node in self.branches)

    @cached_property
    def type_name(self) -> str | None:
        """Name the class's own type here, if it has just one and that has several spellings."""
        names = {node.get(TYPE) for node in self.branches if node.get("type") != "null"}
        return names.pop() if len(names) == 1 else None

    @cached_property
    def items(self) -> Shape:
        nodes: list[Any] = [{} if self.is_tuple else node.get("items", {}) for node in self._of_type("array")]
        return Shape(nodes, self._resolved)

    def item(self, place: int) -> Shape:
        """In a tuple, each place has a schema of its own."""
        for branch in self.branches if self.is_tuple else ():
            places = branch.get("prefixItems", branch.get("items"))
            if isinstance(places, list) and place < len(places):
                return self._places.setdefault(place, Shape([places[place]], self._resolved))
        return self.items

    def field(self, key: str) -> Shape:
        if key not in self._fields:
            nodes = [inner for node in self._of_type("object") for inner in _nodes_for(key, node)]
            self._fields[key] = Shape(nodes, self._resolved)
        return self._fields[key]

    def is_data(self, key: str) -> bool:
        """Say whether the key is a piece of the value, as in a table of prices by product, and no name."""
        return key not in self.declared and any(
            node.get("additionalProperties") or "patternProperties" in node for node in self.branches
        )

    def is_foreign(self, value: Any) -> bool:
        """Say whether it is an object that has keys, of which the schema names none."""
        objects = self._of_type("object")
        if not (value and isinstance(value, dict) and self.declared):
            return False
        undeclared = value.keys() - self.declared
        if len(value) == 2 and "name" in value and undeclared in ({"arguments"}, {"parameters"}):
            return True  # It is written as a tool call, whose "name" is no field.
        takes_any = any(
            "properties" not in node or isinstance(node.get("additionalProperties"), dict) for node in objects
        )
        patterns = [matcher(pattern) for node in objects for pattern in node.get("patternProperties", ())]
        return not takes_any and not any(
            key in self.declared or any(matches(key) for matches in patterns) for key in value
        )

    def dead_end(self, path: str) -> str | None:
        """Say why a dotted path leads nowhere, or return `None`. It passes through lists."""
        head, _, rest = path.partition(".")
        if self.field(path):
            return None
        if self.field(head):
            return self.field(head).dead_end(rest)
        if self.items and head.isdecimal():
            return self.items.dead_end(rest) if rest else None
        if self.items and self.items.branches != self.branches:
            return self.items.dead_end(path)
        there = f"has: {', '.join(self.declared)}" if self.declared else "has no fields"
        return f"where {head!r} should be, the schema {there}"

    def __bool__(self) -> bool:
        return bool(self.branches)

    def _of_type(self, name: str) -> list[Node]:
        return [node for node in self.branches if name in _types_of(node)]

    def _unfolded(self, node: Any, seen: dict[int, Node]) -> Iterator[Node]:
        if node is False or id(node := self._resolved({} if node is True else node)) in seen:
            return
        seen[id(node)] = node
        parts = [part for word in ("anyOf", "oneOf", "allOf") for part in node.get(word, ())]
        if not parts or node.keys() & {"properties", "items"}:
            yield node
        for part in parts:
            yield from self._unfolded(part, seen)


def _types_of(node: Node) -> list[str]:
    if "type" in node:
        return [node["type"]] if isinstance(node["type"], str) else list(node["type"])
    if "properties" in node:
        return ["object"]
    return [] if node.keys() & {"enum", "const"} else ["object", "array"]


def _nodes_for(key: str, node: Node) -> list[Any]:
    """A schema that lists its fields and is silent on others is taken to mean those alone."""
    if key in node.get("properties", ()):
        return [node["properties"][key]]
    patterns = node.get("patternProperties", {})
    matching = [inner for pattern, inner in patterns.items() if matcher(pattern)(key)]
    return matching or [node.get("additionalProperties", not (node.get("properties") or patterns))]
