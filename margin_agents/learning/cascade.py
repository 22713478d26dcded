"""Whom to ask next, and when more answers are no longer worth their cost."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

WORTH_A_CALL = 0.025
"""A call of average cost is made if there is this much chance that asking on puts a wrong answer right."""
EXPLORATION = 0.05
CHEAPEST = 0.05
"""Free calls still take time, so they count as this share of the average cost."""


class Candidate(NamedTuple):
    """An agent that could be asked."""

    agent: str
    strength: float
    """What its vote usually adds to an answer's score."""
    doubt: float
    """The standard deviation of that."""
    cost: float
    """Relative to the pool's average."""


def relative_costs(prices: Mapping[str, float | None]) -> dict[str, float]:
    """An unknown price counts as the average of the paid ones. With nothing paid, all are equal."""
    paid = [price for price in prices.values() if price]
    if not paid:
        return dict.fromkeys(prices, 1.0)
    filled = {agent: fmean(paid) if price is None else price for agent, price in prices.items()}
    return {agent: max(price / fmean(filled.values()), CHEAPEST) for agent, price in filled.items()}


def share_asking_everyone(outcomes: int) -> float:
    """Higher at first, when little is known of anyone."""
    return EXPLORATION + 0.25 * math.exp(-outcomes / 100)


def in_order(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Most for the cost first. Doubt counts in an agent's favour, so that newcomers get their turn."""
    return sorted(candidates, key=lambda one: (-max(one.strength + one.doubt, 0.01) / one.cost, one.agent))


def worth_asking(waiting: Sequence[Candidate], lead: float, probability: float) -> bool:
    """`lead` is the leading answer's score less the runner-up's, and `probability` is that it is right."""
    # If the leader is wrong, each further vote is about as likely to go for it as against it.
    swing = math.hypot(*(max(one.strength, 0) + one.doubt for one in waiting))
    overturned = 1 - NormalDist(0, swing).cdf(lead)
    # Doubt hints at a task that is hard for all, but may be the leader's alone, hence the floor.
    solvable = max(probability, 0.5)
    return (1 - probability) * solvable * overturned > WORTH_A_CALL * waiting[0].cost
