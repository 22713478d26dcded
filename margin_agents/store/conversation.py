"""As much of a conversation as the store keeps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from margin_agents.records import INSTRUCTING, Message, question_in, text_of

MOST_CHARACTERS = 100_000
"""All messages together may have so many. The last user message is the task, and is kept whole too."""
_OF_A_MESSAGE = 20
"""Each message counts for this many more, so that there is also a limit to empty ones."""


class Conversation(NamedTuple):
    messages: list[Message]
    """They are in OpenAI's shape, and each `content` is a string."""
    is_cut: bool = False
    """Something was left out: an attachment, earlier messages, or the end of a long one."""


def conversation_of(messages: Sequence[Message]) -> Conversation:
    """Keep the task, then the system prompt in up to half of the room, and then the latest messages."""
    plain, task = list(map(_plain, messages)), question_in(messages)
    asked = [place for place, message in enumerate(plain) if message["role"] == "user"][-1:]
    instructions = [place for place, message in enumerate(plain) if message["role"] in INSTRUCTING]
    kept = {place: plain[place] | {"content": task} for place in asked}
    kept |= _fitting(plain, instructions, MOST_CHARACTERS // 2)
    room = MOST_CHARACTERS - sum(_size(kept[place]) for place in instructions if place in kept)
    placed = {*asked, *instructions}
    kept |= _fitting(plain, [place for place in reversed(range(len(plain))) if place not in placed], room)
    shown = [kept[place] for place in sorted(kept)]
    return Conversation(shown, shown != plain or any(map(_has_attachment, messages)))


def _fitting(messages: Sequence[Message], places: Sequence[int], room: int) -> dict[int, Message]:
    """Take the messages at these places until the room is full. The one that fills it loses its end."""
    kept = {}
    for place in places:
        message = messages[place]
        if _size(message) > room:
            if room > _OF_A_MESSAGE:
                start = message["content"][: room - _OF_A_MESSAGE - 1]
                kept[place] = {"role": message["role"], "content": f"{start}…"}
            break
        kept[place], room = message, room - _size(message)
    return kept


def _plain(message: Message) -> Message:
    others = {name: message[name] for name in ("name", "tool_calls", "tool_call_id") if message.get(name)}
    return {"role": message["role"], "content": text_of(message), **others}


def _size(message: Message) -> int:
    return _OF_A_MESSAGE + sum(len(str(value)) for name, value in message.items() if name != "role")


def _has_attachment(message: Message) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and any(isinstance(part, Mapping) and "text" not in part for part in parts)
