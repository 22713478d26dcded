"""Turns errors into messages that are free of secrets."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import SecretStr

from margin_agents._util.text import one_line
from margin_agents.pool.agent import Agent, is_langchain

MAX_ERROR_LENGTH = 600
_SECRET_NAME = re.compile(r"key|token|secret|password|credential|authorization", re.IGNORECASE)
_SECRET_SHAPE = re.compile(
    r"\bsk-[\w*.-]{6,}|(?<=Bearer )[\w.~+/=-]{8,}|(?<=://)[^/\s@]{1,500}(?=@)|"
    r"(?:(?<=[?&]key=)|(?<=[?&]password=))[^&\s'\"]+"
)


def scrub(message: str, agent: Agent) -> str:
    """Hide the agent's keys, those in the environment, and whatever else is shaped like one."""
    secrets = {secret for secret in _secrets(os.environ) if len(secret) >= 8}
    secrets.update(_secrets({"api_key": agent.api_key, **agent.extra.get_secret_value()}))
    if is_langchain(agent.model):
        secrets.update(_secrets(vars(getattr(agent.model, "bound", agent.model))))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 4:  # A shorter one is a placeholder, and hiding it would garble the message.
            message = message.replace(secret, "***")
    return one_line(hide_shapes(message), MAX_ERROR_LENGTH)


def hide_shapes(text: str) -> str:
    """Hide what looks like a key, or like the password in an address."""
    return _SECRET_SHAPE.sub("***", text)


def _secrets(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, SecretStr):
            yield from value.get_secret_value().split()
        elif isinstance(value, str) and _SECRET_NAME.search(str(name)):
            yield from value.removeprefix("Bearer ").split()
