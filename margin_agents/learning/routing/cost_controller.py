"""What a call must be worth, and how that is steered toward a `cost_target`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

WORTH_A_CALL = 0.025
"""Without a target, a call of the pool's mean cost must add this much to the chance of being right."""
CHEAPEST = 0.05
"""Free calls still take time, so they count as this share of the unit of cost."""
QUICK, SLOW = 20, 4000
"""A debt of QUICK targets makes the price e times higher. Left standing, it goes on raising it."""
MOST_DEBT, MOST_LEVEL = 60, 5
MEMORY = 100


def relative_costs(prices: Mapping[str, float | None], target: float | None = None) -> dict[str, float]:
    """Give costs in units of the target, or else of the mean. An unknown price counts as a usual paid one."""
    paid = [price for price in prices.values() if price]
    if not paid:
        return dict.fromkeys(prices, 1.0)
    filled = {agent: fmean(paid) if price is None else price for agent, price in prices.items()}
    unit = target or fmean(filled.values())
    return {agent: max(price / unit, CHEAPEST) for agent, price in filled.items()}


class Pace(NamedTuple):
    """A proportional-integral controller. Each decision stores it, so a new worker needn't start over."""

    level: float = 0.0
    debt: float = 0.0
    """This much was spent beyond the target, in units of the target."""

    @property
    def price(self) -> float:
        """A relative cost of 1 must buy this much accuracy."""
        return WORTH_A_CALL * math.exp(self.level + self.debt / QUICK)

    def after(self, cost: float, target: float) -> "Pace":
        debt = _within(self.debt + cost / target - 1, MOST_DEBT)
        return Pace(_within(self.level + debt / SLOW, MOST_LEVEL), debt)


@dataclass
class Pacer:
    """What one worker has seen of one scope lately."""

    pace: Pace
    outcomes: int
    _decided: float = 0.0
    _graded: float = 0.0

    def graded_share(self, outcomes: int) -> float:
        """Estimate the share of recent decisions that got feedback, from the scope's count of `outcomes`."""
        self._graded, self.outcomes = self._graded + max(outcomes - self.outcomes, 0), outcomes
        return min(self._graded / max(self._decided, 1), 1)

    def decided(self, cost: float, target: float | None) -> None:
        kept = 1 - 1 / MEMORY
        self._decided, self._graded = kept * self._decided + 1, kept * self._graded
        if target:
            self.pace = self.pace.after(cost, target)


def _within(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)
