"""The kind `json`: a value, checked against a schema and compared field by field."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from margin_agents.answers.confidence import read_confidence, split_prose
from margin_agents.answers.jsontext import canonical, json_values
from margin_agents.answers.kind import Kind
from margin_agents.answers.schema import Schema
from margin_agents.errors import InputError


class Json(Kind):
    name = "json"

    def __init__(self, schema: object = None, compare: Sequence[str] | None = None) -> None:
        self._schema = None if schema is None else Schema(schema)
        self._fields = self._schema.fields if self._schema else {}
        if compare is not None and not (
            isinstance(compare, list | tuple) and compare and all(isinstance(path, str) for path in compare)
        ):
            raise InputError('compare= takes a list of field names, such as ["total", "customer.name"].')
        self._compare = list(compare or ())
        for path in self._compare:
            if self._fields and not {path, path.partition(".")[0]} & self._fields.keys():
                raise InputError(f"compare= names {path!r}, but the schema has: {', '.join(self._fields)}.")

    def prompt_names(self) -> tuple[str, str]:
        return "schema" if self._schema else "json", "confidence_json"

    def options(self) -> dict[str, Any]:
        options = {"schema": self._schema.plain if self._schema else None, "compare": self._compare or None}
        return {option: value for option, value in options.items() if value is not None}

    def response_format(self, *, verbalized: bool) -> dict[str, Any] | None:
        if self._schema is None:
            return None
        schema = self._schema.with_confidence() if verbalized else self._schema.plain
        if schema.get("type") != "object":  # Providers take no other root.
            return None
        return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}

    def split(self, reply: str) -> tuple[str, float | None]:
        """The text is the JSON alone, so that a caller who asked for JSON can parse it."""
        text, on_own_line = split_prose(reply)
        for found in json_values(text):
            value, confidence = self._unwrapped(found, stated=on_own_line is not None)
            if self._accepted(value) is not None:
                written = json.dumps(value, ensure_ascii=False)
                return written, on_own_line if confidence is None else confidence
            if isinstance(found, dict):  # An earlier object is a draft or an example, not the answer.
                return "" if value is not found else text, None
        return text, on_own_line

    def read(self, text: str) -> str | None:
        return next(map(self._accepted, json_values(text)), None)

    def clean(self, answer: object) -> str:
        try:
            value = (
                json.loads(answer) if isinstance(answer, str) else to_jsonable_python(answer, by_alias=True)
            )
            written = canonical(self._schema.with_defaults(value) if self._schema else value)
        except (ValueError, RecursionError, PydanticSerializationError) as error:
            raise InputError(
                f"The answer is not JSON ({error}). Give a dict, a model or JSON text."
            ) from None
        fault = self._schema.fault(value) if self._schema else None
        # A truth needs no more than the fields that are compared.
        if fault and not (self._compare and all(_at(value, path) for path in self._compare)):
            raise InputError(f"The answer doesn't fit the schema. Mend {fault}")
        return self._accepted(value) or written

    def same(self, first: str, second: str) -> bool:
        if first == second or not self._compare:
            return first == second
        try:
            one, other = ([_at(json.loads(text), path) for path in self._compare] for text in (first, second))
        except ValueError:
            return False
        return any(one) and canonical(one) == canonical(other)

    def _accepted(self, value: Any) -> str | None:
        try:
            written = canonical(value)
        except ValueError:
            return None
        if self._schema is None:
            return None if self._compare and not isinstance(value, dict) else written
        return None if self._schema.fault(value) else canonical(self._schema.normal(value))

    def _unwrapped(self, value: Any, *, stated: bool) -> tuple[Any, float | None]:
        """Part our fields from the caller's, who may have an "answer" or a "confidence" of their own."""
        if not isinstance(value, dict):
            return value, None
        names = {name.lower(): name for name in value}
        confidence = read_confidence(value[names["confidence"]]) if "confidence" in names else None
        if "answer" in names and names.keys() <= {"answer", "confidence", "reasoning"}:
            inner = value[names["answer"]]
            if names["answer"] in self._fields:
                ours = self._accepted(inner) is not None
            else:
                ours = self._schema is not None or ("confidence" in names and not stated)
            if ours:
                return inner, confidence
        if self._fields and "confidence" in names and names["confidence"] not in self._fields:
            return {name: item for name, item in value.items() if name != names["confidence"]}, confidence
        return value, None


def _at(value: Any, path: str) -> list[Any]:
    """The value at a dotted path, in a list that is empty if there is none."""
    if not isinstance(value, dict):
        return []
    if path in value:
        return [value[path]]
    head, _, rest = path.partition(".")
    return _at(value.get(head), rest) if rest else []
