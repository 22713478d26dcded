"""A completion as a response: whole, or as a stream of events."""

import itertools
import json
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from fastapi import Response

from margin_agents.chat import Completion, End, Piece
from margin_agents.errors import MarginError
from margin_agents.server.bodies import Chat
from margin_agents.server.errors import HTTPError, json_response
from margin_agents.server.replies import brief_margin, id_of, outcome_of, pieces

Event = tuple[str, dict[str, Any]]

_FIELD_OF = {"output_text": "text", "refusal": "refusal"}


def whole(completion: Completion, chat: Chat) -> Response:
    return json_response(
        _finished(_begun(id_of(completion), chat), completion) | {"margin": completion.margin}
    )


async def events(part: Piece | End, rest: AsyncIterator[Piece | End], chat: Chat) -> AsyncIterator[str]:
    begun = _begun(part.decision_id if isinstance(part, Piece) else id_of(part.completion), chat)
    numbers, shown = itertools.count(), list[str]()

    def written(*events: Event) -> str:
        data = ({"type": type_, "sequence_number": next(numbers), **fields} for type_, fields in events)
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in data)

    yield written(("response.created", {"response": begun}), ("response.in_progress", {"response": begun}))
    message = _message(begun["id"], _text(""))
    try:
        while isinstance(part, Piece):
            yield written(*(() if shown else _opening(message, 0)), *_deltas(message, 0, part.text))
            shown.append(part.text)
            part = await anext(rest)
    except (MarginError, HTTPError) as error:
        body = HTTPError.of(error).body()
        # The protocol has the error's fields at the top, but OpenAI's client raises only for a nested one.
        yield written(("error", {name: body["error"][name] for name in ("code", "message", "param")} | body))
        return
    response = _finished(begun, part.completion, "".join(shown) + part.rest if shown else None)
    for index, item in enumerate(response["output"]):
        if shown and not index:
            yield written(*_deltas(item, index, part.rest), *_closing(item, index))
        else:
            yield written(*_opening(item, index), *_deltas(item, index, _body(item)), *_closing(item, index))
    response["margin"] = brief_margin(part.completion)
    yield written((f"response.{response['status']}", {"response": response}))


def _begun(id_: str, chat: Chat) -> dict[str, Any]:
    choice = chat.get("tool_choice", "auto")
    return {
        "id": id_,
        "object": "response",
        "created_at": int(time.time()),
        "model": chat["model"],
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "store": False,
        "parallel_tool_calls": chat.get("parallel_tool_calls", True),
        "tools": [{"type": "function", **tool["function"]} for tool in chat.get("tools", ())],
        "tool_choice": choice if isinstance(choice, str) else {"type": "function", **choice["function"]},
    }


def _finished(begun: dict[str, Any], completion: Completion, streamed: str | None = None) -> dict[str, Any]:
    """Text that was `streamed` is in the response just as its events had it."""
    (message, finish_reason), id_ = outcome_of(completion), begun["id"]
    status, calls = "incomplete" if finish_reason == "length" else "completed", message.get("tool_calls", ())
    output = []
    if message["refusal"]:
        output.append(_message(id_, {"type": "refusal", "refusal": message["refusal"]}))
    elif (text := streamed or message["content"]) or not calls:
        output.append(_message(id_, _text(text or "")))
    for number, call in enumerate(calls):
        output.append(
            {"id": f"fc_{id_}_{number}", "type": "function_call", "call_id": call["id"], **call["function"]}
        )
    return begun | {
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if finish_reason == "length" else None,
        "output": [item | {"status": status} for item in output],
        "usage": _usage(completion),
    }


def _usage(completion: Completion) -> dict[str, Any] | None:
    read, written = completion.input_tokens, completion.output_tokens
    if read is None or written is None:
        return None
    return {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": read + written,
    }


def _message(id_: str, part: dict[str, Any]) -> dict[str, Any]:
    return {"id": f"msg_{id_}", "type": "message", "role": "assistant", "content": [part]}


def _text(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _subject(item: dict[str, Any], index: int) -> tuple[str, str, dict[str, Any]]:
    """Give what an item's events are named after, the field with its text, and what they all carry."""
    about: dict[str, Any] = {"item_id": item["id"], "output_index": index}
    if "arguments" in item:
        return "function_call_arguments", "arguments", about
    type_ = item["content"][0]["type"]
    return type_, _FIELD_OF[type_], about | {"content_index": 0, "logprobs": []}


def _body(item: dict[str, Any]) -> str:
    return str(item.get("content", [item])[0][_subject(item, 0)[1]])


def _opening(item: dict[str, Any], index: int) -> Iterator[Event]:
    _, field, about = _subject(item, index)
    empty: dict[str, Any] = {"content": []} if "content" in item else {field: ""}
    yield (
        "response.output_item.added",
        {"output_index": index, "item": item | empty | {"status": "in_progress"}},
    )
    for part in item.get("content", ()):
        yield "response.content_part.added", about | {"part": part | {field: ""}}


def _deltas(item: dict[str, Any], index: int, text: str) -> Iterator[Event]:
    name, _, about = _subject(item, index)
    return ((f"response.{name}.delta", about | {"delta": piece}) for piece in pieces(text))


def _closing(item: dict[str, Any], index: int) -> Iterator[Event]:
    name, field, about = _subject(item, index)
    yield f"response.{name}.done", about | {field: _body(item)}
    for part in item.get("content", ()):
        yield "response.content_part.done", about | {"part": part}
    yield "response.output_item.done", {"output_index": index, "item": item}
