"""The live calls of one ask: those that it waits for, and those that go on without it."""

import asyncio
import copy
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from margin_agents._util.background import Background
from margin_agents.pool import Agent, Pool, Request
from margin_agents.pool.meter import Meter
from margin_agents.pool.sharing import sharing
from margin_agents.pool.streaming import streamed
from margin_agents.pool.task import Call, OnText, Result, Task
from margin_agents.records import Failure
from margin_agents.router.budget import Account, Budget, budgeted
from margin_agents.tracing import traced

MOST_STRAGGLERS = 3
"""Of one voter's late calls, so many may run on at a time."""


class Caller(NamedTuple):
    """All of a router's asks share these."""

    pool: Pool
    budget: Budget | None
    background: Background


class _Running(NamedTuple):
    meter: Meter
    job: Future[Result] | None = None
    """A call that may outlive the ask is a job in the background."""


@dataclass
class Calls:
    caller: Caller
    request: Request
    account: Account
    decision_id: str
    lets_run_on: bool
    """A call that comes too late is not cancelled, so that its agent can be graded."""
    on_text: OnText | None = None
    has_shown: bool = False
    """Part of a reply has gone to `on_text`, so no other can take its place."""
    meters: list[Meter] = field(default_factory=list)
    """Each voter that was called has one."""
    detached: dict[str, Future[Result]] = field(default_factory=dict)
    """These are the calls whose answers have no vote, by agent."""
    _running: dict[asyncio.Future[Result], _Running] = field(default_factory=dict)

    @property
    def are_running(self) -> bool:
        return bool(self._running)

    async def start(self, names: Sequence[str], *, stop_early: bool) -> list[Result]:
        """Call these voters. Return the answers that are known already, and the budget's refusals."""
        known = self.request.answers
        unknown = [name for name in names if name not in known]
        tasks = self.caller.pool.tasks(replace(self.request, stop_early=stop_early), unknown)
        # They reserve in one write and in this order, which matters once the budget runs out.
        refused = await self.account.reserve([task.meter for task in tasks.values()]) if tasks else []
        is_first = not self.meters
        for agent, task in tasks.items():
            if all(failure.agent != agent.name for failure in refused):
                self._start_voter(task, agent)
        if is_first and self.meters:
            self._start_probes_and_shadows()
        return [*(known[name] for name in names if name in known), *refused]

    async def next(self, timeout: float | None) -> list[Result]:
        """Return the results of the calls that end first, or none after the `timeout`."""
        done, _ = await asyncio.wait(self._running, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for future in done:
            del self._running[future]
        return [future.result() for future in done]

    def give_up(self, why: str) -> list[Failure]:
        """Stop waiting for the calls that are still running, and return their failures."""
        failures = []
        for future, (meter, job) in self._running.items():
            future.cancel()
            if job:  # Its cost will come with its result.
                self.detached[meter.agent.name] = job
                failures.append(Failure(agent=meter.agent.name, error=why, cause="late"))
            else:
                failures.append(meter.failure(why, "late"))
        self._running.clear()
        return failures

    def cancel(self) -> None:
        """End the calls that would outlive the ask too."""
        self.give_up("")
        for job in self.detached.values():
            job.cancel()

    def _wrapped(self, account: Account) -> Call:
        pool = self.caller.pool
        call = traced(budgeted(pool.call, account), self.decision_id, pool.backends)
        return sharing(call, partial(self._in_background, label="shared call", here=True), pool.backends)

    def _start_voter(self, task: Task, agent: Agent) -> None:
        self.meters.append(task.meter)
        if self.lets_run_on and (job := self._detach(task, agent, MOST_STRAGGLERS)):
            # The shield keeps the job running when the ask stops waiting for it.
            self._running[asyncio.shield(asyncio.wrap_future(job))] = _Running(task.meter, job)
            return
        call = self._wrapped(self.account)
        if self.on_text:
            call = streamed(call, self._show)
        self._running[asyncio.ensure_future(call(task, agent))] = _Running(task.meter)

    def _start_probes_and_shadows(self) -> None:
        pool, breakers = self.caller.pool, self.caller.pool.breakers
        if not (out := breakers.left_out()) and not pool.shadows:
            return
        # A kind may note what it has read, and answers without a vote must leave no such mark.
        request = replace(self.request, kind=copy.copy(self.request.kind))
        for agent, task in pool.tasks(request, [name for name in out if breakers[name].skip()]).items():
            probe = self._in_background(replace(task, is_probe=True), agent, "probe")
            probe.add_done_callback(breakers[agent.name].probed)
        for agent, task in pool.tasks(request, [name for name in pool.shadows if name not in out]).items():
            if job := self._detach(task, agent, pool.concurrency):
                self.detached[agent.name] = job

    def _detach(self, task: Task, agent: Agent, limit: int) -> Future[Result] | None:
        """Start a call that may outlive the ask, unless the agent has that many running already."""
        label = f"call {agent.name}"
        return (
            self._in_background(task, agent, label) if self.caller.background.count(label) < limit else None
        )

    def _in_background(self, task: Task, agent: Agent, label: str, *, here: bool = False) -> Future[Result]:
        account = self.account.split_off(task.meter)

        async def run() -> Result:
            try:
                return await self._wrapped(account)(task, agent)
            finally:
                await account.settle()

        here = here or self.caller.pool.backends[agent.name].bound_to_loop
        return self.caller.background.start(run(), label, here=here)

    def _show(self, text: str) -> None:
        if self.on_text:
            self.has_shown = True
            self.on_text(text)
