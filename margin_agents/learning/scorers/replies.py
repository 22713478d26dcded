"""The scorer for work in which several replies can be right: prose, code and tool calls."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, Grades, Vote
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.exploration import thompson_draw
from margin_agents.learning.features import logit
from margin_agents.learning.linear.logit import Array, sigmoid
from margin_agents.learning.linear.weights import AgentWeights
from margin_agents.learning.observation import Observation
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.scorers.base import Scorer, Scores

USUAL_AGREEMENT, USUAL_COVERAGE = 0.5, 0.3
NEUTRAL_WITNESS = 0.3
"""Agreement is averaged over the other replies and an imagined usual one, so a single other counts less."""
NEAR_TIE = 0.05
"""A tool call has side effects, so exploring risks no wider a gap in probability for or against one."""


class ReplyWeights(AgentWeights):
    """A logistic model. A grade teaches about its own reply, and says nothing of the ungraded ones."""

    SHARED: ClassVar = {
        "constant": (0.2, 0.5),
        "record": (0.4, 0.04),  # The agent's recent accuracy follows a change sooner than weights do.
        "stated": (0.2, 0.005),
        "centered_logit": (0.0, 0.1),
        "agreement": (2.0, 1.5),  # Each of the other replies counts by its agent's record.
        "coverage": (1.5, 1.5),  # This is how much of what the others say it says too.
        "size": (0.0, 0.05),
        "refuses": (-1.0, 1.0),
        "calls_tools": (0.0, 0.2),
        "faulty": (-3.0, 1.0),
        "unheard": (0.0, 0.3),
    }
    OWN: ClassVar = {"constant": (0.0, 0.4), "centered_logit": (0.0, 0.03)}

    def rows(self, agents: Sequence[int], shared: Array) -> Array:
        """Spread each reply's shared features over all the weights. The agents must have joined."""
        rows = np.zeros((len(agents), len(self.model.mean)))
        rows[:, : len(self.SHARED)] = shared
        for row, agent in zip(rows, agents, strict=True):
            row[self.own(agent)] = [row[list(self.SHARED).index(name)] for name in self.OWN]
        return rows


class ReplyScores(Scores):
    """Each reply has its own log-odds of being right, and the model says how unsure it is of them."""

    def __init__(self, weights: ReplyWeights, observation: Observation, roster: Roster) -> None:
        super().__init__(observation, roster)
        self._likenesses = [vote.likeness for vote in observation.votes if vote.likeness]
        fewest = min(likeness.faults for likeness in self._likenesses)
        self._ruled_out = [vote for vote, own in enumerate(self._likenesses) if own.faults > fewest]
        self.joined = weights.joined(self.agents)
        self.rows = self.joined.rows(self.agents, self._shared())
        self._mean, self._covariance = self.joined.model.belief(self.rows)

    def candidates(self, rule: VoteRule) -> list[Candidate]:
        return self._ranked(rule, self._mean.tolist(), self._ruled_out)

    def probability(self, candidate: Candidate) -> float:
        return self.weights()[self.speaker(candidate)]

    def weights(self) -> list[float]:
        """Doubt about a score draws its probability toward a half (MacKay's approximation)."""
        return list(sigmoid(self._mean / np.sqrt(1 + math.pi / 8 * self._covariance.diagonal())).tolist())

    def chances(self, grades: Grades) -> list[float]:
        return self.weights()

    def information(self) -> float:
        return float(sigmoid(self._mean) * sigmoid(-self._mean) @ self._covariance.diagonal())

    def challenger(self, candidates: Sequence[Candidate], draw: float) -> Candidate | None:
        random = np.random.default_rng(int(draw * 2**53))
        top, drawn = (
            self.speaker(candidates[0]),
            int(thompson_draw(self._mean, self._covariance, random).argmax()),
        )
        # One thumb grades all the replies of a group.
        if self.features[drawn].group == self.features[top].group or drawn in self._ruled_out:
            return None
        has_effects = self._likenesses[top].calls_tools or self._likenesses[drawn].calls_tools
        if has_effects and self.weights()[top] - self.weights()[drawn] > NEAR_TIE:
            return None
        return next(candidate for candidate in candidates if candidate.vote == drawn)

    def _shared(self) -> Array:
        """Give a row for each reply, in the order of `ReplyWeights.SHARED`."""
        count, records = len(self.agents), [self.roster.recent_accuracy(own) for _, own in self.states]
        shares = _shares(self.observation.votes)
        _, sizes, refuses, calls_tools, faults = map(np.array, zip(*self._likenesses, strict=True))
        # A refusal speaks neither for another reply nor against it, and nor does one that is ruled out.
        witnesses = (1 - np.eye(count)) * np.square(records) * (~refuses & (faults == faults.min()))
        witnesses /= witnesses.sum(axis=1, keepdims=True) + NEUTRAL_WITNESS * np.mean(np.square(records))
        columns = [
            np.ones(count),
            [logit(record) for record in records],
            [logit(vote.stated) for vote in self.features],
            [vote.centered_logit for vote in self.features],
            (witnesses * (np.maximum(shares, shares.T) - USUAL_AGREEMENT)).sum(axis=1),
            (witnesses * (shares - USUAL_COVERAGE)).sum(axis=1),
            (sizes - sizes.sum() / max(np.count_nonzero(sizes), 1)) * (sizes > 0),
            refuses,
            calls_tools,
            faults > 0,
            np.full(count, self.observation.unheard_share),
        ]
        return np.array(columns, dtype=float).T


@dataclass(frozen=True)
class ReplyScorer(Scorer[ReplyScores]):
    name = "reply"

    weights: ReplyWeights = field(default_factory=ReplyWeights.new)

    @staticmethod
    def takes(votes: Sequence[Vote]) -> bool:
        return votes[0].likeness is not None

    @staticmethod
    def agreement(votes: Sequence[Vote]) -> Array:
        shares = _shares(votes)
        return np.maximum(shares, shares.T)

    def predict(self, observation: Observation, roster: Roster) -> ReplyScores:
        return ReplyScores(self.weights, observation, roster)

    def learn(self, scores: ReplyScores, grades: Grades) -> Self:
        graded = {vote: grades.known[name] for vote, name in enumerate(scores.names) if name in grades.known}
        model = scores.joined.model.updated_each(scores.rows[list(graded)], np.array(list(graded.values())))
        return type(self)(scores.joined.drifted(model, scores.agents))

    def strength(self, agent: int, roster: Roster) -> tuple[float, float]:
        """A reply counts for minus the logarithm of the chance that it is wrong."""
        usual = {
            "constant": 1,
            "record": logit(roster.recent_accuracy(roster.state(agent))),
            "stated": roster.state(agent).mean_logit,
        }
        joined = self.weights.joined([agent])
        rows = joined.rows([agent], np.array([[usual.get(name, 0) for name in joined.SHARED]]))
        score, variance = (float(part.item()) for part in joined.model.belief(rows))
        return math.log1p(math.exp(score)), math.sqrt(variance) * float(sigmoid(score))

    @property
    def agents(self) -> Sequence[int]:
        return self.weights.agents

    def without(self, gone: Collection[int]) -> Self:
        return type(self)(self.weights.without(gone))

    def stored(self) -> dict[str, Any]:
        return {"replies": self.weights.stored()}

    @classmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        return cls(ReplyWeights.restored(data.get("replies")))


def _shares(votes: Sequence[Vote]) -> Array:
    likenesses = (vote.likeness for vote in votes if vote.likeness)
    return np.array([[likeness.shares.get(other.agent, 0) for other in votes] for likeness in likenesses])
