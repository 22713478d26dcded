"""What learning needs to know of a decision and of its outcome. The store keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from margin_agents.answers.comparison.fields.grading import Marks
from margin_agents.answers.comparison.fields.slots import Column
from margin_agents.answers.comparison.likeness import Likeness
from margin_agents.learning.routing.cost_controller import Pace
from margin_agents.records import Response

UNSTATED_CONFIDENCE = 0.5
PASS_MARK = 0.5
"""A grade from here up counts as right."""
ANY_VERSION = "*"
"""The version of answers gathered elsewhere. They speak for whichever version of the agent is in use."""

Unit = Literal["answer", "reply", "field"]
"""What gets a score: each distinct answer, each reply, or each value of each field."""


class Vote(NamedTuple):
    agent: str
    group: int
    """Votes for one answer share a number. Numbers run from 0, without gaps."""
    confidence: float
    source: str = "verbalized"
    version: str = ""
    likeness: Likeness | None = None
    """All of a task's votes have one, or none. With it, each is scored as a reply of its own."""
    column: Column | None = None
    """Likewise. With it, the vote is held on each field."""
    peer_score: float = 0.0
    """What the agent's agreement with the others in earlier decisions adds to its vote."""
    follow_up: bool = False
    """It was asked because earlier answers left doubt, so the task is no fair test of it."""


def votes_of(
    responses: Sequence[Response],
    groups: Sequence[int],
    likenesses: Mapping[str, Likeness] | None = None,
    default_version: str = "",
    columns: Mapping[str, Column] | None = None,
) -> tuple[Vote, ...]:
    numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
    return tuple(
        Vote(
            response.agent,
            numbers[group],
            UNSTATED_CONFIDENCE if response.confidence is None else response.confidence,
            response.source,
            response.version or default_version,
            likenesses[response.agent] if likenesses else None,
            columns[response.agent] if columns else None,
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
    """The index of the chosen vote, before any verifier. `None` if no vote was held, as in a trace."""
    probability: float | None = None
    max_error: float | None = None
    abstained: bool = False
    drawn: bool | None = None
    """Whether an audit drew it: if not, it teaches nothing. `None` without an audit."""
    shown: Column | None = None
    """The record that the caller got, where the vote was on each field."""
    shadows: tuple[Vote, ...] = ()
    """Answers without a vote. One that agrees with a vote has its group. Each teaches of its agent alone."""
    shadows_before_outcome: int | None = None
    """How many came before the first outcome, if not all. The others have events of their own."""
    pace: Pace | None = None

    @property
    def eligible(self) -> list[int]:
        """The votes that can win."""
        faults = [vote.likeness.faults if vote.likeness else 0 for vote in self.votes]
        return [index for index, count in enumerate(faults) if count == min(faults)]

    @property
    def unit(self) -> Unit:
        first = self.votes[0]
        return "field" if first.column else "reply" if first.likeness else "answer"


@dataclass(frozen=True)
class Grades:
    """All that feedback has established about one decision."""

    known: dict[str, float] = field(default_factory=dict)
    """By agent, from 0 to 1."""
    winner_only: bool = False
    """The feedback was about the winner, so the other agents' outcomes are to be inferred."""
    truth: str | None = None
    """Under `per_field`, a JSON list of the parts in which it was given."""
    marks: Marks | None = None
    """With them, `known` has each agent's share of right fields."""
    thumb: bool | None = None
    """Whether a merged record was right as a whole."""

    @property
    def is_empty(self) -> bool:
        return not self.known and self.thumb is None
