"""A completion as OpenAI would send it: whole, or as a stream."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from margin_agents.chat import Completion, End, Piece
from margin_agents.errors import MarginError, StoreError
from margin_agents.records import Message
from margin_agents.server.bodies import Chat
from margin_agents.server.errors import HTTPError, json_response

# Some clients read a stream's lines into a buffer of 64 kB, so no event holds a whole reply.
PIECE = 2000
UNDECIDED = "undecided-"
_WHOLE_REPLIES = ("answer", "text", "responses", "fields")


def whole(completion: Completion, chat: Chat) -> Response:
    message, finish_reason = outcome_of(completion)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
    body = {"choices": [choice], **_usage(completion), "margin": completion.margin}
    return json_response(_head(id_of(completion), chat["model"], "chat.completion") | body)


class Streamed(StreamingResponse):
    """It begins with the first part in hand, so an error before any text keeps its HTTP status."""

    def __init__(self, events: AsyncIterator[str], held: AsyncExitStack) -> None:
        """`held` is let go at the end, however that comes."""
        self._held = held
        super().__init__(events, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._held:
            await super().__call__(scope, receive, send)


async def events(part: Piece | End, rest: AsyncIterator[Piece | End], chat: Chat) -> AsyncIterator[str]:
    id_ = part.decision_id if isinstance(part, Piece) else id_of(part.completion)
    head, opening = _head(id_, chat["model"], "chat.completion.chunk"), [{"role": "assistant", "content": ""}]

    def written(chunks: Iterable[dict[str, Any]]) -> str:
        return "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)

    try:
        while isinstance(part, Piece):
            yield written(map(_chunk, [*opening, *({"content": piece} for piece in pieces(part.text))]))
            part, opening = await anext(rest), []
    except (MarginError, HTTPError) as error:
        yield f"data: {json.dumps(HTTPError.of(error).body())}\n\n"
        return
    message, finish_reason = outcome_of(part.completion)
    message["content"] = message["content"] and part.rest
    opening = [delta | {"content": message["content"] and ""} for delta in opening]
    margin = brief_margin(part.completion)
    chunks = [*map(_chunk, [*opening, *_deltas(message)]), _chunk({}, finish_reason) | {"margin": margin}]
    if chat.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], **_usage(part.completion)})
    yield written(chunks) + "data: [DONE]\n\n"


def brief_margin(completion: Completion) -> dict[str, Any]:
    return {name: value for name, value in completion.margin.items() if name not in _WHOLE_REPLIES}


def unrecorded(error: StoreError, completion: Completion) -> HTTPError:
    """The status is 424, because many clients repeat a 5xx whatever its headers say, and would pay again."""
    message, _ = outcome_of(completion)
    # Most clients show nothing of an error but its message.
    shown = message["content"] or message["refusal"] or json.dumps(message.get("tool_calls"))
    text = f"{error} The pool did reply, but this was not recorded and takes no feedback:\n\n{shown}"
    return HTTPError(424, "not_recorded", text, reply=message, margin=completion.margin)


def outcome_of(completion: Completion) -> tuple[Message, str]:
    """Give the message and its finish reason. An abstention has no content, to tell it from an answer."""
    if (decision := completion.decision) and decision.abstained:
        refusal = f"The pool abstained: its best answer is right with probability {decision.probability:.2f}."
        return {"role": "assistant", "content": None, "refusal": refusal}, "stop"
    return {"content": None, "refusal": None, **completion.message}, completion.finish_reason


def id_of(completion: Completion) -> str:
    """The protocol wants one even where every reply was cut off, and so nothing was decided."""
    return completion.decision.id if completion.decision else UNDECIDED + secrets.token_hex(8)


def _head(id_: str, model: str, object_: str) -> dict[str, Any]:
    return {"id": id_, "object": object_, "created": int(time.time()), "model": model}


def _usage(completion: Completion) -> dict[str, Any]:
    """It is left out where it is unknown, since OpenAI's schema allows no null."""
    read, written = completion.input_tokens, completion.output_tokens
    if read is None or written is None:
        return {}
    return {"usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}}


def _chunk(delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _deltas(message: Message) -> Iterator[dict[str, Any]]:
    for field in ("content", "refusal"):
        yield from ({field: piece} for piece in pieces(message[field] or ""))
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
        for piece in pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def pieces(text: str) -> Iterator[str]:
    return (text[start : start + PIECE] for start in range(0, len(text), PIECE))
