"""The live calls of one ask: those that it waits for, and those that go on without it."""

import asyncio
import copy
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from margin_agents import tracing
from margin_agents._util.background import Background
from margin_agents._util.threads import call_function
from margin_agents.answers.parsing.streaming import ReplyStream
from margin_agents.errors import BudgetError, MarginError, StoreError
from margin_agents.pool import Pool, Request
from margin_agents.pool.backends.base import CallError
from margin_agents.pool.call import AgentCall
from margin_agents.records import Failure, Response
from margin_agents.router.budget import Budget, Reservation, excess_of

MOST_STRAGGLERS = 3
"""Of one voter's late calls, so many may run on at a time."""

Result = Response | Failure


class Caller(NamedTuple):
    """What all of a router's asks share."""

    pool: Pool
    budget: Budget | None
    background: Background


@dataclass
class Calls:
    caller: Caller
    request: Request
    scope: str
    decision_id: str
    lets_run_on: bool
    """A call that comes too late is not cancelled, so that its agent can be graded."""
    on_text: Callable[[str], None] | None = None
    has_shown: bool = False
    """Part of a reply has gone to `on_text`, so no other can take its place."""
    refusal: MarginError | None = None
    """Why no call was made, as long as none was."""
    detached: dict[str, Future[Result]] = field(default_factory=dict)
    """By agent, the calls whose answers have no vote."""
    _running: dict[asyncio.Future[Result], AgentCall] = field(default_factory=dict)
    _may_outlive: dict[AgentCall, Future[Result]] = field(default_factory=dict)
    _reserved: dict[AgentCall, Reservation] = field(default_factory=dict)
    _made: list[AgentCall] = field(default_factory=list)

    @property
    def are_running(self) -> bool:
        return bool(self._running)

    @property
    def spent(self) -> float:
        """On the voters."""
        return sum(call.spent for call in self._made)

    async def start(self, names: Iterable[str], *, stop_early: bool) -> list[Failure]:
        """Returns those that the budget keeps out."""
        pool, background = self.caller.pool, self.caller.background
        loop = asyncio.get_running_loop()
        calls = pool.calls(replace(self.request, stop_early=stop_early), names)
        granted, why = await self._reserve(calls)
        for call in granted:
            name, call.permit = call.agent.name, partial(self._reserve_more, call, self._reserved)
            if self.on_text:
                listener = partial(self._show, call, ReplyStream())
                call.request = replace(call.request, on_text=partial(loop.call_soon_threadsafe, listener))
            if self.lets_run_on and background.count(f"call {name}") < MOST_STRAGGLERS:
                self._may_outlive[call] = self._detach(call, f"call {name}")
                self._running[_watched(self._may_outlive[call])] = call
            else:
                self._running[asyncio.create_task(self._run(call))] = call
        if granted and not self._made:
            self.refusal = None
            self._start_beside()
        self._made += granted
        return [
            Failure(agent=one.agent.name, error=why, cause="budget") for one in calls if one not in granted
        ]

    async def next(self, timeout: float | None) -> list[Result]:
        """Those that end first, or none after the `timeout`."""
        done, _ = await asyncio.wait(self._running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for future in done:
            self._may_outlive.pop(self._running.pop(future), None)
        return [future.result() for future in done]

    def give_up(self, why: str) -> list[Failure]:
        """On those that are still running."""
        failures = []
        for future, call in self._running.items():
            future.cancel()
            if call in self._may_outlive:  # its cost will come with its result
                self.detached[call.agent.name] = self._may_outlive.pop(call)
                failures.append(Failure(agent=call.agent.name, error=why, cause="late"))
            else:
                failures.append(call.failed(CallError(why, "late")))
        self._running.clear()
        return failures

    def cancel(self) -> None:
        """Those that would outlive the ask."""
        for future in (*self._may_outlive.values(), *self.detached.values()):
            future.cancel()

    async def settle(self, reserved: dict[AgentCall, Reservation] | None = None) -> None:
        excess = excess_of(self._reserved if reserved is None else reserved)
        if self.caller.budget and excess:
            await call_function(self.caller.budget.settle, self.scope, excess)

    async def _reserve(self, calls: list[AgentCall]) -> tuple[list[AgentCall], str]:
        if not ((budget := self.caller.budget) and any(call.estimate for call in calls)):
            return calls, ""
        why = budget.why_spent()
        refusal: MarginError = BudgetError(
            f"No agent was asked: {why}. Raise the budget, or add a free agent."
        )
        try:
            self._reserved |= await call_function(budget.reserve, self.scope, calls)
        except StoreError as error:  # money that can't be counted isn't spent
            refusal, why = error, f"the budget can't be checked. {error}"
        self.refusal = None if self._made else refusal
        return [call for call in calls if call in self._reserved or not call.estimate], why

    async def _reserve_more(self, call: AgentCall, reserved: dict[AgentCall, Reservation]) -> bool:
        if not (self.caller.budget and call.estimate):
            return True
        with suppress(StoreError):
            if more := (await call_function(self.caller.budget.reserve, self.scope, [call])).get(call):
                before = reserved[call].amount if call in reserved else 0
                reserved[call] = more._replace(amount=before + more.amount)
                return True
        return False

    def _start_beside(self) -> None:
        """The shadows and the probes. Nobody waits for their budget either."""
        pool, background = self.caller.pool, self.caller.background
        if not (out := pool.left_out()) and not pool.shadows:
            return
        # A kind may note what it has read, and answers without a vote must leave no such mark.
        request = replace(self.request, kind=copy.copy(self.request.kind))
        for call in pool.calls(request, [name for name in out if pool.breakers[name].skip()]):
            probe = self._detach(call, "probe", probe=True)
            probe.add_done_callback(lambda _, breaker=pool.breakers[call.agent.name]: breaker.probed())  # type: ignore[misc]
        for call in pool.calls(request, [name for name in pool.shadows if name not in out]):
            if background.count(label := f"call {call.agent.name}") < pool.concurrency:
                self.detached[call.agent.name] = self._detach(call, label)

    async def _run(self, call: AgentCall, *, probe: bool = False) -> Result:
        with tracing.call(self.decision_id, call, probe=probe) as ended:
            return ended(await self.caller.pool.run(call, probe=probe))

    def _detach(self, call: AgentCall, label: str, *, probe: bool = False) -> Future[Result]:
        reserved = {call: self._reserved.pop(call)} if call in self._reserved else {}
        call.permit = partial(self._reserve_more, call, reserved)

        async def run() -> Result:
            if (budget := self.caller.budget) and not (reserved or await self._reserve_more(call, reserved)):
                return Failure(agent=call.agent.name, error=budget.why_spent(), cause="budget")
            try:
                return await self._run(call, probe=probe)
            finally:
                await self.settle(reserved)

        return self.caller.background.start(run(), label, here=call.backend.bound_to_loop)

    def _show(self, call: AgentCall, stream: ReplyStream, piece: str) -> None:
        if self.on_text and call in self._running.values() and (text := stream.feed(piece)):
            self.has_shown = True
            self.on_text(text)


def _watched(future: Future[Result]) -> asyncio.Future[Result]:
    """Cancelling this leaves the call running."""
    return asyncio.shield(asyncio.wrap_future(future))
