"""What learning needs to know of a decision and of its outcome. The store keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from margin_agents.records import Response

UNSTATED_CONFIDENCE = 0.5
PASS_MARK = 0.5
"""A grade from here up counts as right."""
ANY_VERSION = "*"
"""The version of answers gathered elsewhere. They speak for whichever version of the agent is in use."""


class Vote(NamedTuple):
    agent: str
    group: int
    """Votes for one answer share a number. Numbers run from 0, without gaps."""
    confidence: float
    source: str = "verbalized"
    version: str = ""


def votes_of(
    responses: Sequence[Response], groups: Sequence[int], default_version: str = ""
) -> tuple[Vote, ...]:
    numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
    return tuple(
        Vote(
            response.agent,
            numbers[group],
            UNSTATED_CONFIDENCE if response.confidence is None else response.confidence,
            response.source,
            response.version or default_version,
        )
        for response, group in zip(responses, groups, strict=True)
    )


@dataclass(frozen=True)
class Observation:
    """What a learner predicts from and, with the result filled in, learns from. A new signal goes here."""

    votes: tuple[Vote, ...]
    exclusive: bool = True
    """Two different answers can't both be right."""
    unheard: int = 0
    """How many of the pool failed, or were not asked."""
    winner: int | None = None
    """The index of the vote that won, before any verifier. `None` if no vote was held, as in a trace."""
    probability: float | None = None
    max_error: float | None = None
    abstained: bool = False
    drawn: bool | None = None
    """Whether an audit drew it: if not, it teaches nothing. `None` without an audit."""


@dataclass(frozen=True)
class Grades:
    """All that feedback has established about one decision."""

    known: dict[str, float] = field(default_factory=dict)
    """By agent, from 0 to 1."""
    winner_only: bool = False
    """The feedback was about the winner, so the other agents' outcomes are to be inferred."""
    truth: str | None = None
