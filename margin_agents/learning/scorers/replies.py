"""A score for each reply, where several can be right: prose, code and tool calls. See docs/method.md."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from margin_agents.learning.features import VoteFeatures, logit
from margin_agents.learning.linear.logit import Array, sigmoid
from margin_agents.learning.linear.weights import AgentWeights
from margin_agents.learning.observation import Observation

USUAL_AGREEMENT, USUAL_COVERAGE = 0.5, 0.3
NEUTRAL_WITNESS = 0.3
"""Agreement is averaged over the other replies and an imagined usual one, so a single other counts less."""


class Replies(NamedTuple):
    """The replies to one task, as the model sees them."""

    agents: Sequence[int]
    shared: Array
    """A row for each, in the order of `ReplyScores.SHARED`."""
    centered_logits: Sequence[float]


class Scores(NamedTuple):
    """The log-odds that each reply is right, and how unsure the model is of them."""

    mean: Array
    covariance: Array

    def probability(self, index: int) -> float:
        """Doubt about a score draws its probability toward a half (MacKay's approximation)."""
        return float(sigmoid(self.mean[index] / math.sqrt(1 + math.pi / 8 * self.covariance[index, index])))


class ReplyScores(AgentWeights):
    """A logistic model. A grade teaches about its own reply, and says nothing of the ungraded ones."""

    SHARED: ClassVar = {
        "constant": (0.2, 0.5),
        "record": (0.4, 0.04),  # the agent's recent accuracy, which follows a change sooner than weights do
        "stated": (0.2, 0.005),
        "centered_logit": (0.0, 0.1),
        "agreement": (2.0, 1.5),  # with the others, each weighted by its record
        "coverage": (1.5, 1.5),  # how much of what the others say it says too
        "size": (0.0, 0.05),  # beside the others'
        "refuses": (-1.0, 1.0),
        "calls_tools": (0.0, 0.2),
        "faulty": (-3.0, 1.0),
        "unheard": (0.0, 0.3),
    }
    OWN: ClassVar = {"constant": (0.0, 0.4), "centered_logit": (0.0, 0.03)}

    def scores(self, replies: Replies) -> Scores:
        joined = self._with(replies.agents)
        rows = joined._rows(replies)  # noqa: SLF001
        return Scores(rows @ joined.model.mean, rows @ joined.model.covariance @ rows.T)

    def strength(self, agent: int, record: float, mean_logit: float) -> tuple[float, float]:
        """How seldom this agent's usual reply is wrong, as minus the logarithm; and the doubt about that."""
        usual = [1, logit(record), mean_logit] + [0] * (len(self.SHARED) - 3)
        scores = self.scores(Replies([agent], np.array([usual]), [0]))
        score, doubt = float(scores.mean[0]), math.sqrt(scores.covariance[0, 0])
        return math.log1p(math.exp(score)), doubt * float(sigmoid(score))

    def after(self, replies: Replies, grades: Mapping[int, float]) -> Self:
        """Learn from the grades of some or all replies, by their index."""
        joined = self._with(replies.agents)
        rows = joined._rows(replies)[list(grades)]  # noqa: SLF001
        model = joined.model.updated_each(rows, np.array(list(grades.values())))
        return joined._drifted(model, replies.agents)  # noqa: SLF001

    def _rows(self, replies: Replies) -> Array:
        rows = np.zeros((len(replies.agents), len(self.model.mean)))
        rows[:, : len(self.SHARED)] = replies.shared
        for row, agent, centered in zip(rows, replies.agents, replies.centered_logits, strict=True):
            row[self._own(agent)] = 1, centered
        return rows


def replies_of(observation: Observation, votes: Sequence[VoteFeatures], records: Sequence[float]) -> Replies:
    """`records` are the agents' recent accuracies."""
    names = [vote.agent for vote in observation.votes]
    likenesses = [vote.likeness for vote in observation.votes if vote.likeness]
    shares = np.array([[one.shares.get(name, 0) for name in names] for one in likenesses])
    _, sizes, refuses, calls_tools, faults = map(np.array, zip(*likenesses, strict=True))
    # A refusal speaks neither for another reply nor against it, and nor does one that is ruled out.
    witnesses = (1 - np.eye(len(names))) * np.square(records) * (~refuses & (faults == faults.min()))
    witnesses /= witnesses.sum(axis=1, keepdims=True) + NEUTRAL_WITNESS * np.mean(np.square(records))
    centered = [one.centered_logit for one in votes]
    columns = [
        np.ones(len(names)),
        [logit(record) for record in records],
        [logit(one.stated) for one in votes],
        centered,
        (witnesses * (np.maximum(shares, shares.T) - USUAL_AGREEMENT)).sum(axis=1),
        (witnesses * (shares - USUAL_COVERAGE)).sum(axis=1),
        (sizes - sizes.sum() / max(np.count_nonzero(sizes), 1)) * (sizes > 0),
        refuses,
        calls_tools,
        faults > 0,
        np.full(len(names), observation.unheard / (observation.unheard + len(names))),
    ]
    return Replies([one.agent for one in votes], np.array(columns, dtype=float).T, centered)
