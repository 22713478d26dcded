"""What learning needs to know of a decision. The store keeps it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.answers.comparison.fields.slots import Column
from margin_agents.learning.linear.logit import Array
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


class Shortlist(NamedTuple):
    """What the student knew of the labels that came into question for one task.

    Each list has an item for each of `labels`, and a last one for all the others if there are any.
    """

    size: int
    """The task has this many labels."""
    is_ordered: bool
    labels: Sequence[int]
    scores: Sequence[float] = ()
    """These come from the task's text."""
    frequencies: Sequence[float] = ()
    confusions: Mapping[str, Sequence[float]] = {}
    """By agent, these say how much more often than expected each label was true when it answered so."""

    @property
    def sizes(self) -> list[int]:
        """Each row stands for so many labels."""
        others = self.size - len(self.labels)
        return [1] * len(self.labels) + ([others] if others else [])

    def row_of(self, label: int | None) -> int:
        return self.labels.index(label) if label in self.labels else len(self.labels)

    def rows_of(self, by_label: ArrayLike) -> Array:
        """Shorten arrays that have an item for each of the task's labels. The others get their mean."""
        values = np.array(by_label, dtype=float)
        rows = values[:, self.labels]
        if others := self.size - len(self.labels):
            return np.column_stack([rows, (values.sum(axis=1) - rows.sum(axis=1)) / others])
        return rows

    def by_label(self, chances: Array) -> list[float]:
        """Give each of the task's labels its share of its row's chance."""
        spread = np.full(self.size, chances[-1] / self.sizes[-1])
        spread[list(self.labels)] = chances[: len(self.labels)]
        return list(spread.tolist())


class Posterior(NamedTuple):
    """An answer's log-odds after the checks, in two parts."""

    odds: float
    """The vote and its own checks gave it these."""
    by_rivals: float
    """The checks of the other answers added this, which holds as far as only one can be right."""

    @property
    def chance(self) -> float:
        return (1 + math.tanh(sum(self) / 2)) / 2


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
    posterior: Posterior | None = None
    """Where judges had a say, the probability was worked out from this."""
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
    shortlist: Shortlist | None = None

    @property
    def heard(self) -> tuple[Vote, ...]:
        """These are the agents' votes, without the student's."""
        return self.votes[:-1] if self.votes[-1].is_students else self.votes

    @property
    def returned(self) -> int | None:
        return self.winner if self.preferred is None else self.preferred

    @property
    def unheard_share(self) -> float:
        return self.unheard / (self.unheard + len(self.votes))
