"""A caller's JSON Schema or pydantic class: checking values, filling defaults, nesting it in another."""

import json
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from margin_agents.errors import InputError
from margin_agents.records import explain

_ANNOTATIONS = {"$schema", "$id", "$comment", "$defs", "title", "description", "default", "examples"}


class Schema:
    def __init__(self, source: object) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        self._model = source if isinstance(source, type) and issubclass(source, BaseModel) else None
        try:
            plain = TypeAdapter(source).json_schema() if isinstance(source, type) else source
            self.plain: dict[str, Any] = json.loads(json.dumps(plain, allow_nan=False))
        except (TypeError, ValueError, PydanticUserError):
            plain = None
        if not isinstance(plain, dict):
            raise InputError("schema= takes a JSON Schema as a dict of plain data, or a pydantic class.")
        checker = validators.validator_for(plain, default=Draft202012Validator)
        try:
            checker.check_schema(self.plain)
        except SchemaError as error:
            raise InputError(f"schema= is no JSON Schema. Mend {error.json_path}: {error.message}") from None
        if self.plain.keys() - _ANNOTATIONS and not self.plain.keys() & checker.VALIDATORS.keys():
            raise InputError(
                "schema= constrains nothing, so it may be an example and no JSON Schema. "
                'Write it like {"type": "object", "properties": {"total": {"type": "number"}}}.'
            )
        self._moved(self.plain, "#")  # Visits every $ref, so that a bad one is refused now.
        self._validator = checker(self.plain, registry=Registry())  # An empty registry fetches nothing.

    @property
    def fields(self) -> dict[str, Any]:
        """The declared top-level properties."""
        return dict(self._resolved(self.plain).get("properties", {}))

    def fault(self, value: Any) -> str | None:
        """Why the value doesn't fit, or `None` if it does."""
        if error := next(self._validator.iter_errors(value), None):
            return f"{error.json_path}: {error.message[:200]}"
        if self._model:
            try:
                self._model.model_validate_json(json.dumps(value))
            except ValidationError as invalid:
                return explain(invalid)
        return None

    def normal(self, value: Any) -> Any:
        """A value that fits, as a pydantic class's validators leave it and with its defaults."""
        if self._model:
            made = self._model.model_validate_json(json.dumps(value))
            dumped = made.model_dump(mode="json", by_alias=True, exclude_unset=True)
            # Only if the caller gets the same object back from it, which a validator that scales would spoil.
            if not self.fault(dumped) and self._model.model_validate_json(json.dumps(dumped)) == made:
                value = dumped
        return self.with_defaults(value)

    def with_defaults(self, value: Any, node: Any = None) -> Any:
        """A field left out and a field at its default are the same answer."""
        node = self._resolved(self.plain if node is None else node)
        options = [self._resolved(option) for option in node.get("anyOf", ())]
        if len(real := [option for option in options if option.get("type") != "null"]) == 1:
            node = real[0]
        if isinstance(value, list):
            return [self.with_defaults(item, node.get("items", {})) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {
            name: field for name, field in node.get("properties", {}).items() if isinstance(field, dict)
        }
        defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
        return defaults | {
            name: self.with_defaults(item, fields.get(name, {})) for name, item in value.items()
        }

    def with_confidence(self) -> dict[str, Any]:
        """The schema of {"answer": ..., "confidence": ...}."""
        answer = self._moved(self.plain, "#/properties/answer")
        hoisted = {key: answer.pop(key) for key in ("$schema", "$defs", "definitions") if key in answer}
        return {
            "type": "object",
            "properties": {"answer": answer, "confidence": {"type": "number"}},
            "required": ["answer", "confidence"],
            "additionalProperties": False,
            **hoisted,
        }

    def _moved(self, node: Any, root: str) -> Any:
        """A copy whose references still hold once it lies at `root`, with its definitions at the top."""
        if isinstance(node, list):
            return [self._moved(item, root) for item in node]
        if not isinstance(node, dict):
            return node
        moved = {key: self._moved(item, root) for key, item in node.items()}
        if isinstance(reference := node.get("$ref"), str):
            self._resolved(node)
            if not reference.startswith(("#/$defs/", "#/definitions/")):
                moved["$ref"] = root + reference[1:]
        return moved

    def _resolved(self, node: Any) -> dict[str, Any]:
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        seen = set()
        while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
            resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.plain))
            try:
                node = None if reference in seen else resolver.lookup(reference).contents
            except Unresolvable:
                node = None
            if node is None:
                raise InputError(
                    f"schema= refers to {reference!r}, which it doesn't define. Put it in $defs."
                )
            seen.add(reference)
        return node if isinstance(node, dict) else {}
