"""In which order tasks come, and when their outcomes do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from margin_agents._util.options import completed
from margin_agents.errors import InputError
from margin_agents.evaluation.trace import Flags, Floats, Ints
from margin_agents.learning.policy import Policy


class Order(NamedTuple):
    """This is one run. Its arrays go by place in the run."""

    tasks: Ints
    taught: Flags
    """This says whether the task's outcome ever comes."""
    draws: Floats
    """A strategy explores by these random numbers."""
    delay: int
    """So many more tasks are decided before a task's outcome comes."""

    def first(self, count: int) -> Order:
        return Order(self.tasks[:count], self.taught[:count], self.draws[:count], self.delay)


@dataclass(frozen=True)
class Schedule:
    shuffles: int
    """With 0 there is one run, in the trace's own order."""
    delay: int = 0
    audit: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("shuffles", "delay", "seed"):
            if not (type(value := getattr(self, name)) is int and value >= 0):
                raise InputError(f"{name} must be a whole number, 0 or more, not {value!r}.")
        completed(Policy, {"audit": self.audit})

    def orders(self, *phases: Sequence[int] | Ints) -> list[Order]:
        """Each phase is a list of tasks, which is shuffled within itself."""
        orders = []
        for run in range(max(self.shuffles, 1)):
            random = np.random.default_rng([self.seed, run])
            parts = [random.permutation(phase) if self.shuffles else phase for phase in phases]
            tasks = np.concatenate(parts).astype(np.int64)
            taught = random.random(len(tasks)) < (self.audit or 1)
            orders.append(Order(tasks, taught, random.random(len(tasks)), self.delay))
        return orders
