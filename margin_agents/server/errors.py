"""Errors in OpenAI's shape, with a status that tells a client whether to try again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fastapi import Response

from margin_agents.errors import (
    BudgetError,
    FeedbackConflictError,
    InputError,
    MarginError,
    NoAnswerError,
    StoreError,
    UnknownDecisionError,
)

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_TRANSIENT = (408, 429, 503)
_CODES: dict[type[MarginError], tuple[int, str]] = {
    BudgetError: (429, "insufficient_quota"),
    InputError: (400, "invalid_request"),
    UnknownDecisionError: (404, "unknown_decision"),
    FeedbackConflictError: (409, "feedback_conflict"),
    NoAnswerError: (502, "no_answer"),
    StoreError: (503, "store_unavailable"),
}


class HTTPError(Exception):
    """`details` go into the error object beside OpenAI's fields."""

    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.details = status, code, details

    @classmethod
    def of(cls, error: Exception) -> HTTPError:
        if isinstance(error, HTTPError):
            return error
        if isinstance(error, NoAnswerError) and (fault := error.callers_fault):
            return cls(
                400, "context_length_exceeded" if fault == "too_long" else "invalid_request", str(error)
            )
        for family, (status, code) in _CODES.items():
            if isinstance(error, family):
                return cls(status, code, str(error))
        return cls(500, "internal_error", "The server failed on this request. Its log has the cause.")

    def body(self) -> dict[str, Any]:
        ours = self.status >= 500 or self.status == 424
        type_ = _TYPES.get(self.status, "server_error" if ours else "invalid_request_error")
        return {
            "error": {"message": str(self), "type": type_, "param": None, "code": self.code, **self.details}
        }

    def response(self) -> Response:
        # Left alone, OpenAI's clients repeat every 409 and 5xx, and each repeat pays the whole pool again.
        is_transient = self.status in _TRANSIENT and self.code != "insufficient_quota"
        headers = {"retry-after": "1"} if is_transient else {"x-should-retry": "false"}
        if self.status == 401:
            headers["www-authenticate"] = "Bearer"
        return json_response(self.body(), self.status, headers)


def json_response(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """The body is ASCII, because a model's text may hold half a character, which UTF-8 can't carry."""
    return Response(json.dumps(data), status, headers, media_type="application/json")
