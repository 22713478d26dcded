"""How often each agent is right, with a long memory, and how sure that is. See docs/method.md."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from margin_agents.learning.linear.logit import Array, BayesianLogit
from margin_agents.learning.linear.weights import AgentWeights

CORRELATION = 0.45
"""Between two agents' outcomes on one task. Comparing them there takes that much noise out."""
FOLLOW_UP_NOISE = 0.5
"""The correlation allows for a follow-up's task being hard, but only roughly."""
LEVEL_DRIFT, OWN_DRIFT = 3e-6, 1e-7
"""Variance per outcome. Sudden changes are left to `Change`."""
HAZARD = 1 / 4000
"""The chance, per outcome of the scope, that a given agent suddenly gets better. Likewise worse."""
FALL, RISE = 4.0, 2.0
"""The changes that are watched for: its odds of being right drop so far, or are so far above the best's."""
ALARM = 0.8
LEAD_MEMORY, CLEAR_LEAD = 1000, 0.015


class Change(NamedTuple):
    """The chances that an agent is no longer what it was (Shiryaev's detector)."""

    fallen: float = 0.0
    risen: float = 0.0

    def after(self, grade: float | None, accuracy: float, best: float) -> Change:
        chances = [(1 - HAZARD) * one + HAZARD for one in self]
        if grade is None:
            return Change(*chances)
        updated = []
        for chance, changed in zip(chances, _changed(accuracy, best), strict=True):
            ratio = (changed / accuracy) ** grade * ((1 - changed) / (1 - accuracy)) ** (1 - grade)
            updated.append(chance * ratio / (chance * ratio + 1 - chance))
        return Change(*updated)


class Accuracies(AgentWeights):
    """A Kalman filter. An agent's accuracy is the level, which the tasks set, and its own lead on that."""

    SHARED: ClassVar = {"level": (0.7, 0.04)}
    OWN: ClassVar = {"lead": (0.0, 0.015)}

    def of(self, agents: Sequence[int]) -> tuple[Array, Array]:
        """The mean and the covariance."""
        joined = self.joined(agents)
        rows = joined._rows(agents)  # noqa: SLF001
        return rows @ joined.model.mean, rows @ joined.model.covariance @ rows.T

    def after(self, grades: Mapping[int, float], follow_ups: Collection[int]) -> Self:
        joined = self.joined(list(grades))
        rows, model = joined._rows(list(grades)), joined.model  # noqa: SLF001
        expected, reach = rows @ model.mean, model.covariance @ rows.T
        usual = min(max(float(expected.mean()), 0.1), 0.9)
        own = [1 - CORRELATION + FOLLOW_UP_NOISE * (agent in follow_ups) for agent in grades]
        noise = usual * (1 - usual) * (CORRELATION + np.diag(own))
        gain = reach @ np.linalg.inv(rows @ reach + noise)
        shrink, drift = gain @ reach.T, np.diag([LEVEL_DRIFT] + [OWN_DRIFT] * len(joined.agents))
        mean = model.mean + gain @ (list(grades.values()) - expected)
        return type(self)(
            joined.agents, BayesianLogit(mean, model.covariance - (shrink + shrink.T) / 2 + drift)
        )

    def restarted(self, agent: int, accuracy: float) -> Self:
        """As unsure of it as of a newcomer. The tasks may have changed, so the level is in doubt too."""
        joined = self.without([agent]).joined([agent])
        mean, covariance = joined.model.mean.copy(), joined.model.covariance.copy()
        mean[-1] = accuracy - mean[0]
        covariance[0, 0] += self.OWN["lead"][1]
        return type(self)(joined.agents, BayesianLogit(mean, covariance))

    def _rows(self, agents: Sequence[int]) -> Array:
        rows = np.zeros((len(agents), len(self.model.mean)))
        rows[:, 0] = 1
        rows[range(len(agents)), [self.own(agent).start for agent in agents]] = 1
        return rows


class Lead(NamedTuple):
    """Where several agents voted, how far the winner was ahead of the best of them. It starts hopeful."""

    outcomes: int = 50
    mean: float = 0.03

    def after(self, lead: float) -> Lead:
        return Lead(self.outcomes + 1, self.mean + (lead - self.mean) / min(self.outcomes + 1, LEAD_MEMORY))


@dataclass(frozen=True)
class Skills:
    accuracies: Accuracies = field(default_factory=Accuracies.new)
    changes: Mapping[int, Change] = field(default_factory=dict)
    lead: Lead = field(default_factory=Lead)

    @property
    def helpfulness(self) -> float:
        return min(max(self.lead.mean / CLEAR_LEAD, 0), 1)

    def after(
        self, grades: Mapping[int, float], of_winner: float | None = None, follow_ups: Collection[int] = ()
    ) -> Skills:
        """The grades of one task, by agent."""
        if not grades:
            return self
        known, means = self.accuracies.agents, self.accuracies.model.mean
        expected = (means[0] + means[1:]).clip(0.03, 0.97).tolist()
        accuracies, changes, best = self.accuracies.after(grades, follow_ups), {}, max(expected, default=0)
        for agent, accuracy in zip(known, expected, strict=True):
            grade = None if agent in follow_ups else grades.get(agent)
            change = changes[agent] = self.changes.get(agent, Change()).after(grade, accuracy, best)
            if grade is not None and max(change) > ALARM:
                accuracies = accuracies.restarted(agent, _changed(accuracy, best)[change.risen > ALARM])
                del changes[agent]
        by_accuracy = sorted(
            (one, agent) for agent, one in zip(known, expected, strict=True) if agent in grades
        )
        if of_winner is None or len(by_accuracy) < 2:
            return Skills(accuracies, changes, self.lead)
        return Skills(accuracies, changes, self.lead.after(of_winner - grades[by_accuracy[-1][1]]))

    def with_record(self, agent: int, accuracy: float) -> Skills:
        """For an agent that was graded where this didn't see it, as a shadow or under an older release."""
        return replace(self, accuracies=self.accuracies.restarted(agent, accuracy))

    def without(self, gone: Collection[int]) -> Skills:
        changes = {agent: one for agent, one in self.changes.items() if agent not in gone}
        return Skills(self.accuracies.without(gone), changes, self.lead)


def _changed(accuracy: float, best: float) -> tuple[float, float]:
    return accuracy / (accuracy + FALL * (1 - accuracy)), RISE * best / (RISE * best + 1 - best)
