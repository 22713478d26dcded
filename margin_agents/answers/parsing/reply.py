"""Read one reply: drop the private reasoning, then find the confidence and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.parsing.reasoning import visible
from margin_agents.records import whole_characters

MAX_REPLY = 4_000_000
"""Characters. A longer reply holds no answer."""


@dataclass(frozen=True)
class Reading:
    answer: str | None
    confidence: float | None
    text: str
    """The reply without its reasoning tags and its statement of confidence."""


def read_reply(reply: str, kind: Kind, tool_calls: Sequence[dict[str, Any]] = ()) -> Reading:
    """Read a reply in time proportional to its length. What can't be found is `None`."""
    if len(reply) > MAX_REPLY:
        return Reading(None, None, "")
    text, confidence = kind.split(visible(whole_characters(reply)))
    answer = kind.read_calls(tool_calls) if tool_calls else None
    return Reading(kind.read(text) if answer is None else answer, confidence, text)
