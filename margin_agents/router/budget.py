"""A limit on spending. A call's estimate is charged before it is made, and put right afterwards."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from margin_agents._util.allowance import Limit, today
from margin_agents._util.figures import dollars
from margin_agents.errors import InputError, StoreError
from margin_agents.pool.call import AgentCall
from margin_agents.store import Store, spending
from margin_agents.store.metrics import UNITS

_log = logging.getLogger("margin_agents")


class Reservation(NamedTuple):
    day: date
    amount: int


def check_prices(prices: Mapping[str, float | None], option: str) -> None:
    if unknown := [name for name, price in prices.items() if price is None]:
        raise InputError(
            f"{option} needs every agent's price, and that of {', '.join(map(repr, unknown))} is unknown. "
            "Give it in dollars a call, as in Agent(..., cost=0.002), or cost=0 if it is free."
        )


class Budget:
    """Its methods block on the store."""

    def __init__(self, store: Store, budget: str) -> None:
        self._store, self._limit = store, Limit.of(budget)

    def reserve(self, scope: str, calls: Sequence[AgentCall]) -> dict[AgentCall, Reservation]:
        """Those that may be made. A fixed price must fit. For an estimate, some money must be left."""
        day, granted = today(), {}

        def total(spent: int) -> int:
            left = before = _units(self._limit.dollars) - spent
            for call in calls:
                amount = _units((call.estimate or 0) * call.agent.calls)
                if not amount or (before > 0 if call.agent.cost is None else amount <= left):
                    granted[call], left = Reservation(day, amount), left - amount
            return before - left

        self._charge(day, scope, total)
        return granted

    def settle(self, scope: str, excess: Mapping[date, int]) -> None:
        """An answer is not lost over this: if the store is away, the estimate stands."""
        try:
            for day, amount in excess.items():
                self._charge(day, scope, lambda _, amount=amount: amount)  # type: ignore[misc]
        except StoreError as error:
            _log.warning("The budget keeps the estimates of some calls. %s", error)

    def why_spent(self) -> str:
        limit = self._limit
        return (
            f"the budget of {dollars(limit.dollars)} a {limit.period} is spent, until "
            f"{limit.end(today())} 00:00 UTC"
        )

    def _charge(self, day: date, scope: str, amount: Callable[[int], int]) -> None:
        limit = self._limit
        spending.charge(
            self._store.database, day, scope, f"{limit.dollars:f}/{limit.period}", limit.start(day), amount
        )


def excess_of(reserved: Mapping[AgentCall, Reservation]) -> dict[date, int]:
    """What the calls cost beyond their reservations, or short of them."""
    excess: dict[date, int] = {}
    for call, (day, amount) in reserved.items():
        excess[day] = excess.get(day, 0) + _units(call.spent) - amount
    return {day: amount for day, amount in excess.items() if amount}


def _units(cost: float) -> int:
    return round(cost * UNITS)
