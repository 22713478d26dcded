"""What agents' agreement says of them when no outcome is known: a one-coin Dawid-Skene model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.learning.agents.roster import peer_weight
from margin_agents.learning.linear.logit import Array
from margin_agents.learning.linear.weights import MOST_AGENTS
from margin_agents.learning.observation import Observation
from margin_agents.learning.scorers import scorer_for

WINDOW = 1000
"""This many of the latest decisions are fitted."""
FEWEST = 10
STEPS = 8
SHRINKAGE = 20
"""Each agent starts with this many answers of the pool's mean skill."""
WRONG_ANSWERS = 5
"""There are taken to be this many ways of getting a task wrong."""
SKILL_WEIGHT, USUAL_VOTE = 1.2, 1.5
CLONES_DIFFER, OF_OTHERS = 0.02, 0.15
"""Two agents are clones in part if they differ in under this share of tasks, and of how often others do."""


class PeerScores(NamedTuple):
    decisions: int = 0
    scores: Mapping[tuple[str, str], float] = {}
    """Each agent and version adds this much to its vote, which is about 0 on average."""

    def scored(self, votes: tuple[Vote, ...]) -> tuple[Vote, ...]:
        if not (self.scores and has_one_right_answer(votes)):
            return votes
        return tuple(
            vote._replace(peer_score=self.scores.get((vote.agent, vote.version), 0.0)) for vote in votes
        )

    def rescored(self, observation: Observation) -> Observation:
        return replace(observation, votes=self.scored(observation.votes))


@dataclass
class LatestPeers:
    """One scope's fit. It is made anew once there are half as many new decisions as it rests on."""

    fitted: PeerScores | None = None
    new_decisions: int = 0

    def get(self, outcomes: float, latest: Callable[[], Sequence[Observation]]) -> PeerScores:
        if not peer_weight(outcomes):
            return PeerScores()
        if self.fitted is None or self.new_decisions >= max(FEWEST, self.fitted.decisions // 2):
            self.fitted, self.new_decisions = fit(latest()), 0
        return self.fitted


def has_one_right_answer(votes: Sequence[Vote]) -> bool:
    """The model needs that. Agents that often make the same tool call may only share a way of working."""
    return scorer_for(votes).goes_by_groups and not any(vote.checksum for vote in votes)


def fit(observations: Sequence[Observation]) -> PeerScores:
    """Fit the latest decisions, which come oldest first."""
    tasks = [seen.heard for seen in observations if seen.heard[1:] and has_one_right_answer(seen.votes)]
    agents = list(dict.fromkeys((vote.agent, vote.version) for votes in reversed(tasks) for vote in votes))
    if len(tasks) < FEWEST:
        return PeerScores(len(observations))
    columns = {agent: column for column, agent in enumerate(sorted(agents[:MOST_AGENTS]))}
    groups, stated = np.full((2, len(tasks), len(columns)), np.nan)
    for row, votes in enumerate(tasks):
        for vote in votes:
            if (column := columns.get((vote.agent, vote.version))) is not None:
                groups[row, column], stated[row, column] = vote.group, vote.confidence
    kept = ~np.isnan(groups).all(axis=1)
    scores = _scores(groups[kept], stated[kept]).round(3)
    return PeerScores(len(observations), dict(zip(columns, scores.tolist(), strict=True)))


def _scores(groups: Array, stated: Array) -> Array:
    """Score the agents. Both arrays go by task and agent, and are NaN where it didn't vote."""
    present, same = ~np.isnan(groups), (groups[:, :, None] == groups[:, None, :]) * 1.0
    shares, answers = _shares(present * 1.0, same), present.sum(axis=0)
    skill = np.full(len(shares), 0.7)
    for _ in range(STEPS):
        weights = np.maximum(_logit(skill) + np.log(WRONG_ANSWERS), 0)
        odds = np.exp(same @ (weights * shares)) * present
        right = odds / (odds / np.maximum(same.sum(axis=2), 1)).sum(axis=1, keepdims=True)
        # Beside the others on the same task, since a cascade shows some agents only the hard ones.
        usual = right @ shares / (present @ shares)
        skill = usual.mean() + ((right - usual[:, None]) * present).sum(axis=0) / (answers + SHRINKAGE)
    ahead = _logit(skill) - np.average(_logit(skill), weights=shares)
    vote = USUAL_VOTE * np.nanmean(stated, axis=0)
    scores: Array = shares * np.maximum(vote + SKILL_WEIGHT * ahead, 0) - vote
    return scores


def _shares(present: Array, same: Array) -> Array:
    """Clones share one vote. Agents count as apart until they have had the chance to differ."""
    together = present.T @ present
    apart = (together - same.sum(axis=0) + 1 - np.eye(len(together))) / (together + 1)
    furthest = np.where(together >= FEWEST, apart, 0).max(axis=1)
    limit = np.minimum(OF_OTHERS * np.minimum.outer(furthest, furthest), CLONES_DIFFER) + 1e-9
    shares: Array = 1 / np.clip(2 - 2 * apart / limit, 0, 1).sum(axis=1)
    return shares


def _logit(probabilities: Array) -> Array:
    clipped = probabilities.clip(0.02, 0.98)
    logits: Array = np.log(clipped / (1 - clipped))
    return logits
