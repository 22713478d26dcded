"""Read one reply: drop the private reasoning, then find the confidence and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.parsing.reasoning import visible
from margin_agents.records import whole_characters

MAX_REPLY = 4_000_000
"""A reply with more characters holds no answer."""
MAX_SHORT_REPLY = 200_000
"""A reply that should hold a short answer may have so many characters, beside its reasoning."""


@dataclass(frozen=True)
class Reading:
    answer: str | None
    confidence: float | None
    text: str
    """This is the reply without its reasoning tags and its statement of confidence."""
    own_text: str = ""
    """This is the part of `text` in which the answer was looked for."""
    error: str = ""
    """This names the limit that the reply is past."""


def read_reply(reply: str, kind: Kind, tool_calls: Sequence[dict[str, Any]] = (), task: str = "") -> Reading:
    """Read a reply in time proportional to its length. What can't be found is `None`."""
    if len(reply) > MAX_REPLY:
        return _too_long(MAX_REPLY)
    is_short = kind.short and not kind.structured
    reply = visible(whole_characters(reply), task, is_short=is_short)
    if is_short and len(reply) > MAX_SHORT_REPLY:
        return _too_long(MAX_SHORT_REPLY)
    text, confidence = kind.split(reply)
    own_text = text
    if (own := kind.own_part(reply, task)) != reply:
        own_text, confidence = kind.split(own)
    answer = kind.read_calls(tool_calls) if tool_calls else None
    return Reading(kind.read(own_text) if answer is None else answer, confidence, text, own_text)


def _too_long(limit: int) -> Reading:
    return Reading(None, None, "", error=f"the reply is longer than {limit:,} characters. Set max_tokens")
