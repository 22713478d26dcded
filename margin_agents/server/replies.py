"""A completion as OpenAI would send it: whole, or as a stream."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Any

from fastapi import Response

from margin_agents.chat import Completion
from margin_agents.errors import StoreError
from margin_agents.records import Message
from margin_agents.server.errors import HTTPError, json_response

# Some clients read a stream's lines into a buffer of 64 kB, so no event holds a whole reply.
PIECE = 2000
UNDECIDED = "undecided-"
_WHOLE_REPLIES = ("answer", "text", "responses", "fields")


def whole(completion: Completion, model: str) -> Response:
    message, finish_reason = _outcome(completion)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
    body = {"choices": [choice], "usage": _usage(completion), "margin": completion.margin}
    return json_response(_head(completion, model, "chat.completion") | body)


def streamed(completion: Completion, model: str, *, include_usage: bool) -> Response:
    """No word is certain before the vote, so all events go at once, and an error keeps its HTTP status."""
    message, finish_reason = _outcome(completion)
    chunks: list[dict[str, Any]] = [_chunk(delta) for delta in _deltas(message)]
    margin = {name: value for name, value in completion.margin.items() if name not in _WHOLE_REPLIES}
    chunks.append(_chunk({}, finish_reason) | {"margin": margin})
    if include_usage:
        chunks.append({"choices": [], "usage": _usage(completion)})
    head = _head(completion, model, "chat.completion.chunk")
    events = [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]
    return Response("".join(f"data: {event}\n\n" for event in events), media_type="text/event-stream")


def unrecorded(error: StoreError, completion: Completion) -> HTTPError:
    """424, because many clients repeat a 5xx whatever its headers say, and would pay again."""
    message, _ = _outcome(completion)
    # Most clients show nothing of an error but its message.
    shown = message["content"] or message["refusal"] or json.dumps(message.get("tool_calls"))
    text = f"{error} The pool did reply, but this was not recorded and takes no feedback:\n\n{shown}"
    return HTTPError(424, "not_recorded", text, reply=message, margin=completion.margin)


def _outcome(completion: Completion) -> tuple[Message, str]:
    """The message and its finish reason. An abstention has no content, so it can't pass for an answer."""
    if (decision := completion.decision) and decision.abstained:
        refusal = f"The pool abstained: its best answer is right with probability {decision.probability:.2f}."
        return {"role": "assistant", "content": None, "refusal": refusal}, "stop"
    return {"content": None, "refusal": None, **completion.message}, completion.finish_reason


def _head(completion: Completion, model: str, object_: str) -> dict[str, Any]:
    # The protocol wants an id even where every reply was cut off, and so nothing was decided.
    id_ = completion.decision.id if completion.decision else UNDECIDED + secrets.token_hex(8)
    return {"id": id_, "object": object_, "created": int(time.time()), "model": model}


def _usage(completion: Completion) -> dict[str, int] | None:
    read, written = completion.input_tokens, completion.output_tokens
    if read is None or written is None:
        return None
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _chunk(delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _deltas(message: Message) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for field in ("content", "refusal"):
        yield from ({field: piece} for piece in _pieces(message[field] or ""))
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
        for piece in _pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + PIECE] for start in range(0, len(text), PIECE))
