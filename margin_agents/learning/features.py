"""A vote as the scorers see it, and the paper's vote."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple


class VoteFeatures(NamedTuple):
    agent: int
    """This is the index of its `AgentState`."""
    group: int
    calibrated: float
    stated: float = 0.5
    centered_logit: float = 0.0
    """The stated confidence lies this far above the agent's usual one, in log-odds."""
    peer_score: float = 0.0
    pool_factor: float = 1.0
    calls_tools: bool = False

    @property
    def relative(self) -> float:
        """This is its calibrated confidence, without what recent tasks did to all agents alike.

        Those may have been graded for being hard, and how hard this one is shows in its votes.
        """
        return self.calibrated / self.pool_factor


def logit(probability: float, margin: float = 0.02) -> float:
    """Give the log-odds, kept `margin` away from certainty, since models state 100% all the time."""
    if not margin <= probability <= 1 - margin:
        probability = margin if probability < 0.5 else 1 - margin
    return math.log(probability / (1 - probability))


def summed_confidence(votes: Sequence[VoteFeatures]) -> list[float]:
    """Give each vote the score of its group under Eq. 8."""
    by_group = defaultdict(list)
    for vote in votes:
        by_group[vote.group].append(vote.calibrated)
    return [math.fsum(by_group[vote.group]) for vote in votes]
