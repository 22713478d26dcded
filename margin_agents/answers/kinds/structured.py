"""The kind `json`: a value, checked against a schema. `fields/` votes on it field by field."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Answers, Grades
from margin_agents.answers.comparison.fields.allowed import takes_null
from margin_agents.answers.comparison.fields.comparison import ByFields
from margin_agents.answers.comparison.fields.records import partial_truth
from margin_agents.answers.comparison.fields.values import leaves
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.parsing.confidence import read_confidence, split_prose
from margin_agents.answers.parsing.jsontext import canonical, is_overruled_by_task, json_values
from margin_agents.answers.schema.classes import written
from margin_agents.answers.schema.validation import Schema
from margin_agents.errors import InputError
from margin_agents.records import voters

MOST_FIELDS = 20_000
"""A record that is voted on field by field may have so many fields."""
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
            "per_field": self.per_field or None,
        }
        return {option: value for option, value in options.items() if value is not None}

    def response_format(self, *, verbalized: bool) -> dict[str, Any] | None:
        if self.schema is None:
            return None
        schema = self.schema.with_confidence() if verbalized else self.schema.for_providers
        if schema.get("type") != "object":  # Providers take no other root.
            return None
        return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}

    def split(self, reply: str) -> tuple[str, float | None]:
        """The text is the JSON alone, so that a caller who asked for JSON can parse it."""
        text, on_own_line = split_prose(reply)
        for found in json_values(text):
            value, confidence = self._unwrapped(found, stated=on_own_line is not None)
            is_accepted = self._accepted(value) is not None
            # An earlier object is a draft or an example, not the answer.
            if is_accepted or isinstance(found, dict):
                stated = on_own_line if confidence is None else confidence
                return json.dumps(value, ensure_ascii=False), stated
        return text, on_own_line

    def own_part(self, reply: str, task: str) -> str:
        return "" if is_overruled_by_task(reply, task) else reply

    def trim_cut_off(self, reply: str) -> str:
        return _WRAPPER.sub("", reply)

    def read(self, text: str) -> str | None:
        return next(
            (None if self._evades(value) else self._accepted(value) for value in json_values(text)), None
        )

    def why_unread(self, text: str) -> str:
        for value in json_values(text):
            if self._evades(value):
                return "It has none of the fields. Give null for a field that has no value."
            if self.schema and (fault := self.schema.fault(value)):
                return f"It doesn't fit the schema. Mend {fault}"
        return "In a JSON string, a backslash is written as two." if "\\" in text else ""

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
        value = plain_value(truth)
        if self.per_field:
            return canonical(value if self.is_instance(truth) else partial_truth(self.schema, value))
        # It may be written as the validators leave a value, which they need not take again.
        if self.schema and self.schema.model and (self.is_instance(truth) or self._only_class_refuses(value)):
            return canonical(value)
        cleaned = self.clean(truth)
        if self.compare and not (
            self.schema or any(value_at(json.loads(cleaned), path) for path in self.compare)
        ):
            raise InputError(f"The truth has none of the compared fields: {', '.join(self.compare)}.")
        return cleaned

    @property
    def known_as(self) -> str | None:
        model = self.schema and self.schema.model
        return f"{self.name} {model.__qualname__} {self.compare} {self.per_field}" if model else None

    def is_instance(self, truth: object) -> bool:
        return bool(self.schema and type(truth) is self.schema.model)

    def knowing(self, truth: object) -> "Json":
        """The store keeps no class, but a truth that is an instance brings its own."""
        if isinstance(truth, BaseModel) and not self.is_instance(truth):
            with suppress(InputError):
                own = _of_class(type(truth), tuple(self.compare), self.per_field)
                return own if own.options() == self.options() else self
        return self

    def comparison(self, task: str | None) -> Comparison:
        return ByFields(self, task) if self.per_field else _ByValue(self, task)

    def same(self, first: str, second: str) -> bool:
        if first == second or not (self.compare or (self.schema and self.schema.has_spellings)):
            return first == second
        try:
            own, other = (self.compared(json.loads(text)) for text in (first, second))
        except ValueError:
            return False
        return own is not None and own == other

    def compared(self, value: Any, *, is_validated: bool = False) -> str | None:
        """Write what counts in a value, alike for all that agree. `None` agrees with nothing."""
        if self.schema:
            value = self.schema.comparable(value if is_validated else self.schema.validated(value))
        parts = [value_at(value, path) for path in self.compare] or [[value]]
        return canonical(parts) if any(parts) else None

    def _evades(self, value: Any) -> bool:
        """An empty object fits where every field is optional. A model that found nothing can say null."""
        shape = self.schema and self.schema.shape
        return bool(shape and value == {} and any(takes_null(shape.field(key)) for key in shape.declared))

    def _only_class_refuses(self, value: Any) -> bool:
        assert self.schema
        if self.schema.breach(value) or self.schema.shape.is_foreign(value):
            return False
        return self.schema.validated(value) is value

    def _accepted(self, value: Any) -> str | None:
        try:
            text = canonical(value)
            # A class takes the strings "NaN" and "inf" for floats.
            canonical(self.schema.validated(value) if self.schema and self.schema.model else None)
        except ValueError:
            return None
        if self.per_field and (size := sum(1 for _ in leaves(value))) > MOST_FIELDS:
            raise InputError(
                f"The record has {size:,} fields, and per_field takes {MOST_FIELDS:,}. Split it up."
            )
        if self.schema is None:
            return None if self.compare and not isinstance(value, dict) else text
        if not self.schema.fault(value):
            return canonical(self.schema.normal(value))
        return (
            canonical(self.schema.with_defaults(value)) if self.per_field and self._has_votes(value) else None
        )

    def _has_votes(self, value: Any) -> bool:
        """Say whether it is a record of the wanted sort, though not all of it is valid."""
        if self.schema is None or () in (invalid := self.schema.invalid_fields(value)):
            return False
        shape = self.schema.shape
        if isinstance(value, dict):
            return not shape.is_foreign(value) and any(
                shape.field(key) and (key,) not in invalid for key in value
            )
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


class _ByValue(Comparison):
    """Whole records agree if they validate to equal values."""

    kind: Json

    def with_truth(self, earlier: Grades, answers: Answers, given: object) -> Grades:
        kind = self.kind.knowing(given)
        if kind.is_instance(given):
            # An instance has been validated, and a second time may change it. An equal answer can stand in.
            meant = kind.compared(plain_value(given), is_validated=True)
            texts = [response.answer for response in voters(answers.decision.responses)]
            equal = next((text for text in texts if kind.compared(json.loads(text)) == meant), None)
            if equal and not kind.same(equal, kind.clean_truth(given)):
                given = equal
        return Comparison(kind, self.task).with_truth(earlier, answers, given)


@lru_cache(maxsize=16)
def _of_class(model: type, compare: tuple[str, ...], per_field: bool) -> Json:
    return Json(model, compare or None, per_field)


def _instance_of(schema: type, answer: str) -> Any:
    return TypeAdapter(schema).validate_json(answer)


def plain_value(given: object) -> Any:
    """Turn JSON text, a dict or a model into plain data."""
    try:
        return json.loads(canonical(json.loads(given) if isinstance(given, str) else _data(given)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The answer is not JSON ({error}). Give a dict, a model or JSON text.") from None


def _data(given: object) -> Any:
    try:
        return written(given)
    except ValueError:  # Only the class's own serializer can write one of its types.
        return to_jsonable_python(given, by_alias=True)


def value_at(value: Any, path: str) -> list[Any]:
    """Find the value at a dotted path, which passes through lists. Return a list of it, or an empty one."""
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
