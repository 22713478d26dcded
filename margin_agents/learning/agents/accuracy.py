"""How often each agent is right, with a long memory, and how sure that is. See docs/method.md."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from margin_agents.learning.agents.drift import DETECTOR
from margin_agents.learning.linear.logit import Array, BayesianLogit, identity
from margin_agents.learning.linear.weights import AgentWeights

CORRELATION = 0.45
"""Two agents' outcomes on one task are this correlated. Comparing them there takes that much noise out."""
LEVEL_DRIFT = 3e-6
"""Each outcome adds this much variance to how hard the tasks are. Sudden changes are left to the detector."""


class Accuracies(AgentWeights):
    """A Kalman filter. An agent's accuracy is the level, which the tasks set, and its own lead on that."""

    SHARED: ClassVar = {"level": (0.7, 0.04)}
    OWN: ClassVar = {"lead": (0.0, 0.015)}

    def of(self, agents: Sequence[int]) -> tuple[Array, Array]:
        """Give the mean and the covariance of these agents' accuracies."""
        joined = self.joined(agents)
        return joined.model.belief(joined.rows(agents))

    def after(self, grades: Mapping[int, float]) -> Self:
        joined = self.joined(list(grades))
        rows, model = joined.rows(list(grades)), joined.model
        expected, reach = rows.dot(model.mean).tolist(), rows.dot(model.covariance)
        usual = min(max(sum(expected) / len(grades), 0.1), 0.9)
        surprises = [grade - mean for grade, mean in zip(grades.values(), expected, strict=True)]
        if len(grades) == 1:  # A route's usual outcome needs no solve.
            precision = 1 / (float(rows[0].dot(reach[0])) + usual * (1 - usual))
            model = model.moved(reach[0], precision * surprises[0], precision)
        else:
            noise = usual * (1 - usual) * (CORRELATION + (1 - CORRELATION) * identity(len(grades)))
            gain = np.linalg.inv(reach @ rows.T + noise) @ reach
            shrink = gain.T @ reach
            model = BayesianLogit(model.mean + surprises @ gain, model.covariance - (shrink + shrink.T) / 2)
        model.covariance[0, 0] += LEVEL_DRIFT
        return type(self)(joined.agents, model)

    def restarted(self, agent: int, accuracy: float) -> Self:
        """Be as unsure of it as of a newcomer. The tasks may have changed, so the level is in doubt too."""
        joined = self.without([agent]).joined([agent])
        mean, covariance = joined.model.mean.copy(), joined.model.covariance.copy()
        mean[-1] = accuracy - mean[0]
        covariance[0, 0] += self.OWN["lead"][1]
        return type(self)(joined.agents, BayesianLogit(mean, covariance))

    def rows(self, agents: Sequence[int]) -> Array:
        rows = identity(len(self.model.mean)).take([self.places[agent] for agent in agents], axis=0)
        rows[:, 0] = 1
        return rows


class Lead(NamedTuple):
    """How far the winner has been ahead of the best of the voters. It starts out hopeful."""

    outcomes: int = 50
    mean: float = 0.03

    @property
    def helpfulness(self) -> float:
        """This runs from 0 to 1, which a lead of one and a half points reaches."""
        return min(max(self.mean / 0.015, 0), 1)

    def after(self, lead: float, memory: int = 1000) -> Lead:
        return Lead(self.outcomes + 1, self.mean + (lead - self.mean) / min(self.outcomes + 1, memory))


@dataclass(frozen=True)
class AccuracyTracker:
    accuracies: Accuracies = field(default_factory=Accuracies.new)
    changes: Mapping[int, Sequence[float]] = field(default_factory=dict)
    """Each agent has a chance that it has suddenly fallen, and one that it has risen."""
    lead: Lead = field(default_factory=Lead)

    def after(self, grades: Mapping[int, float], waits: Mapping[int, int], of_winner: float | None) -> Self:
        """Learn one task's grades.

        `waits` says how many outcomes ago each agent was last graded. It leaves out those that were asked
        because the task looked hard, or the detector would take them to have fallen.
        """
        if not grades:
            return self
        level, *leads = self.accuracies.model.mean.tolist()
        best, changes = _bounded(level + max(leads, default=0)), dict(self.changes)
        known = self.accuracies.places
        expected = {agent: _bounded(level + leads[known[agent] - 1]) for agent in grades if agent in known}
        accuracies = self.accuracies.after(grades)
        for agent in [agent for agent in waits if agent in expected]:
            usual = expected[agent]
            changed = DETECTOR.fallen(usual), DETECTOR.risen(best)
            changes[agent] = chances = [
                DETECTOR.after(chance, grades[agent], usual, other, waits[agent])
                for chance, other in zip(changes.get(agent, (0, 0)), changed, strict=True)
            ]
            if max(chances) > DETECTOR.alarm:
                accuracies = accuracies.restarted(agent, changed[chances.index(max(chances))])
                del changes[agent]
        if of_winner is None or len(expected) < 2:
            return type(self)(accuracies, changes, self.lead)
        strongest = max(expected, key=lambda agent: (expected[agent], agent))
        return type(self)(accuracies, changes, self.lead.after(of_winner - grades[strongest]))

    def with_record(self, agent: int, accuracy: float) -> Self:
        """Take in an agent that was graded where this didn't see it, for instance as a shadow."""
        return replace(self, accuracies=self.accuracies.restarted(agent, accuracy))

    def without(self, gone: Collection[int]) -> Self:
        changes = {agent: chances for agent, chances in self.changes.items() if agent not in gone}
        return type(self)(self.accuracies.without(gone), changes, self.lead)

    def stored(self) -> dict[str, Any]:
        changes = [[agent, *chances] for agent, chances in self.changes.items()]
        return {**self.accuracies.stored(), "changes": changes, "lead": self.lead}

    @classmethod
    def restored(cls, data: Mapping[str, Any] | None) -> Self:
        if data is None:
            return cls()
        changes = {agent: chances for agent, *chances in data["changes"]}
        return cls(Accuracies.restored(data), changes, Lead(*data["lead"]))


def _bounded(accuracy: float) -> float:
    return min(max(accuracy, 0.03), 0.97)
