"""When to abstain, so that the error among the answers stays at `max_error`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

WINDOW = 200
PATIENCE = 10.0
"""A debt of this many errors cuts the error that is aimed at to 1/e of `max_error`."""
MOST_SLACK = 2.0
MOST_CREDIT = 30.0
"""So that a long easy spell can't pay for a long run of errors."""
FORGIVENESS = 0.002
"""Per graded abstention. Without it, a debt that stops all answers could never be paid."""
MOST_RATES = 16


@dataclass(frozen=True)
class ErrorBudget:
    recent: tuple[float, ...] = ()
    """The probabilities of the latest graded decisions."""
    debts: dict[str, float] = field(default_factory=dict)
    """Per `max_error`, the wrong answers beyond those that it allows."""

    def allows(self, probability: float, max_error: float) -> bool:
        """Would answering all recent tasks that were at least this sure have kept to the budget?"""
        debt = self.debts.get(repr(max_error), 0.0)
        aim = max_error * min(math.exp(-debt / PATIENCE), MOST_SLACK)
        surer = [probability, *(other for other in self.recent if other > probability)]
        return 1 - sum(surer) / len(surer) <= aim

    def after(
        self, probability: float, grade: float, max_error: float | None, abstained: bool
    ) -> ErrorBudget:
        debts = dict(self.debts)
        if max_error is not None:
            debt = debts.pop(repr(max_error), 0.0)
            change = -FORGIVENESS * max(debt, 0) if abstained else 1 - grade - max_error
            debts[repr(max_error)] = max(debt + change, -MOST_CREDIT)
        recent = (*self.recent, round(probability, 4))[-WINDOW:]
        return ErrorBudget(recent, dict(list(debts.items())[-MOST_RATES:]))
