"""Showing a reply that may be better than the top one, where only the shown reply gets graded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.learning.linear.logit import Array

TEMPERATURE = 0.6
"""Draws are narrower than the belief. Plain Thompson sampling pays to rank agents that hardly differ."""
PATIENCE = 200
"""After this many decisions in a row without feedback, exploring stops until the next."""
MEMORY = 20


class BlindSpots(NamedTuple):
    """How often recent outcomes on replies that differed have left some of them ungraded."""

    outcomes: int = 0
    share: float = 0.0

    @property
    def call_for_exploring(self) -> bool:
        return self.share >= 0.5

    def after(self, votes: Sequence[Vote], grades: Grades) -> BlindSpots:
        groups = {vote.group for vote in votes}
        if len(groups) == 1 or not votes[0].likeness:  # Where only one can be right, a thumb speaks of all.
            return self
        blind = bool(groups - {vote.group for vote in votes if vote.agent in grades.known})
        return BlindSpots(
            self.outcomes + 1, self.share + (blind - self.share) / min(self.outcomes + 1, MEMORY)
        )


def thompson_draw(mean: Array, covariance: Array, random: np.random.Generator, boldness: float = 1) -> Array:
    """Draw scores from what is believed of them."""
    spread = np.linalg.cholesky(covariance + 1e-9 * np.eye(len(mean)))
    drawn: Array = mean + boldness * TEMPERATURE * spread @ random.standard_normal(len(mean))
    return drawn
