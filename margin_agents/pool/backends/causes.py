"""Why a call failed, whichever library or provider raised the error."""

import re
from collections.abc import Iterator

from margin_agents.records import Cause

NO_CREDIT = re.compile(
    r"(?i)insufficient[_ ](?:quota|balance|credits|funds)|exceeded your current quota|balance is too low"
    r"|(?:purchase|any|out of|all available) (?:more )?credits|billing[_ ]hard[_ ]limit"
    r"|reached (?:your|its) [\w ]{0,30}(?:usage|spending) limit"
)
BAD_KEY = re.compile(
    r"(?i)(?:incorrect|invalid|expired)[ _](?:x-)?api[ _-]?key"
    r"|api[ _-]?key[ _](?:is |has |was )?(?:not valid|not found|invalid|expired)"
)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
_TOO_LONG = re.compile(
    r"(?i)context (?:length|window|size)|prompt (?:is )?too long|input token count.*exceeds"
)
_FLAGGED = re.compile(r"(?i)moderation|\bflagged|guardrail|content (?:policy|filter)")
_BY_CLASS: dict[str, Cause] = {
    "ContextWindowExceededError": "too_long",
    "ContextOverflowError": "too_long",
    "ContentPolicyViolationError": "refused",
    "ModelRefusalError": "refused",
}
"""These are LiteLLM's and LangChain's. They go by name, so that neither is imported for the other's error."""
_WITHOUT_STATUS = {
    "ModelInvalidRequestError": 400,
    "ModelAuthenticationError": 401,
    "ModelPermissionDeniedError": 403,
    "ModelNotFoundError": 404,
    "ModelTimeoutError": 408,
    "ModelRateLimitError": 429,
    "ModelAPIError": 500,
    "ModelConnectionError": 503,
}
_BY_STATUS: dict[int, Cause] = {
    **dict.fromkeys((400, 413, 422), "rejected"),
    **dict.fromkeys((401, 402, 403), "access"),
    408: "timeout",
    429: "rate_limit",
}


def status_of(error: BaseException) -> int | None:
    if isinstance(status := getattr(error, "status_code", None), int):
        return status
    return next((_WITHOUT_STATUS[name] for name in _classes(error) if name in _WITHOUT_STATUS), None)


def cause_of(error: BaseException) -> Cause:
    """Go by the error's class, and then by its status, which providers don't use alike."""
    if named := [_BY_CLASS[name] for name in _classes(error) if name in _BY_CLASS]:
        return named[0]
    if (status := status_of(error)) is None:
        return "error"
    complaint = str(error)
    if status in (400, 413, 422) and _TOO_LONG.search(complaint):
        return "too_long"
    if status == 403 and _FLAGGED.search(complaint):
        return "refused"
    is_empty = NO_CREDIT.search(complaint) and retry_delay(complaint) is None
    if is_empty or (status == 400 and BAD_KEY.search(complaint)):
        return "access"
    return _BY_STATUS.get(status, "unavailable")


def retry_delay(complaint: str) -> float | None:
    """Gemini's limit per minute is a "quota" too, but it says after how many seconds to try again."""
    delay = _RETRY_DELAY.search(complaint)
    return float(delay[1]) if delay and "PerDay" not in complaint else None


def was_sent(error: BaseException | None) -> bool:
    """Say whether the connection broke after the request had gone out. The provider may then bill it."""
    for _ in range(20):  # Each library wraps the error of the one below it.
        if error is None:
            break
        if {"ReadError", "ReadTimeout", "RemoteProtocolError"} & set(_classes(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def _classes(error: BaseException) -> Iterator[str]:
    return (base.__name__ for base in type(error).__mro__)
