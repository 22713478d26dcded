"""Showing a reply that may be better than the top one, where only the shown reply gets graded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margin_agents.learning.observation import Grades, Vote
from margin_agents.learning.scorers.replies import Scores

TEMPERATURE = 0.6
"""Draws are narrower than the belief. Plain Thompson sampling pays to rank agents that hardly differ."""
NEAR_TIE = 0.05
"""Between two probabilities. A tool call has side effects, so no wider a gap is risked for or against one."""
PATIENCE = 200
"""After this many decisions in a row without feedback, exploring stops until the next."""
MEMORY = 20


class BlindSpots(NamedTuple):
    """Of the recent outcomes on replies that differed, the share that left some of them ungraded."""

    outcomes: int = 0
    share: float = 0.0

    @property
    def call_for_exploring(self) -> bool:
        return self.share >= 0.5

    def after(self, votes: Sequence[Vote], grades: Grades) -> BlindSpots:
        groups = {vote.group for vote in votes}
        if len(groups) == 1:
            return self
        blind = bool(groups - {vote.group for vote in votes if vote.agent in grades.known})
        return BlindSpots(
            self.outcomes + 1, self.share + (blind - self.share) / min(self.outcomes + 1, MEMORY)
        )


def challenger(votes: Sequence[Vote], scores: Scores, top: int, luck: float) -> int:
    """Thompson sampling: the reply that is best under one draw from what is believed of the weights."""
    noise = np.random.default_rng(int(luck * 2**53)).standard_normal(len(votes))
    spread = np.linalg.cholesky(scores.covariance + 1e-9 * np.eye(len(votes)))
    drawn = int(np.argmax(scores.mean + TEMPERATURE * spread @ noise))
    if votes[drawn].group == votes[top].group:  # one thumb grades both
        return top
    has_effects = any(vote.likeness and vote.likeness.calls_tools for vote in (votes[top], votes[drawn]))
    return top if has_effects and scores.probability(top) - scores.probability(drawn) > NEAR_TIE else drawn
