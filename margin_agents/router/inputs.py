"""Checks on what callers hand to a router."""

from __future__ import annotations

import inspect
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from margin_agents.answers import Kind, make_kind
from margin_agents.errors import InputError, unknown_option
from margin_agents.learning.learner import VoteRule
from margin_agents.records import Message, Response, text_of

MAX_TASK = 4_000_000
MAX_LABEL = 500

Strategy = Literal["all", "cascade"]
Task = str | Sequence[Any]
Grade = bool | float | None
Verifier = Callable[[str, str], Grade | Awaitable[Grade]]
"""From a task and an answer to a grade, or to `None` if it can't tell."""


class DecideOptions(TypedDict, total=False):
    """What both `ask` and `decide` take. docs/api.md describes them."""

    kind: str | Kind
    choices: Sequence[object] | None
    schema: dict[str, Any] | type | None
    compare: Sequence[str] | None
    scope: str | None
    key: str | None
    verifier: Verifier | None


class AskOptions(DecideOptions, total=False):
    params: Mapping[str, Any] | None


class FeedbackOptions(TypedDict, total=False):
    key: str | None
    scope: str | None
    truth: Any
    correct: bool | None
    outcomes: Mapping[str, bool | float] | None
    replace: bool


@dataclass(frozen=True)
class Policy:
    """How a router decides. Routers with different policies can share a scope."""

    vote: VoteRule
    strategy: Strategy
    max_error: float | None
    audit: float | None

    def __post_init__(self) -> None:
        for name, allowed in (("vote", get_args(VoteRule)), ("strategy", get_args(Strategy))):
            if getattr(self, name) not in allowed:
                raise InputError(
                    f"{name} must be {' or '.join(map(repr, allowed))}, not {getattr(self, name)!r}."
                )
        if self.max_error is not None and not (_is_number(self.max_error) and 0 < self.max_error < 1):
            raise InputError(
                f"max_error must lie between 0 and 1 (0.1 is one in ten), not {self.max_error!r}."
            )
        check_audit(self.audit)


def check_audit(audit: float | None) -> None:
    if audit is not None and not (_is_number(audit) and 0 < audit <= 1):
        raise InputError(f"audit must be a share above 0 and up to 1, such as 0.02, not {audit!r}.")


def check_pool(agents: Sequence[object]) -> None:
    if not agents:
        raise InputError("The pool is empty. Name its models, as in Router(['ollama_chat/qwen3:8b']).")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Python's own error for a misspelt keyword is a TypeError that suggests nothing."""
    for name in given:
        if name not in known:
            raise InputError(unknown_option(name, list(known)))


def keyword_options(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]


def check_label(label: object, what: str) -> None:
    """Scopes, keys and ids go into a database's index and onto terminals."""
    if not (isinstance(label, str) and label.strip() and len(label) <= MAX_LABEL and label.isprintable()):
        raise InputError(f"{what} must be 1 to {MAX_LABEL} printable characters, not {repr(label)[:80]}.")


def check_options(*, scope: object, verifier: object, key: object = None, seed: object = None) -> None:
    for label, what in ((scope, "A scope"), (key, "A key")):
        if label is not None:
            check_label(label, what)
    if not (verifier is None or callable(verifier)):
        raise InputError("verifier must be a function of the task and an answer, which returns a grade.")
    if not (seed is None or isinstance(seed, int)):
        raise InputError(f"seed must be a whole number, not {seed!r}.")


def id_or_key(decision_id: str | None, key: str | None) -> tuple[str, str]:
    if key is not None and decision_id is None:
        check_label(key, "A key")
        return "key", key
    if key is None and decision_id is not None:
        check_label(decision_id, "A decision's id")
        return "id", decision_id
    if key is None:
        raise InputError(
            "Say which decision the feedback is about, by its id or by key=. "
            "A reply that was cut off has no id, and takes no feedback."
        )
    raise InputError("Name the decision by its id or by its key, and not by both.")


def checked_responses(responses: Iterable[Response]) -> list[Response]:
    listed = list(responses) if isinstance(responses, Iterable) else []
    if not (listed and all(isinstance(response, Response) for response in listed)):
        raise InputError("Give a list of one or more Response(agent=..., answer=..., confidence=...).")
    for agent, count in Counter(response.agent for response in listed).items():
        if count > 1:
            raise InputError(f"Two responses are from {agent!r}. Give each agent a name of its own.")
    return listed


def kind_for(kind: str | Kind, *, verified: bool, **options: Any) -> Kind:
    if kind == "code":
        from margin_agents.verify import CodeKind, find_sandbox

        if not verified:
            find_sandbox()  # without one, stop before any model is paid
        kind = CodeKind(probe=not verified)
    return make_kind(kind, **options)


def messages_of(task: Task) -> list[Message]:
    given: Any = [{"role": "user", "content": task}] if isinstance(task, str) else task
    if isinstance(given, Sequence) and "langchain_core.messages" in sys.modules:
        from langchain_core.messages import BaseMessage, convert_to_openai_messages

        given = [convert_to_openai_messages([m])[0] if isinstance(m, BaseMessage) else m for m in given]
    if not (isinstance(given, Sequence) and all(isinstance(one, Mapping) and "role" in one for one in given)):
        raise InputError("A task is a string, or a list of messages like {'role': 'user', 'content': '...'}.")
    messages = [dict(one) for one in given]
    contents = [message.get("content") for message in messages]
    if not any(content.strip() if isinstance(content, str) else content for content in contents):
        raise InputError("The task is empty. Give the question or instruction to put to the models.")
    if (size := sum(len(text_of(message)) for message in messages)) > MAX_TASK:
        raise InputError(f"The task has {size:,} characters, and the limit is {MAX_TASK:,}. Split it up.")
    return messages
