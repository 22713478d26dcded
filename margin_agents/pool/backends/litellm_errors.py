"""What a LiteLLM error means: its cause in plain words, and whether another try could help."""

import random
import re
import time
from collections.abc import Callable, Coroutine, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import NO_TOOLS, CallError, Reply
from margin_agents.pool.backends.causes import BAD_KEY, NO_CREDIT, cause_of, retry_delay, status_of
from margin_agents.pool.task import Task
from margin_agents.records import Cause

_PREFIXES = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)\s*[:-]\s*)+")
_ABOUT_KEY = re.compile(r"(?i)api[ _-]?key|missing credentials")
_NO_TOOLS = re.compile(r"(?i)not support (?:tools|tool use|function call)|tools?\W+(?:is|are) not supported")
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


def retrying(retries: int, task: Task) -> Callable[..., Coroutine[Any, Any, Reply]]:
    """Return a caller that repeats after passing errors, but begins no wait that ends past the deadline."""
    import tenacity

    async def pay_again(state: Any) -> None:
        """A try that broke off may be billed, so the next needs room in the budget."""
        if (error := state.outcome.exception()).billed:
            if task.permit and not await task.permit():
                raise error
            task.meter.broken_off += 1

    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ProviderError) and error.passing),
        wait=_wait,
        stop=tenacity.stop_after_attempt(retries + 1)
        | tenacity.stop_before_delay(task.deadline - time.monotonic()),
        before_sleep=pay_again,
        reraise=True,
    )


def _wait(state: Any) -> float:
    """Wait as long as the server asks, or else back off, with jitter so that callers don't return at once."""
    backoff = 0.25 * 2 ** min(state.attempt_number - 1, 5) + random.uniform(0, 0.25)
    return float(state.outcome.exception().retry_after or backoff)


def diagnose(error: Exception, agent: Agent, litellm: Any) -> ProviderError:
    """LiteLLM's classes mislead (a missing key is an InternalServerError), so this reads the message too."""
    status, cause = status_of(error), cause_of(error)
    detail = _PREFIXES.sub("", str(error).split("\nTraceback")[0]).strip() or type(error).__name__
    lacks_key = not agent.api_key and (status == 401 or (status == 500 and _ABOUT_KEY.search(detail)))
    missing = lacks_key and litellm.validate_environment(agent.model)["missing_keys"]
    if lacks_key and "Missing API key" in detail:  # That check knows no provider of decision models alone.
        missing = missing or [f"{getattr(error, 'llm_provider', '').upper()}_API_KEY"]
    if missing:
        return ProviderError(
            f"no API key. Set {' and '.join(missing)}, or give the agent an api_key; "
            "a server that needs none takes any text",
            "access",
        )
    if status == 401 or (cause == "access" and BAD_KEY.search(detail)):
        return ProviderError(f"the API key was refused ({status}). Check it. {detail}", "access")
    if cause == "access" and NO_CREDIT.search(detail):
        return ProviderError(
            f"the account's quota is used up. Check its plan and billing. {detail}", cause, status
        )
    if cause == "refused":
        return ProviderError(f"the provider's filter refused the prompt: {detail}", cause)
    if "returned an unexpected response" in detail:  # LiteLLM calls this an error 500, but it won't pass.
        return ProviderError(detail, "unreadable")
    if _NO_TOOLS.search(detail):
        return ProviderError(f"{NO_TOOLS}: {detail}", "rejected")
    # LiteLLM knows many wordings of an overflow, but doesn't raise its class for every provider.
    checkers = litellm.litellm_core_utils.exception_mapping_utils.ExceptionCheckers
    if cause == "too_long" or (cause == "rejected" and checkers.is_error_str_context_window_exceeded(detail)):
        advice = "Shorten it, or raise the agent's num_ctx" if "ollama" in agent.model else "Shorten it"
        return ProviderError(f"the prompt is too long for the model. {advice}. {detail}", "too_long")
    given = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None) or {}
    headers = {name.lower(): str(value).strip() for name, value in given.items()}
    if (wait := _retry_after(headers)) is None:
        wait = retry_delay(detail)
    if isinstance(error, ConnectionError) or (status == 500 and wait is None and _LOST.search(detail)):
        return ProviderError(
            f"no connection to the server, or it broke off. Check its address. {detail}",
            "unavailable",
            passing=True,
        )
    if status is None:
        return ProviderError(f"{type(error).__name__}: {detail}", "error")
    advice = f" (the server asks for a wait of {wait:.3g} s)" if wait else ""
    is_passing = {"true": True, "false": False}.get(
        headers.get("x-should-retry", ""), status in (408, 429) or status >= 500
    )
    return ProviderError(f"error {status}{advice}: {detail}", cause, status, is_passing, wait)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The standard header holds seconds or a date. OpenAI and Azure also send a finer one."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else None
