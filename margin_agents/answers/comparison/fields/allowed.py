"""What a schema lets a person enter at one place in a record."""

from typing import Any

from margin_agents.answers.schema.shape import Shape


def type_of(value: Any) -> str | None:
    """Name the JSON type, with one for all numbers and none for null."""
    names = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}
    return names.get(type(value))


def types_in(shape: Shape) -> list[str]:
    """List the JSON types that the schema names, also "null". There are none where it takes anything."""
    found: list[str] = []
    for branch in shape.branches:
        if (listed := _listed(branch)) is not None:
            found += [type_of(value) or "null" for value in listed]
        elif named := branch.get("type"):
            found += [named] if isinstance(named, str) else named
        elif branch.keys() & {"properties", "items", "prefixItems"}:
            found.append("object" if "properties" in branch else "array")
    return list(dict.fromkeys("number" if name == "integer" else name for name in found))


def choices_in(shape: Shape) -> list[Any]:
    """Return the only values besides null that the schema takes, if it lists them."""
    choices: list[Any] = []
    for branch in shape.branches:
        if (listed := _listed(branch)) is None and branch.get("type") != "null":
            return []
        choices += [value for value in listed or () if value is not None]
    return choices


def takes_null(shape: Shape) -> bool:
    types = types_in(shape)
    return not types or "null" in types


def without_stray_nulls(value: Any, shape: Shape) -> Any:
    """A truth empties a field with null, where the schema may want it left out."""
    if isinstance(value, list):
        return [without_stray_nulls(item, shape.item(place)) for place, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: without_stray_nulls(inner, shape.field(key))
        for key, inner in value.items()
        if inner is not None or key in shape.required or takes_null(shape.field(key))
    }


def _listed(branch: dict[str, Any]) -> list[Any] | None:
    return [branch["const"]] if "const" in branch else branch.get("enum")
