"""A limit on spending. A call's estimate is charged before it is made, and put right afterwards."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

from margin_agents._util.allowance import Limit, today
from margin_agents._util.figures import dollars
from margin_agents._util.threads import call_function
from margin_agents.errors import BudgetError, InputError, MarginError, StoreError
from margin_agents.pool import Agent
from margin_agents.pool.meter import Meter
from margin_agents.pool.task import Call, Result, Task
from margin_agents.records import Failure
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
    """A router's asks share it. Its methods block on the store."""

    def __init__(self, store: Store, budget: str) -> None:
        self._store, self._limit = store, Limit.of(budget)

    def reserve(self, scope: str, meters: Sequence[Meter]) -> dict[Meter, Reservation]:
        """Charge the calls that may be made. A fixed price must fit. An estimate needs some money left."""
        day, granted = today(), {}

        def total(spent: int) -> int:
            left = before = _units(self._limit.dollars) - spent
            for meter in meters:
                amount = _units((meter.estimate or 0) * meter.agent.calls)
                if not amount or (before > 0 if meter.agent.cost is None else amount <= left):
                    granted[meter], left = Reservation(day, amount), left - amount
            return before - left

        self.charge(day, scope, total)
        return granted

    def charge(self, day: date, scope: str, amount: Callable[[int], int]) -> None:
        limit = self._limit
        spending.charge(
            self._store.database, day, scope, f"{limit.dollars:f}/{limit.period}", limit.start(day), amount
        )

    def why_spent(self) -> str:
        limit = self._limit
        return (
            f"the budget of {dollars(limit.dollars)} a {limit.period} is spent, until "
            f"{limit.end(today())} 00:00 UTC"
        )


@dataclass
class Account:
    """An account holds the reservations of calls that end together, so that one write settles them all."""

    budget: Budget | None
    scope: str
    reserved: dict[Meter, Reservation] = field(default_factory=dict)
    refusal: MarginError | None = None
    """This is the error for an ask in which no call could be paid for."""

    async def reserve(self, meters: Sequence[Meter]) -> list[Failure]:
        """Reserve for these calls in one write, and return the failures of those that may not be made."""
        if not (self.budget and any(meter.estimate for meter in meters)):
            return []
        try:
            granted, why = (
                await call_function(self.budget.reserve, self.scope, meters),
                self.budget.why_spent(),
            )
            self.refusal = BudgetError(f"No agent was asked: {why}. Raise the budget, or add a free agent.")
        except StoreError as error:  # Money that can't be counted isn't spent.
            granted, why, self.refusal = {}, f"the budget can't be checked. {error}", error
        for meter, (day, amount) in granted.items():
            before = self.reserved[meter].amount if meter in self.reserved else 0
            self.reserved[meter] = Reservation(day, before + amount)
        refused = [meter for meter in meters if meter.estimate and meter not in granted]
        return [Failure(agent=meter.agent.name, error=why, cause="budget") for meter in refused]

    def split_off(self, meter: Meter) -> "Account":
        """Move a call that may outlive the others to an account of its own."""
        reserved = {meter: self.reserved.pop(meter)} if meter in self.reserved else {}
        return Account(self.budget, self.scope, reserved)

    async def settle(self) -> None:
        """Put the real costs in place of the estimates. If the store is away, no answer is lost over it."""
        excess: Counter[date] = Counter()
        for meter, (day, amount) in self.reserved.items():
            excess[day] += _units(meter.spent) - amount
        try:
            for day, amount in excess.items():
                if self.budget and amount:
                    await call_function(self.budget.charge, day, self.scope, lambda _, amount=amount: amount)
        except StoreError as error:
            _log.warning("The budget keeps the estimates of some calls. %s", error)


def budgeted(call: Call, account: Account) -> Call:
    """Let a call and any second try go ahead only on a reservation, which is made here if it has none yet."""

    async def wrapper(task: Task, agent: Agent) -> Result:
        async def permit() -> bool:
            return not await account.reserve([task.meter])

        if task.meter not in account.reserved and (refused := await account.reserve([task.meter])):
            return refused[0]
        return await call(replace(task, permit=permit), agent)

    return wrapper if account.budget else call


def _units(cost: float) -> int:
    return round(cost * UNITS)
