"""Tool calls in one shape, whichever provider they come from or go to."""

import json
import re
import uuid
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from margin_agents.records import Message, question_in

_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic limits the letters, and OpenAI the length
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
TURNS_KEPT = 1000

T = TypeVar("T")


def tool_call(name: str, arguments: object, call_id: str | None) -> dict[str, Any]:
    """Write one call in OpenAI's shape."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return {
        "id": call_id or f"call_{uuid.uuid4().hex[:24]}",
        "type": "function",
        "function": {"name": name, "arguments": text or "{}"},
    }


def with_portable_ids(messages: list[Message], model: str) -> list[Message]:
    """Renumber the tool calls of a history if `model` might refuse their ids, which other providers made."""
    ids = [call.get("id") or "" for message in messages for call in message.get("tool_calls") or ()]
    pattern = _MISTRAL_ID if re.search(r"(?i)stral|mixtral", model) else _ID
    # LiteLLM keeps Gemini's thought signature in the id. Gemini needs it back, and nobody else may see it.
    is_fine = "gemini" in model.lower() or all(
        pattern.fullmatch(call_id) and "__thought__" not in call_id for call_id in ids
    )
    if len(set(ids)) == len(ids) and is_fine:
        return messages
    numbers = (f"call{number:05}" for number in range(len(ids)))
    unanswered: dict[str | None, deque[str]] = defaultdict(deque)
    renumbered = []
    for message in messages:
        if message.get("tool_calls"):
            unanswered.clear()
            calls = [{**call, "id": next(numbers)} for call in message["tool_calls"]]
            for old, new in zip(message["tool_calls"], calls, strict=True):
                unanswered[old.get("id")].append(new["id"])
            message = {**message, "tool_calls": calls}
        elif message.get("role") == "tool" and (waiting := unanswered[message.get("tool_call_id")]):
            message = {**message, "tool_call_id": waiting.popleft()}
        renumbered.append(message)
    return renumbered


class ToolTurns(Generic[T]):
    """Keeps what a provider gave beside its recent tool calls and needs back, since clients drop that."""

    def __init__(self) -> None:
        self._kept: dict[int, T] = {}

    def keep(self, before: Sequence[Message], calls: Sequence[dict[str, Any]], extra: T) -> None:
        self._kept[_key(before, calls)] = extra
        for key in list(self._kept)[:-TURNS_KEPT]:
            self._kept.pop(key, None)

    def of(self, messages: Sequence[Message], index: int) -> T | None:
        calls = messages[index].get("tool_calls")
        return self._kept.get(_key(messages[:index], calls)) if calls else None


def _key(before: Sequence[Message], calls: Sequence[dict[str, Any]]) -> int:
    """Some providers number their calls from 0 in every conversation."""
    turns = sum(bool(message.get("tool_calls")) for message in before)
    return hash((question_in(before), turns, *(call.get("id") for call in calls)))


def forced_tool(params: Mapping[str, Any]) -> str | None:
    choice = params.get("tool_choice")
    return choice.get("function", choice).get("name") if isinstance(choice, dict) else None


def allowed_tools(params: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the tools to show to a model that can't be told its `tool_choice`."""
    forced = forced_tool(params)
    return [tool for tool in params["tools"] if not forced or tool["function"]["name"] == forced]


def breach_of_choice(calls: Sequence[dict[str, Any]], params: Mapping[str, Any]) -> str | None:
    """Say how a reply ignores `tool_choice`, which not every provider enforces."""
    names = {call["function"]["name"] for call in calls}
    if (forced := forced_tool(params)) and names != {forced}:
        return f"the reply does not call just the tool {forced!r}, as tool_choice demands"
    if params.get("tool_choice") == "required" and not names:
        return "the reply calls no tool, though tool_choice demands one"
    if params.get("tool_choice") == "none" and names:
        return "the reply calls a tool, though tool_choice forbids it"
    return None
