"""Checks on what callers hand to a router."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from margin_agents.answers import Kind, make_kind
from margin_agents.errors import InputError
from margin_agents.records import STUDENT, Message, Response, text_of, whole_characters

MAX_TASK = 4_000_000

Task = str | Sequence[Any]


def check_pool(agents: Sequence[object]) -> None:
    if not agents:
        raise InputError("The pool is empty. Name its models, as in Router(['ollama_chat/qwen3:8b']).")


def checked_responses(responses: Iterable[Response]) -> list[Response]:
    listed = list(responses) if isinstance(responses, Iterable) else []
    if not (listed and all(isinstance(response, Response) for response in listed)):
        raise InputError("Give a list of one or more Response(agent=..., answer=..., confidence=...).")
    for agent, count in Counter(response.agent for response in listed).items():
        if count > 1:
            raise InputError(f"Two responses are from {agent!r}. Give each agent a name of its own.")
    # An earlier decision's responses may come back, and the student's is no agent's.
    return [response for response in listed if response.agent != STUDENT]


def kind_for(kind: str | Kind, *, verified: bool, **options: Any) -> Kind:
    if kind == "code":
        from margin_agents.verify import CodeKind, find_sandbox

        if not verified:
            find_sandbox()  # Without one, this stops before any model is paid.
        kind = CodeKind(probe=not verified)
    return make_kind(kind, **options)


def messages_of(task: Task) -> list[Message]:
    given: Any = [{"role": "user", "content": task}] if isinstance(task, str) else task
    if isinstance(given, Sequence) and "langchain_core.messages" in sys.modules:
        from langchain_core.messages import BaseMessage, convert_to_openai_messages

        given = [convert_to_openai_messages([m])[0] if isinstance(m, BaseMessage) else m for m in given]
    if not (isinstance(given, Sequence) and all(isinstance(m, Mapping) and "role" in m for m in given)):
        raise InputError("A task is a string, or a list of messages like {'role': 'user', 'content': '...'}.")
    messages = list(map(_portable, given))
    contents = [message.get("content") for message in messages]
    if not any(content.strip() if isinstance(content, str) else content for content in contents):
        raise InputError("The task is empty. Give the question or instruction to put to the models.")
    if (size := sum(len(text_of(message)) for message in messages)) > MAX_TASK:
        raise InputError(f"The task has {size:,} characters, and the limit is {MAX_TASK:,}. Split it up.")
    return messages


def _portable(given: Mapping[str, Any]) -> Message:
    """Only OpenAI knows the field `refusal`, so an earlier turn's goes into its content."""
    message = {name: value for name, value in given.items() if name != "refusal"}
    content = message.get("content") or given.get("refusal")
    if isinstance(content, str):
        message["content"] = whole_characters(content)
    elif isinstance(content, list):
        message["content"] = [
            {"type": "text", "text": part.get("refusal")}
            if isinstance(part, dict) and part.get("type") == "refusal"
            else part
            for part in content
        ]
    return message
