"""What a scope knows of one agent, at one version, on one source of confidence."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from statistics import fmean
from typing import NamedTuple

from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.features import logit
from margin_agents.learning.observation import Vote

MEAN_LOGIT_MEMORY, RESOLUTION_MEMORY = 100, 500
NEWCOMER_SHRINKAGE = 18
"""From section 9 of the paper."""
SENIORITY = 100
"""An agent is a newcomer for this many outcomes, beside agents that are at least this many ahead."""


class AgentState(NamedTuple):
    agent: str
    version: str
    source: str
    trust: Trust
    mean_logit: float = 0.0
    """Its usual stated confidence, in log-odds."""
    last_outcome: int = 0
    """The scope's count of outcomes at its latest one."""
    shadow: bool = False
    """It has never had a vote, so nothing about the others may rest on it."""
    logit_variance: float = 0.0
    logit_covariance: float = 0.0
    """Of its stated confidence with its grades."""

    @property
    def outcomes(self) -> int:
        return self.trust.overall.outcomes

    @property
    def resolution(self) -> float:
        """How far the chance that it is right moves with its confidence, less what noise would show."""
        if not self.logit_variance:
            return 0.0
        noise = 0.4 / math.sqrt(min(self.outcomes, RESOLUTION_MEMORY))
        return max(self.logit_covariance / math.sqrt(self.logit_variance) - noise, 0)

    def calibrate(self, confidence: float, settings: Settings, others: Iterable[AgentState]) -> float:
        """Eq. 7. A newcomer's factor is blended toward that of the established agents."""
        seniors = [
            other.trust.factor(confidence, settings)
            for other in (others if self.outcomes < SENIORITY else ())
            if other.outcomes >= self.outcomes + SENIORITY and other.source == self.source
            if other.agent != self.agent
        ]
        if not seniors:
            return self.trust.calibrate(confidence, settings)
        own = self.outcomes / (self.outcomes + NEWCOMER_SHRINKAGE)
        return min(
            (own * self.trust.factor(confidence, settings) + (1 - own) * fmean(seniors)) * confidence, 1.0
        )

    def record(self, settings: Settings, usual: float) -> float:
        """Its recent accuracy, had that started from `usual`. From 0.5, the seldom graded look poor."""
        return self.trust.overall.accuracy + self._unlearned(settings) * (usual - 0.5)

    def centered_logit(self, confidence: float) -> float:
        return logit(confidence) - self.mean_logit if self.outcomes else 0.0

    def after(self, vote: Vote, grade: float, settings: Settings, now: int) -> AgentState:
        step = (logit(vote.confidence) - self.mean_logit) / min(self.outcomes + 1, MEAN_LOGIT_MEMORY)
        trust = self.trust.after(vote.confidence, grade, settings)
        centered, rate = self.centered_logit(vote.confidence), 1 / min(self.outcomes + 1, RESOLUTION_MEMORY)
        surprise = grade - self.trust.overall.accuracy
        return self._replace(
            trust=trust,
            mean_logit=self.mean_logit + step,
            last_outcome=now,
            logit_variance=self.logit_variance + rate * (centered**2 - self.logit_variance),
            logit_covariance=self.logit_covariance + rate * (centered * surprise - self.logit_covariance),
        )

    def _unlearned(self, settings: Settings) -> float:
        """The share of a moving average that is still its starting value."""
        return (1 - settings.alpha) ** self.outcomes


def usual_accuracy(states: Collection[AgentState], settings: Settings) -> float:
    """The mean recent accuracy, in which an agent counts as far as it has been graded."""
    graded = sum(1 - state._unlearned(settings) for state in states)  # noqa: SLF001
    return 0.5 + sum(state.trust.overall.accuracy - 0.5 for state in states) / (graded + 0.2)


def pool_factor(states: Iterable[AgentState], source: str, now: int) -> float:
    """MARGIN's overall factor, for all the agents with this source that were graded lately."""
    lately = [
        one.trust.overall for one in states if one.source == source and now - one.last_outcome < SENIORITY
    ]
    return (sum(one.accuracy for one in lately) + 0.01) / (sum(one.confidence for one in lately) + 0.01)
