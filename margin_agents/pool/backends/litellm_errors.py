"""What a LiteLLM error means: its cause in plain words, and whether another try could help."""

import random
import re
import time
from collections.abc import Callable, Coroutine
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import NO_TOOLS, TOO_LONG, CallError, Reply, cause_of
from margin_agents.records import Cause

_PREFIXES = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)\s*[:-]\s*)+")
_ABOUT_KEY = re.compile(r"(?i)api[ _-]?key|missing credentials")
_NO_QUOTA = re.compile(r"(?i)insufficient_quota|exceeded your current quota|credit balance is too low")
_NO_TOOLS = re.compile(r"(?i)not support (?:tools|tool use|function call)|tools?\W+(?:is|are) not supported")
_RETRY_DELAY = re.compile(r"""retryDelay\W+(\d+(?:\.\d+)?)s""")
_LOST = re.compile(r"(?i)connect|reset by peer|broken pipe|payload is not completed|incomplete|timed out")


class ProviderError(CallError):
    def __init__(
        self,
        message: str,
        cause: Cause,
        status: int | None = None,
        passing: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, cause)
        self.status, self.passing, self.retry_after = status, passing, retry_after


def retrying(retries: int, deadline: float) -> Callable[..., Coroutine[Any, Any, Reply]]:
    """Return a caller that repeats after passing errors, but begins no wait that ends past the deadline."""
    import tenacity

    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ProviderError) and error.passing),
        wait=_wait,
        stop=tenacity.stop_after_attempt(retries + 1)
        | tenacity.stop_before_delay(deadline - time.monotonic()),
        reraise=True,
    )


def _wait(state: Any) -> float:
    """Wait as long as the server asks, or else back off, with jitter so that callers don't return at once."""
    backoff = 0.25 * 2 ** min(state.attempt_number - 1, 5) + random.uniform(0, 0.25)
    return float(state.outcome.exception().retry_after or backoff)


def diagnose(error: Exception, agent: Agent, litellm: Any) -> ProviderError:
    """LiteLLM's classes mislead (a missing key is an InternalServerError), so this reads the message too."""
    status: int | None = getattr(error, "status_code", None)
    detail = _PREFIXES.sub("", str(error).split("\nTraceback")[0]).strip() or type(error).__name__
    if status == 401 or (status == 500 and _ABOUT_KEY.search(detail)):
        if not agent.api_key and (missing := litellm.validate_environment(agent.model)["missing_keys"]):
            return ProviderError(
                f"no API key. Set {' and '.join(missing)}, or give the agent an api_key; "
                "a server that needs none takes any text",
                "access",
            )
        if status == 401:
            return ProviderError(f"the API key was refused (401). Check it. {detail}", "access")
    # Gemini's limit per minute is a "quota" too, but says when to try again.
    delay = None if "PerDay" in detail else _RETRY_DELAY.search(detail)
    if _NO_QUOTA.search(detail) and not delay:
        return ProviderError(
            f"the account's quota is used up. Check its plan and billing. {detail}", "access"
        )
    if _NO_TOOLS.search(detail):
        return ProviderError(f"{NO_TOOLS}: {detail}", "rejected")
    if status in (400, 413) and TOO_LONG.search(detail):
        advice = "Shorten it, or raise the agent's num_ctx" if "ollama" in agent.model else "Shorten it"
        return ProviderError(f"the prompt is too long for the model. {advice}. {detail}", "too_long")
    headers = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None)
    wait = _retry_after(headers or {})
    wait = float(delay[1]) if delay and wait is None else wait
    if isinstance(error, ConnectionError) or (status == 500 and wait is None and _LOST.search(detail)):
        return ProviderError(
            f"no connection to the server, or it broke off. Check its address. {detail}",
            "unavailable",
            passing=True,
        )
    if status is None:
        return ProviderError(f"{type(error).__name__}: {detail}", "error")
    advice = f" (the server asks for a wait of {wait:.3g} s)" if wait else ""
    return ProviderError(
        f"error {status}{advice}: {detail}",
        cause_of(status, detail),
        status,
        status in (408, 429) or status >= 500,
        wait,
    )


def _retry_after(headers: Any) -> float | None:
    """The header holds seconds or a date."""
    value = str(headers.get("retry-after") or headers.get("Retry-After") or "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
