"""The kind `json`: a value, checked against a schema. `fields/` votes on it field by field."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_jsonable_python

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.fields.comparison import ByFields
from margin_agents.answers.comparison.fields.records import partial_truth
from margin_agents.answers.comparison.fields.values import leaves
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.parsing.confidence import read_confidence, split_prose
from margin_agents.answers.parsing.jsontext import canonical, json_values
from margin_agents.answers.schema.validation import Schema
from margin_agents.errors import InputError

MOST_FIELDS = 20_000
"""In one record that is voted on field by field."""
_WRAPPER = re.compile(r'\A\s*\{\s*"answer"\s*:\s*|,\s*"confidence"?\s*:?[ \d.]*\Z')


class Json(Kind):
    name = "json"
    structured = True

    def __init__(
        self, schema: object = None, compare: Sequence[str] | None = None, per_field: bool = False
    ) -> None:
        self.schema = None if schema is None else Schema(schema)
        self._fields = self.schema.fields if self.schema else {}
        self.parse_value = partial(_instance_of, schema) if isinstance(schema, type) else json.loads
        if compare is not None and not (
            isinstance(compare, list | tuple) and compare and all(isinstance(path, str) for path in compare)
        ):
            raise InputError('compare= takes a list of field names, such as ["total", "customer.name"].')
        if not isinstance(per_field, bool):
            raise InputError(f"per_field must be True or False, not {per_field!r}.")
        self.compare, self.per_field, self.slow = list(compare or ()), per_field, per_field
        for path in self.compare:
            if self.schema and (why := self.schema.shape.dead_end(path)):
                raise InputError(f"compare= names {path!r}, but {why}.")
            if per_field and any(step.isdecimal() and step not in self._fields for step in path.split(".")):
                raise InputError(f"Under per_field, items have no fixed place. Drop the index from {path!r}.")

    def prompt_names(self) -> tuple[str, str]:
        return "schema" if self.schema else "json", "confidence_json"

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "schema": self.schema.plain if self.schema else None,
            "compare": self.compare or None,
        }
        options["per_field"] = self.per_field or None
        return {option: value for option, value in options.items() if value is not None}

    def response_format(self, *, verbalized: bool) -> dict[str, Any] | None:
        if self.schema is None:
            return None
        schema = self.schema.with_confidence() if verbalized else self.schema.plain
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

    def trim_cut_off(self, reply: str) -> str:
        return _WRAPPER.sub("", reply)

    def read(self, text: str) -> str | None:
        return next(map(self._accepted, json_values(text)), None)

    def clean(self, answer: object) -> str:
        value = plain_value(answer)
        if (accepted := self._accepted(value)) is not None:
            return accepted
        fault = self.schema.fault(value) if self.schema else None
        # A truth needs no more than the fields that are compared.
        if fault and not (self.compare and all(value_at(value, path) for path in self.compare)):
            raise InputError(f"The answer doesn't fit the schema. Mend {fault}")
        return canonical(self.schema.with_defaults(value) if self.schema else value)

    def clean_truth(self, truth: object) -> str:
        if self.per_field:
            return canonical(partial_truth(self.schema, plain_value(truth)))
        cleaned = self.clean(truth)
        if self.compare and not (
            self.schema or any(value_at(json.loads(cleaned), path) for path in self.compare)
        ):
            raise InputError(f"The truth has none of the compared fields: {', '.join(self.compare)}.")
        return cleaned

    def comparison(self, task: str | None) -> Comparison:
        return ByFields(self, task) if self.per_field else Comparison(self, task)

    def same(self, first: str, second: str) -> bool:
        if first == second or not self.compare:
            return first == second
        try:
            one, other = (
                [value_at(json.loads(text), path) for path in self.compare] for text in (first, second)
            )
        except ValueError:
            return False
        return any(one) and canonical(one) == canonical(other)

    def _accepted(self, value: Any) -> str | None:
        try:
            written = canonical(value)
        except ValueError:
            return None
        if self.per_field and (size := sum(1 for _ in leaves(value))) > MOST_FIELDS:
            raise InputError(
                f"The record has {size:,} fields, and per_field takes {MOST_FIELDS:,}. Split it up."
            )
        if self.schema is None:
            return None if self.compare and not isinstance(value, dict) else written
        if not self.schema.fault(value):
            return canonical(self.schema.normal(value))
        return (
            canonical(self.schema.with_defaults(value)) if self.per_field and self._has_votes(value) else None
        )

    def _has_votes(self, value: Any) -> bool:
        """Is it a record of the wanted sort, though not all of it is valid?"""
        if self.schema is None or () in (invalid := self.schema.invalid_fields(value)):
            return False
        shape = self.schema.shape
        if isinstance(value, dict):
            return any(shape.field(key) and (key,) not in invalid for key in value)
        return any((place,) not in invalid for place in range(len(value)))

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
                ours = self.schema is not None or ("confidence" in names and not stated)
            if ours:
                return inner, confidence
        if self._fields and "confidence" in names and names["confidence"] not in self._fields:
            return {name: item for name, item in value.items() if name != names["confidence"]}, confidence
        return value, None


def _instance_of(schema: type, answer: str) -> Any:
    return TypeAdapter(schema).validate_json(answer)


def plain_value(given: object) -> Any:
    """From JSON text, a dict or a model."""
    try:
        value = json.loads(given) if isinstance(given, str) else to_jsonable_python(given, by_alias=True)
        return json.loads(canonical(value))
    except (ValueError, RecursionError, PydanticSerializationError) as error:
        raise InputError(f"The answer is not JSON ({error}). Give a dict, a model or JSON text.") from None


def value_at(value: Any, path: str) -> list[Any]:
    """The value at a dotted path, in a list that is empty if there is none. It passes through lists."""
    head, _, rest = path.partition(".")
    if isinstance(value, list):
        if head.isdecimal():
            item = value[int(head) : int(head) + 1]
            return value_at(item[0], rest) if item and rest else item
        each = [value_at(item, path) for item in value]
        return [each] if any(each) or not each else []
    if not isinstance(value, dict):
        return []
    if path in value:
        return [value[path]]
    return value_at(value.get(head), rest) if rest else []
