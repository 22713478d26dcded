"""How a reply ended, in any provider's word for it. Only one that ended normally can vote."""

from collections.abc import Mapping
from typing import Any

ENDED_EARLY = "the stream ended before the model did"

_NORMAL = """
    stop end_turn stop_sequence eos eos_token complete completed finished end normal end_of_text
    tool_calls tool_call tool_use function_call
"""
_AT_THE_LIMIT = "length max_tokens max_output_tokens model_length model_context_window_exceeded"
_FILTERED = (
    "content_filter content_filtered refusal safety recitation blocklist prohibited_content spii sensitive"
)


def ending(*reasons: object) -> dict[str, Any]:
    """Return the fields of a `Reply` that tell how it ended."""
    words = {str(reason).lower().rpartition(".")[2] for reason in reasons if reason}
    if words & set(_AT_THE_LIMIT.split()):
        return {"cut_off": True}
    if words & set(_FILTERED.split()):
        return {"refusal": "stopped by a content filter"}
    return {"broken_off": ", ".join(sorted(words - set(_NORMAL.split()))) or None}


def ending_of_response(about: Mapping[str, Any], *reasons: object) -> dict[str, Any]:
    """The Responses API has a status in place of a reason."""
    status = about.get("status") if about.get("status") in ("incomplete", "failed", "cancelled") else None
    return ending(*reasons, status, (about.get("incomplete_details") or {}).get("reason"))
