"""What learning needs to know of a decision. The store keeps it."""

from dataclasses import dataclass

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.answers.comparison.fields.slots import Column
from margin_agents.learning.routing.cost_controller import Pace

ANY_VERSION = "*"
"""Answers gathered elsewhere have this version. They speak for whichever version of the agent is in use."""


@dataclass(frozen=True)
class Observation:
    """What a learner predicts from and, with the result filled in, learns from. A new signal goes here."""

    votes: tuple[Vote, ...]
    exclusive: bool = True
    """Two different answers can't both be right."""
    unheard: int = 0
    """This many agents of the pool failed, or were not asked."""
    winner: int | None = None
    """This is the index of the chosen vote, before any verifier. It is `None` in an imported trace."""
    probability: float | None = None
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
    def unheard_share(self) -> float:
        return self.unheard / (self.unheard + len(self.votes))
