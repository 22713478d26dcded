"""The schema of an answer, in the forms in which a provider may take it."""

from collections.abc import Mapping
from typing import Any

_STRICT_KEYWORDS = """type properties required additionalProperties items anyOf enum const $ref $defs title
description pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems
minLength maxLength"""
_MOST_INLINED = 20_000


def forms_of(wished: dict[str, Any], *, follows_references: bool) -> list[dict[str, Any]]:
    """List the values of `response_format` that are worth trying, the most binding first."""
    described = wished.get("json_schema")
    if not described:
        return [wished]
    schema = described["schema"] if follows_references else inlined(described["schema"])
    if schema is None:
        return []
    forms = [{"strict": True}, {}] if can_be_strict(schema) else [{}]
    return [wished | {"json_schema": described | {"schema": schema} | form} for form in forms]


def ollama_format(wished: Mapping[str, Any]) -> Any:
    """Turn a `response_format` into Ollama's `format`."""
    return "json" if wished.get("type") == "json_object" else wished.get("json_schema", {}).get("schema")


def can_be_strict(schema: Any) -> bool:
    """OpenAI holds a model to a schema only if each object requires all its fields and allows no others."""
    if not isinstance(schema, Mapping) or schema.keys() - _STRICT_KEYWORDS.split():
        return False
    if "$ref" in schema:
        return len(schema) == 1
    types = schema.get("type") or ()
    types = [types] if isinstance(types, str) else types
    fields = schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(fields)
    if not (types or "anyOf" in schema) or ("object" in types and not is_closed):
        return False
    parts = [*fields.values(), *schema.get("anyOf", ()), *schema.get("$defs", {}).values()]
    if "array" in types:
        parts.append(schema.get("items"))
    return all(map(can_be_strict, parts))


def inlined(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Put each definition in the place of its references. Give `None` if that has no end."""
    nodes = 0

    def expanded(node: Any) -> Any:
        nonlocal nodes
        if (nodes := nodes + 1) > _MOST_INLINED:
            raise RecursionError
        if isinstance(node, list):
            return [expanded(item) for item in node]
        if not isinstance(node, dict):
            return node
        if not isinstance(reference := node.get("$ref"), str):
            return {key: expanded(item) for key, item in node.items()}
        target = schema
        for key in reference.split("/")[1:]:
            target = target[key.replace("~1", "/").replace("~0", "~")]
        return expanded(target | {key: item for key, item in node.items() if key != "$ref"})

    try:
        return dict(
            expanded({key: item for key, item in schema.items() if key not in ("$defs", "definitions")})
        )
    except (RecursionError, LookupError, TypeError):
        return None
