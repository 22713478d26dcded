"""Tool calls in one shape, whichever provider they come from or go to."""

import json
import re
import uuid
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.records import Message

_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic limits the letters, and OpenAI the length
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")


def tool_call(name: str, arguments: object, call_id: str | None) -> dict[str, Any]:
    """One call in OpenAI's shape."""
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
    if len(set(ids)) == len(ids) and all(map(pattern.fullmatch, ids)):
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


def forced_tool(params: Mapping[str, Any]) -> str | None:
    choice = params.get("tool_choice")
    return choice.get("function", choice).get("name") if isinstance(choice, dict) else None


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
