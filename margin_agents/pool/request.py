"""One task, as the pool puts it to its agents."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from margin_agents.answers.kind import Kind
from margin_agents.records import Message


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    """The caller's own messages, before any instruction of ours is added."""
    kind: Kind
    params: Mapping[str, Any] = field(default_factory=dict)
    """OpenAI-style parameters for every agent: temperature, max_tokens, stop, tools and so on."""
    seed: int | None = None
    """Seeds the consistency samples, each differently."""
    stop_early: bool = False
    """Stop consistency sampling once more samples can't change the answer."""
