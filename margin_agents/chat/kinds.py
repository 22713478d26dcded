"""Which kind of answer a chat turn has, given its tools and its `response_format`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.answers import Kind
from margin_agents.answers.confidence import read_confidence
from margin_agents.answers.structured import Json
from margin_agents.answers.text import Open
from margin_agents.errors import InputError
from margin_agents.records import Response


def kind_of_format(wanted: object, messages: object, compare: Sequence[str] | None) -> Kind | None:
    """The kind that an OpenAI `response_format` asks for. Its schema may also be a pydantic class."""
    match wanted:
        case None | {"type": "text"} if compare:
            raise InputError("compare names fields of a JSON reply. Add a response_format, or leave it out.")
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return JsonObject(compare, own_confidence="confidence" in str(messages).lower())
        case {"type": "json_schema", "json_schema": {"schema": dict() | type() as schema}}:
            return Json(schema, compare)
    raise InputError(
        'response_format must be {"type": "text"}, {"type": "json_object"} or '
        '{"type": "json_schema", "json_schema": {"name": ..., "schema": {...}}}.'
    )


def offers_tools(params: Mapping[str, Any]) -> bool:
    return bool(params.get("tools")) and params.get("tool_choice") != "none"


class JsonObject(Json):
    """JSON mode: nothing but an object. With `own_confidence`, the caller may want that field."""

    def __init__(self, compare: Sequence[str] | None, *, own_confidence: bool) -> None:
        super().__init__(compare=compare)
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


class AnswerOrCalls(Kind):
    """One turn in which an agent may give a final answer or call tools.

    Once any agent calls a tool, the turn counts as `open`, so that no arguments are stored and no truth
    about the final answer is held against a step on the way to it.
    """

    def __init__(self, final: Kind) -> None:
        self._final = self.__wrapped__ = final
        self.name, self.short, self.exclusive = final.name, final.short, final.exclusive
        self.slow, self.instructions = final.slow, final.instructions

    def prompt_names(self) -> tuple[str, str]:
        """The usual prompts for JSON forbid all else, and so tool calls too."""
        answer, confidence = self._final.prompt_names()
        return {"json": "chat_json", "schema": "chat_schema"}.get(answer, answer), confidence

    def split(self, reply: str) -> tuple[str, float | None]:
        return self._final.split(reply)

    def read(self, text: str) -> str | None:
        return self._final.read(text)

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str:
        self.name, self.short, self.exclusive = Open.name, Open.short, Open.exclusive
        return Open().read_calls(tool_calls)

    def clean(self, answer: object) -> str:
        return self._final.clean(answer)

    def same(self, first: str, second: str) -> bool:
        return self._final.same(first, second)

    def group(self, responses: Sequence[Response], task: str) -> list[int]:
        finals = [response for response in responses if not response.tool_calls]
        steps = [response for response in responses if response.tool_calls]
        of_finals = iter(self._final.group(finals, task) if finals else ())
        of_steps = iter(Open().group(steps, task))
        return [-1 - next(of_steps) if response.tool_calls else next(of_finals) for response in responses]

    def options(self) -> dict[str, Any]:
        return self._final.options() if self.name == self._final.name else {}
