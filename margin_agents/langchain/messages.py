"""Between LangChain's messages and OpenAI's."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    UsageMetadata,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.messages.tool import invalid_tool_call, tool_call, tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompt_values import PromptValue

from margin_agents.chat import Completion, End, Piece
from margin_agents.errors import InputError
from margin_agents.pool import tools
from margin_agents.records import Message

MODEL_NAME = "margin"
"""It isn't the winner's name, or usage trackers would charge the whole pool's tokens to it."""

_WORD = re.compile(r"\s*\S+|\s+")


def task_of(value: object) -> list[Message]:
    """Put whatever a chat model takes as input into OpenAI's shape."""
    if isinstance(value, PromptValue):
        value = value.to_messages()
    elif isinstance(value, str | BaseMessage):
        value = [value]
    if not isinstance(value, Sequence):
        raise InputError(
            f"A task is a string, messages or a filled prompt, not a {type(value).__name__}. "
            "Put a prompt template in front: prompt | router.as_runnable()"
        )
    try:
        return [converted for message in convert_to_messages(value) for converted in _converted(message)]
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"A message can't be sent as it is. {error}") from None


def _converted(message: BaseMessage) -> list[Message]:
    converted = convert_to_openai_messages([message])
    if isinstance(message, AIMessage):
        # Reasoning and other blocks of one provider would be refused by the next.
        converted[0]["content"] = str(message.text)
        for call in message.invalid_tool_calls:  # A later message may answer it.
            made = tools.tool_call(call["name"] or "", call["args"], call["id"])
            converted[0].setdefault("tool_calls", []).append(made)
    return converted


def message_of(completion: Completion) -> AIMessage:
    valid, invalid = [], []
    for call in completion.message.get("tool_calls", ()):
        name, text = call["function"]["name"], call["function"]["arguments"]
        if (arguments := _object_in(text)) is not None:
            valid.append(tool_call(name=name, args=arguments, id=call["id"]))
        else:
            error = "The arguments are not a JSON object."
            invalid.append(invalid_tool_call(name=name, args=text, id=call["id"], error=error))
    content = completion.message["content"] or ""
    return AIMessage(content, tool_calls=valid, invalid_tool_calls=invalid, **_metadata(completion))


def chunks_of(part: Piece | End) -> Iterator[ChatGenerationChunk]:
    """All metadata is on the last chunk, since merging would add or join it."""
    for text in [part.text] if isinstance(part, Piece) else _WORD.findall(part.rest):
        yield ChatGenerationChunk(message=AIMessageChunk(content=text))
    if isinstance(part, Piece):
        return
    completion = part.completion
    calls = [
        tool_call_chunk(
            name=call["function"]["name"], args=call["function"]["arguments"], id=call["id"], index=n
        )
        for n, call in enumerate(completion.message.get("tool_calls", ()))
    ]
    last = AIMessageChunk(content="", tool_call_chunks=calls, chunk_position="last", **_metadata(completion))
    yield ChatGenerationChunk(message=last, generation_info={"finish_reason": completion.finish_reason})


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _metadata(completion: Completion) -> dict[str, Any]:
    usage = None
    if completion.input_tokens is not None or completion.output_tokens is not None:
        read, written = completion.input_tokens or 0, completion.output_tokens or 0
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
    margin = _without_other_text(completion.margin)
    about = {"model_name": MODEL_NAME, "finish_reason": completion.finish_reason, "margin": margin}
    return {"usage_metadata": usage, "response_metadata": about}


def _without_other_text(margin: dict[str, Any]) -> dict[str, Any]:
    """Checkpoints keep a message, and apps send it to browsers. So its only text is the chosen reply."""
    responses = []
    for response in margin["responses"]:
        hidden: dict[str, Any] = {"samples": []}
        if response["answer"] != margin["answer"]:
            hidden["answer"] = ""
        if "answer" in hidden or response["agent"] != margin["agent"]:
            hidden |= {"text": None, "tool_calls": []}
        responses.append(response | hidden)
    failures = [failure | {"error": failure["cause"], "cut_off": None} for failure in margin["failures"]]
    return margin | {"responses": responses, "failures": failures, "warnings": []}
