"""Whether a request still holds the caller's images, files and audio. LiteLLM drops some in silence."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from margin_agents.records import Message

_BASE64 = re.compile(r"[A-Za-z0-9+/]{60,}")
_PAYLOADS = ("url", "image_url", "data", "file_data", "file_id", "base64")
_SAMPLE = 48


def attachments_in(messages: Sequence[Message]) -> list[Mapping[str, Any]]:
    contents = (message.get("content") for message in messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return [part for part in parts if isinstance(part, Mapping) and any(_payloads(part))]


def image_url(part: Mapping[str, Any]) -> str:
    image = part["image_url"]
    return image if isinstance(image, str) else str(image["url"])


def dropped(messages: Sequence[Message], body: object) -> str | None:
    """Name the type of an attachment that the `body` lacks."""
    sent, given = str(body), str(messages)
    lacking = [part for part in attachments_in(messages) if not any(map(sent.__contains__, _payloads(part)))]
    # A link may have been fetched, or an image converted.
    converted = sum(run[0][:_SAMPLE] not in given for run in _BASE64.finditer(sent))
    return str(lacking[-1].get("type")).removesuffix("_url") if len(lacking) > converted else None


def _payloads(part: Mapping[str, Any]) -> Iterator[str]:
    for name, value in part.items():
        if isinstance(value, Mapping):
            yield from _payloads(value)
        elif isinstance(value, str) and name in _PAYLOADS:
            yield value.rpartition(";base64,")[2][:_SAMPLE]
