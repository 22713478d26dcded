"""When to abstain, so that the error among the answers stays at `max_error`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

WINDOW = 200
PATIENCE = 10.0
"""A debt of so many errors cuts the aim to 1/e of `max_error`."""
RESERVE = 1.0
"""This many errors are held back, since probabilities that are a little high leave a steady debt."""
MOST_SLACK = 2.0
MOST_CREDIT = 30.0
"""Credit is limited, so that a long easy spell can't pay for a long run of errors."""
FORGIVENESS = 0.001
"""Each graded abstention forgives this share. Otherwise a debt that stops all answers would never end."""
NOISE = 1.5
"""A full window may have this many standard deviations more errors than `max_error` allows."""
MOST_RATES = 16


@dataclass(frozen=True)
class ErrorBudget:
    recent: tuple[float, ...] = ()
    """These are the probabilities of the latest graded decisions."""
    grades: tuple[float, ...] = ()
    """These are their outcomes."""
    debts: dict[str, float] = field(default_factory=dict)
    """For each `max_error`, this counts the wrong answers beyond those that it allows."""
    answers: dict[str, int] = field(default_factory=dict)
    """For each `max_error`, this counts the graded answers."""

    def allows(self, probability: float, max_error: float) -> bool:
        """Would answering all recent tasks that were at least this sure have kept to the budget?"""
        debt, answers = self.debts.get(repr(max_error), 0.0), self.answers.get(repr(max_error), 0)
        aim = max_error * min(math.exp(-(debt + RESERVE * min(answers / 20, 1)) / PATIENCE), MOST_SLACK)
        surer = [probability, *(other for other in self.recent if other > probability)]
        return 1 - sum(surer) / len(surer) <= aim and self._has_shown(probability, max_error)

    def after(
        self, probability: float, grade: float, max_error: float | None, abstained: bool
    ) -> ErrorBudget:
        debts, answers = dict(self.debts), dict(self.answers)
        if max_error is not None:
            debt = debts.pop(repr(max_error), 0.0)
            change = -FORGIVENESS * max(debt, 0) if abstained else 1 - grade - max_error
            debts[repr(max_error)] = max(debt + change, -MOST_CREDIT)
            answers[repr(max_error)] = answers.get(repr(max_error), 0) + (not abstained)
        recent = (*self.recent, round(probability, 4))[-WINDOW:]
        debts = dict(list(debts.items())[-MOST_RATES:])
        grades = (*self.grades, round(grade, 4))[-WINDOW:]
        return ErrorBudget(recent, grades, debts, {rate: answers[rate] for rate in debts})

    def _has_shown(self, probability: float, max_error: float) -> bool:
        """Have real outcomes met `max_error`, down to this probability or further?

        One error more than was seen is counted, so that it takes more than a few lucky outcomes.
        """
        ranked = sorted(zip(self.recent, self.grades, strict=True), key=lambda pair: -pair[0])
        errors, fewest = 1.0, sum(stated > probability for stated in self.recent)
        for count, (_, grade) in enumerate(ranked, 1):
            errors += 1 - grade
            allowed = max(max_error, 1 / WINDOW) * count
            if count >= fewest and errors <= allowed + NOISE * math.sqrt(allowed) * count / WINDOW:
                return True
        return False
