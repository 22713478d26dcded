"""Which kind of answer a chat turn has, given its tools and its `response_format`."""

from collections.abc import Sequence
from typing import Any

from margin_agents.answers import Kind
from margin_agents.answers.kinds.final_json import FinalJson
from margin_agents.answers.parsing.confidence import read_confidence
from margin_agents.errors import InputError


def kind_of_format(
    wanted: object, messages: object, compare: Sequence[str] | None, per_field: bool
) -> Kind | None:
    """Make the kind that an OpenAI `response_format` asks for. Its schema may also be a pydantic class."""
    match wanted:
        case None if per_field:
            return FinalJson(None, compare, per_field)
        case {"type": "text"} if per_field:
            raise InputError("per_field merges JSON replies. Leave it out, or the response_format of text.")
        case None | {"type": "text"} if compare:
            raise InputError("compare names fields of a JSON reply. Add a response_format, or leave it out.")
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return JsonObject(compare, per_field, own_confidence="confidence" in str(messages).lower())
        case {"type": "json_schema", "json_schema": {"schema": dict() | type() as schema}}:
            return FinalJson(schema, compare, per_field)
    raise InputError(
        'response_format must be {"type": "text"}, {"type": "json_object"} or '
        '{"type": "json_schema", "json_schema": {"name": ..., "schema": {...}}}.'
    )


class JsonObject(FinalJson):
    """In JSON mode only an object is an answer. With `own_confidence`, the caller may want that field."""

    def __init__(self, compare: Sequence[str] | None, per_field: bool, *, own_confidence: bool) -> None:
        super().__init__(None, compare, per_field)
        self._own_confidence = own_confidence

    def response_format(self, *, verbalized: bool) -> dict[str, Any]:
        return {"type": "json_object"}

    def _accepted(self, value: Any) -> str | None:
        return super()._accepted(value) if isinstance(value, dict) else None

    def _unwrapped(self, value: Any, *, stated: bool) -> tuple[Any, float | None]:
        inner, confidence = super()._unwrapped(value, stated=stated)
        if not isinstance(value, dict) or (isinstance(inner, dict) and inner is not value):
            return inner, confidence
        # Not wrapped as we asked: an "answer" is the caller's field, and a "confidence" may be ours.
        if self._own_confidence or "confidence" not in value:
            return value, None
        rest = {name: item for name, item in value.items() if name != "confidence"}
        return rest, read_confidence(value["confidence"])
