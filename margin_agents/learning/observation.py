"""What learning needs to know of a decision. The store keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.answers.comparison.fields.slots import Column
from margin_agents.learning.routing.cost_controller import Pace

ANY_VERSION = "*"
"""Answers gathered elsewhere have this version. They speak for whichever version of the agent is in use."""


class Check(NamedTuple):
    role: Literal["verifier", "judge"]
    name: str


CheckGrades = Mapping[Check, float]


class Checked(NamedTuple):
    """An answer that was checked."""

    vote: int | None
    """This is the index of the vote that gave it, or `None` for a merged record."""
    prior: float
    """The vote gave it this probability."""
    grades: CheckGrades


@dataclass(frozen=True)
class Observation:
    """What a learner predicts from and, with the result filled in, learns from. A new signal goes here."""

    votes: tuple[Vote, ...]
    exclusive: bool = True
    """Two different answers can't both be right."""
    unheard: int = 0
    """This many agents of the pool failed, or were not asked."""
    winner: int | None = None
    """This is the index of the chosen vote, before any check. It is `None` in an imported trace."""
    preferred: int | None = None
    """The checks had this vote returned in the winner's place."""
    probability: float | None = None
    """The caller was told this probability."""
    checked: tuple[Checked, ...] = ()
    verified: bool = False
    """A verifier that outranks the vote graded the returned answer, whether as a pass or as a fail."""
    max_error: float | None = None
    abstained: bool = False
    drawn: bool | None = None
    """A decision that an audit didn't draw teaches nothing. Without an audit, this is `None`."""
    shown: Column | None = None
    """This is the record that the caller got, where the vote was on each field."""
    shadows: tuple[Vote, ...] = ()
    """These answers had no vote. One that agrees with a vote has its group, and teaches only of itself."""
    shadows_before_outcome: int | None = None
    """This many shadows came before the first outcome, if not all. The others have events of their own."""
    pace: Pace | None = None

    @property
    def returned(self) -> int | None:
        return self.winner if self.preferred is None else self.preferred

    @property
    def unheard_share(self) -> float:
        return self.unheard / (self.unheard + len(self.votes))
