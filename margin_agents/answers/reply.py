"""Read one reply: drop the private reasoning, then find the confidence and the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from margin_agents.answers.kind import Kind
from margin_agents.answers.marks import CodeBlocks

MAX_REPLY = 4_000_000
"""Characters. A longer reply holds no answer."""

_TAG = r"(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(rf"\s*+<({_TAG})>", re.I)
OPENING = re.compile(rf"""(?<![`"'])<think(?:ing)?>|\A\s*<{_TAG}>""", re.I)
CLOSING = re.compile(rf"</{_TAG}>", re.I)
# A tag in quotes or backticks is being talked about.
_ANY_TAG = re.compile(r"""<(?<![`"']<)(/?)think(?:ing)?>|<(/)think(?:ing)?>(?![`"'])""", re.I)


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
    text, confidence = kind.split(without_reasoning(reply))
    answer = kind.read_calls(tool_calls) if tool_calls else None
    return Reading(kind.read(text) if answer is None else answer, confidence, text)


def without_reasoning(reply: str) -> str:
    if opening := _OPENING.match(reply):
        closing = re.search(f"</{opening[1]}>", reply, re.I)
        reply = reply[closing.end() :].lstrip() if closing else ""
    code = CodeBlocks(reply)
    kept: list[str] = []
    start, thinking = 0, False
    for tag in _ANY_TAG.finditer(reply):
        if tag.start() in code:
            continue
        if tag[1] or tag[2]:
            if not thinking:  # The chat template opened the tag, so all of it so far was reasoning.
                kept.clear()
            start, thinking = tag.end(), False
        elif not thinking:
            kept.append(reply[start : tag.start()])
            start, thinking = tag.start(), True
    if thinking and kept[-1].rpartition("\n")[2].strip():
        thinking = False  # Unclosed and in the middle of a sentence: a mention.
    visible = "".join(kept) + ("" if thinking else reply[start:])
    return visible.strip() if len(visible) < len(reply) else reply
