"""What a model is asked when it judges a reply, and how its verdict becomes a grade."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.answers.kinds.choice import Choice
from margin_agents.pool.attachments import attachments_in
from margin_agents.pool.task import Request
from margin_agents.records import Message, Response, text_of

_OUR_TAG = re.compile(r"<(?=/?(?:message|allowed|reply)\b)", re.I)


class Verdict(Choice):
    def __init__(self) -> None:
        super().__init__(["yes", "no"])

    def prompt_names(self) -> tuple[str, str]:
        return "judge", "confidence"


def request_to_judge(messages: Sequence[Message], answer: str, options: Mapping[str, Any]) -> Request:
    """The judge sees the conversation, and what the answer had to fit. It sees nobody's name."""
    parts = [_tagged("message", _said_in(message), f' role="{message["role"]}"') for message in messages]
    if allowed := options.get("choices") or options.get("schema"):
        parts.append(_tagged("allowed", json.dumps(allowed, ensure_ascii=False)))
    text = "\n".join([*parts, _tagged("reply", answer), "", "Is the reply correct?"])
    attachments = attachments_in(messages)
    content = [*attachments, {"type": "text", "text": text}] if attachments else text
    return Request([{"role": "user", "content": content}], Verdict())


def grade_in(verdict: Response) -> float:
    """A measured confidence softens the verdict. A stated one says too little about a yes or a no."""
    is_measured = verdict.confidence is not None and verdict.source != "verbalized"
    sure = max(verdict.confidence or 0, 0.5) if is_measured else 1.0
    return sure if verdict.answer == "yes" else 1 - sure


def _said_in(message: Message) -> str:
    calls = [json.dumps(call.get("function"), ensure_ascii=False) for call in message.get("tool_calls") or ()]
    return "\n".join(filter(None, [text_of(message), *calls]))


def _tagged(tag: str, text: str, attributes: str = "") -> str:
    """A tag inside the text is broken, or a reply could pose as our question."""
    return f"<{tag}{attributes}>\n{_OUR_TAG.sub('< ', text)}\n</{tag}>"
