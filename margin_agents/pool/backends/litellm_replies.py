"""Read what LiteLLM returns, and recover what it drops of a provider's reply."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from margin_agents.pool.backends.base import Reply
from margin_agents.pool.backends.endings import ENDED_EARLY, ending, ending_of_response
from margin_agents.pool.logprobs import Token, tokens_from
from margin_agents.pool.prices import cost_in
from margin_agents.pool.tools import tool_call

_NEEDED_BACK = ("reasoning_content", "thinking_blocks", "reasoning_items", "reasoning_details")
_BILL_HEADER = "llm_provider-x-litellm-response-cost"


def reply_in(response: Any, usage_sent: Any) -> Reply:
    """`usage_sent` is the provider's own count, to which LiteLLM has not added a price from its list."""
    usage = getattr(response, "usage", None)
    counted = usage is not None and usage.total_tokens  # LiteLLM writes zeros where a server gave none
    headers = response.hidden_params.get("additional_headers") or {}
    billed = dict(usage_sent or {}) | {"cost": _field(usage_sent, "cost", headers.get(_BILL_HEADER))}
    fields: dict[str, Any] = {
        "model": response.model,
        "input_tokens": usage.prompt_tokens if usage and counted else None,
        "output_tokens": usage.completion_tokens if usage and counted else None,
        **cost_in(billed, response.hidden_params.get("response_cost")),
    }
    if not response.choices:
        return Reply(**fields)
    choice = response.choices[0]
    message = choice.message
    # LiteLLM calls any reason that it doesn't know "stop".
    fields |= ending(choice.finish_reason, _field(choice, "native_finish_reason"))
    if refusal := _field(message, "refusal"):
        fields["refusal"] = refusal
    calls = [
        tool_call(call.function.name, call.function.arguments, call.id) for call in message.tool_calls or ()
    ]
    return Reply(text=message.content or "", tool_calls=calls, tokens=_tokens_of(choice), **fields)


def reasoning_in(response: Any) -> dict[str, Any]:
    """Give the fields that a provider may need back beside its tool calls."""
    message = response.choices[0].message
    return {name: value for name in _NEEDED_BACK if (value := _field(message, name))}


def with_status(reply: Reply, body: Any) -> Reply:
    """LiteLLM looks at the `error` of a reply from the Responses API, but not at a failed `status`."""
    with suppress(TypeError, ValueError, AttributeError):
        return reply if reply.cut_off else replace(reply, **ending_of_response(json.loads(body)))
    return reply


class Stream:
    """Gathers the parts of one streamed reply."""

    def __init__(self, stream: Any) -> None:
        self.chunks: list[Any] = []
        self._stream, self._refusal, self._usage = stream, "", None
        make_chunk = stream.chunk_creator

        def note(chunk: Any) -> Any:
            """LiteLLM passes over a chunk that holds only a refusal."""
            self._usage = getattr(chunk, "usage", None) or self._usage
            for choice in getattr(chunk, "choices", None) or ():
                self._refusal += _field(getattr(choice, "delta", None), "refusal", "")
            return make_chunk(chunk=chunk)

        stream.chunk_creator = note
        # A sound reply can repeat a token 100 times, and our timeout ends one that never stops.
        stream.raise_on_model_repetition = lambda: None

    def check_whole(self) -> None:
        """LiteLLM makes a finish reason up for the last chunk."""
        if not (reason := self._stream.received_finish_reason or self._stream.intermittent_finish_reason):
            raise ConnectionError(ENDED_EARLY)
        if broken_off := ending(reason).get("broken_off"):
            raise ConnectionError(broken_off)

    def read(self, joined: Any) -> tuple[Reply, dict[str, Any]]:
        """Give the reply and its reasoning. `joined` is what LiteLLM makes of the chunks."""
        reply = reply_in(joined, self._usage)
        choices = [choice for chunk in self.chunks for choice in chunk.choices]
        reply = replace(
            reply,
            tool_calls=_calls_in(part for choice in choices for part in choice.delta.tool_calls or ()),
            tokens=reply.tokens or [token for choice in choices for token in _tokens_of(choice)],
            refusal=self._refusal or reply.refusal,
        )
        details = _joined(
            part for choice in choices for part in _field(choice.delta, "reasoning_details", ())
        )
        return reply, reasoning_in(joined) | ({"reasoning_details": details} if details else {})


def _field(part: Any, name: str, default: Any = None) -> Any:
    """LiteLLM keeps a field that it doesn't know in either of two places."""
    value = getattr(part, name, None)
    if value is None:
        value = (getattr(part, "provider_specific_fields", None) or {}).get(name)
    return default if value is None else value


def _tokens_of(choice: Any) -> list[Token]:
    found = getattr(choice, "logprobs", None)
    return tokens_from(dict(found).get("content") and map(dict, dict(found)["content"])) if found else []


def _calls_in(parts: Iterable[Any]) -> list[dict[str, Any]]:
    """Some servers give parallel calls one index, and some give them no id, so either may tell them apart."""
    calls: list[dict[str, str]] = []
    latest: dict[int, dict[str, str]] = {}
    for part in parts:
        name, arguments = part.function.name or "", part.function.arguments or ""
        call = latest.get(part.index)
        if call and name and call["name"]:
            has_ids = part.id and call["id"]
            if part.id != call["id"] if has_ids else arguments and _is_json(call["arguments"]):
                call = None
        if call is None:
            calls.append(call := {"id": "", "name": "", "arguments": ""})
            latest[part.index] = call
        call["id"], call["name"] = call["id"] or part.id or "", call["name"] or name
        call["arguments"] += arguments
    return [tool_call(call["name"], call["arguments"], call["id"]) for call in calls if call["name"]]


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _joined(parts: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams a block of reasoning in pieces, with its signature in the last."""
    blocks: list[dict[str, Any]] = []
    for part in parts:
        last = blocks[-1] if blocks else {}
        if "data" in part or not last or any(last.get(key) != part.get(key) for key in ("type", "index")):
            blocks.append(dict(part))
            continue
        for key, value in part.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
    return blocks
