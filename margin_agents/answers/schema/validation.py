"""A caller's JSON Schema or pydantic class: checking values, filling defaults, nesting it in another."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from margin_agents.answers.comparison.fields.values import Path
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.answers.schema.classes import SET, TYPE, WithTypes, plainest, written
from margin_agents.answers.schema.patterns import matcher, with_safe_patterns
from margin_agents.answers.schema.references import check_references, errors_in, remembering
from margin_agents.answers.schema.shape import Shape
from margin_agents.errors import InputError
from margin_agents.records import explain, with_whole_characters

if TYPE_CHECKING:
    from jsonschema import ValidationError as Breach

_TOO_DEEP = "schema= is nested too deeply. Move parts of it to $defs."
_DATA = ("const", "enum", "default", "examples")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_OF_THE_WHOLE = ("type", "enum", "const", "anyOf", "oneOf")
_ANNOTATIONS = {"$schema", "$id", "$comment", "$defs", "title", "description", "default", "examples"}


class Schema:
    def __init__(self, source: object) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        self._targets: dict[str, Any] = {}
        self.model = source if isinstance(source, type) else None
        try:
            self._adapter: TypeAdapter[Any] | None = TypeAdapter(self.model) if self.model else None
            plain = self._adapter.json_schema(schema_generator=WithTypes) if self._adapter else source
            self.plain: dict[str, Any] = with_whole_characters(json.loads(json.dumps(plain, allow_nan=False)))
        except (TypeError, ValueError, PydanticUserError):
            plain = None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        if not isinstance(plain, dict):
            raise InputError("schema= takes a JSON Schema as a dict of plain data, or a pydantic class.")
        if not isinstance(plain.get("$schema", ""), str):
            raise InputError("schema= is no JSON Schema. Mend $schema, which must be a URL, or leave it out.")
        checker = validators.validator_for(plain, default=Draft202012Validator)
        try:
            # Checking formats would hold patterns to Python's syntax.
            checker.check_schema(self.plain, format_checker=None)  # type: ignore[call-arg]
            check_references(self.plain, self._target)
        except SchemaError as error:
            raise InputError(
                f"schema= is no JSON Schema. Mend {error.json_path}: {error.message[:300]}"
            ) from None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        if self.plain.keys() - _ANNOTATIONS and not self.plain.keys() & checker.VALIDATORS.keys():
            raise InputError(
                "schema= constrains nothing, so it may be an example and no JSON Schema. "
                'Write it like {"type": "object", "properties": {"total": {"type": "number"}}}.'
            )
        self._moved(self.plain, "#")  # Visits every $ref, so that a bad one is refused now.
        # An empty registry fetches nothing.
        checker = remembering(with_safe_patterns(checker))
        self._validator = checker(_for_checking(self.plain), registry=Registry())

    @cached_property
    def for_providers(self) -> dict[str, Any]:
        """Some refuse keywords that they don't know."""
        return self._adapter.json_schema() if self._adapter else self.plain

    @cached_property
    def has_spellings(self) -> bool:
        """Values that are written differently can be equal."""
        return bool(self.model) or TYPE in json.dumps(self.plain)

    @property
    def fields(self) -> dict[str, Any]:
        """These are the declared top-level properties."""
        return dict(self._resolved(self.plain).get("properties", {}))

    @cached_property
    def shape(self) -> Shape:
        return Shape([self.plain], self._resolved)

    def fault(self, value: Any) -> str | None:
        """Say why the value doesn't fit, or return `None`. A class sees it first, and may mend it."""
        breach = self.breach(value)
        if self._adapter:
            try:
                instance = self._adapter.validate_json(json.dumps(value))
            except ValidationError as invalid:
                return breach or explain(invalid)
            except Exception:  # A validator need not expect what the schema rules out.
                if breach:
                    return breach
                raise
            with suppress(ValueError):
                if breach and not self.breach(written(instance, defaults=False)):
                    breach = None
        if not breach and self.shape.is_foreign(value) and not self._finds_fields_in(value):
            return _without_fields("$", self.shape)
        if not breach and self._adapter:
            return next(_emptied(value, self.validated(value, defaults=False), self.shape, "$"), None)
        return breach

    def breach(self, value: Any) -> str | None:
        """Say why the value doesn't fit the JSON Schema, whatever a class would make of it."""
        errors = errors_in(self._validator, value)
        return _described(errors[0]) if errors else None

    def _finds_fields_in(self, value: Any) -> bool:
        """A class may know its fields by other names, or take them out of a wrapper."""
        found, empty = self.validated(value), self.validated({})
        if found is value or not isinstance(found, dict):
            return False
        return any(found.get(key) != empty.get(key) for key in self.shape.declared if key not in value)

    def invalid_fields(self, value: Any) -> set[Path]:
        """Find the fields that have a fault of their own. One between fields, as in a sum, is nobody's."""
        breaches = _breaches(errors_in(self._validator, value))
        paths = {path for breach in breaches for path in self._blamed(breach)}
        try:
            if self._adapter:
                self._adapter.validate_json(json.dumps(value))
        except ValidationError as invalid:
            refused = {error["loc"][:1] for error in invalid.errors()}
            paths = {path for path in paths if not path or path[:1] in refused or () in refused}
            # Under a union, each branch complains, and the schema has told them apart already.
            own = (error for error in invalid.errors() if not isinstance(error["input"], dict | list))
            paths.update(error["loc"] for error in own)
        except Exception:
            if not paths:
                raise
        return paths

    def fault_in_part(self, value: Any) -> str | None:
        """Check a truth, which may leave fields out, give them as empty, and name items by index."""
        for breach in _breaches(errors_in(self._validator, value)):
            by_index = isinstance(breach.instance, dict) and all(map(str.isdecimal, breach.instance))
            if breach.validator != "required" and breach.instance not in (None, "") and not by_index:
                return _described(breach)
        return None

    def _blamed(self, breach: "Breach") -> list[Path]:
        path, value = tuple(breach.absolute_path), breach.instance
        if not isinstance(value, dict | list) or breach.validator in _OF_THE_WHOLE:
            return [path]
        if breach.validator == "required" and isinstance(keys := breach.validator_value, list):
            return [(*path, key) for key in keys if key not in value]
        if breach.validator == "additionalProperties":
            shape = Shape([breach.schema], self._resolved)
            return [(*path, key) for key in value if isinstance(key, str) and not shape.field(key)]
        return []

    def validated(self, value: Any, *, defaults: bool = True) -> Any:
        """Return what the class makes of a value. Without a class, or if it refuses, that is the value."""
        with suppress(Exception):  # `fault` reports what goes wrong in a validator.
            if self._adapter:
                return written(self._adapter.validate_json(json.dumps(value)), defaults=defaults)
        return value

    def normal(self, value: Any, *, defaults: bool = True) -> Any:
        """Return a value that fits, as a class's validators leave it and with its defaults."""
        filled = self.with_defaults(value) if defaults else value
        if not self._adapter:
            return filled
        meant = self.validated(value)
        # The caller must get the same object from it, which a validator that scales would spoil.
        for form in [meant, self.validated(value, defaults=False), filled][0 if defaults else 1 :]:
            with suppress(Exception):
                if form == value or (self.validated(form) == meant and not self.fault(form)):
                    return form
        return value

    def comparable(self, validated: Any) -> Any:
        """Write a validated value so that those which are equal under their types are the same."""
        return _plainest(self.with_defaults(validated), self.shape) if self.has_spellings else validated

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
        """Return the schema of {"answer": ..., "confidence": ...}."""
        answer = self._moved(self.for_providers, "#/properties/answer")
        hoisted = {key: answer.pop(key) for key in ("$schema", "$defs", "definitions") if key in answer}
        return {
            "type": "object",
            "properties": {"answer": answer, "confidence": {"type": "number"}},
            "required": ["answer", "confidence"],
            "additionalProperties": False,
            **hoisted,
        }

    def _moved(self, node: Any, root: str) -> Any:
        """Copy it so that its references hold once it lies at `root`, with its definitions at the top."""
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
        seen = set()
        while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
            if (node := None if reference in seen else self._target(reference)) is None:
                raise InputError(
                    f"schema= refers to {reference!r}, which it doesn't define. Put it in $defs."
                )
            seen.add(reference)
        return node if isinstance(node, dict) else {}

    def _target(self, reference: str) -> Any:
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        if reference not in self._targets:
            resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.plain))
            with suppress(Unresolvable, ValueError, TypeError, LookupError):
                self._targets[reference] = resolver.lookup(reference).contents
        return target if isinstance(target := self._targets.get(reference), dict | bool) else None


def _described(breach: "Breach") -> str:
    return f"{breach.json_path}: {breach.message[:200]}"


def _without_fields(path: str, shape: Shape) -> str:
    return f"{path}: it has none of the fields {', '.join(shape.declared)[:200]}"


def _emptied(value: Any, validated: Any, shape: Shape, path: str) -> Iterator[str]:
    """Find the inner objects of which a class has dropped every key."""
    if validated == {} and shape.is_foreign(value):
        yield _without_fields(path, shape)
    elif isinstance(value, dict) and isinstance(validated, dict):
        for key in filter(validated.__contains__, value):
            yield from _emptied(value[key], validated[key], shape.field(key), f"{path}.{key}")
    elif isinstance(value, list) and isinstance(validated, list):
        for place, (item, own) in enumerate(zip(value, validated, strict=False)):
            yield from _emptied(item, own, shape.item(place), f"{path}[{place}]")


def _plainest(value: Any, shape: Shape) -> Any:
    if isinstance(value, dict):
        return {key: _plainest(inner, shape.field(key)) for key, inner in value.items()}
    if not isinstance(value, list):
        return plainest(value, shape.type_name)
    items = [_plainest(item, shape.item(place)) for place, item in enumerate(value)]
    return list(map(json.loads, sorted(set(map(canonical, items))))) if shape.type_name == SET else items


def _for_checking(node: Any, *, is_schema: bool = True) -> Any:
    """Copy it without `$schema`, at which jsonschema would drop our class, and check its patterns."""
    if isinstance(node, list):
        return list(map(_for_checking, node))
    if not isinstance(node, dict):
        return node
    if not is_schema:
        return {name: _for_checking(inner) for name, inner in node.items()}
    for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
        matcher(str(pattern))
    return {
        key: inner if key in _DATA else _for_checking(inner, is_schema=key not in _BY_NAME)
        for key, inner in node.items()
        if key != "$schema"
    }


def _breaches(errors: Iterable["Breach"]) -> Iterator["Breach"]:
    """Replace a union's complaint by those of the branch that an object or a list comes closest to."""
    for error in errors:
        branches: dict[object, list[Breach]] = {}
        for inner in error.context if isinstance(error.instance, dict | list) else ():
            inner.parent = error  # This may be a copy of the error that it was found under.
            branches.setdefault(next(iter(inner.relative_schema_path), None), []).append(inner)
        close = [
            own for own in branches.values() if all(part.path or part.validator != "type" for part in own)
        ]
        closest = min(close, key=len, default=None)
        yield from _breaches(closest) if closest else [error]
