"""What a scope knows of one agent, at one version, on one source of confidence."""

from __future__ import annotations

import math
from typing import NamedTuple

from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.features import logit

MEAN_MEMORY, RESOLUTION_MEMORY = 100, 500
"""The usual confidence, and how it goes with the grades, are averages over about so many outcomes."""


class AgentState(NamedTuple):
    agent: str
    version: str
    source: str
    trust: Trust
    mean_logit: float = 0.0
    """This is the agent's usual stated confidence, in log-odds."""
    last_outcome: int = 0
    """The scope had this many outcomes at the agent's latest one."""
    shadow: bool = False
    """The agent has never had a vote, so nothing about the others may rest on it."""
    logit_variance: float = 0.0
    logit_covariance: float = 0.0
    """This is the covariance of its stated confidence with its grades."""
    prior: float | None = None
    hints: int = 0
    """So many of its outcomes came from a judge or from silence."""
    steady: float = 0.0
    """This is its accuracy, with a long memory."""
    peak: float = 0.0
    """That has surely been this high at some time."""

    @property
    def outcomes(self) -> int:
        return self.trust.overall.outcomes

    @property
    def resolution(self) -> float:
        """The chance that it is right moves this far with its confidence, less what noise would show."""
        if not self.logit_variance:
            return 0.0
        noise = 0.4 / math.sqrt(min(self.trust.overall.outcomes, RESOLUTION_MEMORY))
        return max(self.logit_covariance / math.sqrt(self.logit_variance) - noise, 0)

    def centered_logit(self, confidence: float) -> float:
        return logit(confidence) - self.mean_logit if self.trust.overall.outcomes else 0.0

    def after(
        self, confidence: float, grade: float, settings: Settings, now: int, is_hint: bool
    ) -> AgentState:
        accuracy, _, outcomes = self.trust.overall
        apart, rate = logit(confidence) - self.mean_logit, 1 / min(outcomes + 1, RESOLUTION_MEMORY)
        centered = apart if outcomes else 0.0
        return AgentState(
            *self[:3],
            self.trust.after(confidence, grade, settings),
            self.mean_logit + apart / min(outcomes + 1, MEAN_MEMORY),
            now,
            self.shadow,
            self.logit_variance + rate * (centered**2 - self.logit_variance),
            self.logit_covariance + rate * (centered * (grade - accuracy) - self.logit_covariance),
            self.prior,
            self.hints + is_hint,
            steady := self.steady + rate * (grade - self.steady),
            max(self.peak, steady - math.sqrt(rate)),
        )
