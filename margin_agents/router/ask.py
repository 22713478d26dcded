"""Drives a round with live calls, within the deadline, and sees to the answers that have no vote."""

import asyncio
import inspect
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from margin_agents._util.threads import call_function
from margin_agents.learning.routing.cost_controller import relative_costs
from margin_agents.learning.routing.round import Round
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.pool import Request
from margin_agents.pool.task import Result
from margin_agents.records import Failure, Response, voters
from margin_agents.router.budget import Account, check_prices
from margin_agents.router.calls import Caller, Calls
from margin_agents.router.decide import PendingDecision, logged_once
from margin_agents.router.options import Listener
from margin_agents.router.scopes import ScopeState
from margin_agents.router.shadows import group_of, with_shadow
from margin_agents.store import DecisionRecord

FOLLOWING = "following"
"""The background jobs that add late answers to the store have this label."""


@dataclass
class Asking:
    caller: Caller
    pending: PendingDecision
    request: Request
    deadline: float | None
    listener: Listener | None

    async def run(self, state: ScopeState, draw: float) -> DecisionRecord:
        pending, pool = self.pending, self.caller.pool
        round_ = await self._round(state, draw)
        if self.deadline:
            await pool.warm_up()
        pending.limit(self.deadline)
        on_text = partial(self.listener, pending.id) if self.listener and round_.streams else None
        may_be_late = bool(self.deadline or round_.strategy.leaves_calls_behind) and not on_text
        account, lets_run_on = (
            Account(self.caller.budget, pending.scope),
            may_be_late and round_.hears_out_the_late,
        )
        self._calls = calls = Calls(self.caller, self.request, account, pending.id, lets_run_on, on_text)
        try:
            await self._gather(round_, calls)
            if account.refusal and not calls.meters:
                raise account.refusal
            record = await pending.conclude(round_)
        except asyncio.CancelledError:
            calls.cancel()
            raise
        finally:
            calls.give_up("")
            target = pending.policy["cost_target"]
            judging = pending.checking.spent if pending.checking else 0
            state.pacer.decided(judging + sum(meter.spent for meter in calls.meters) if target else 0, target)
            await account.settle()
        return self._completed(record)

    def follow_up(self, record: DecisionRecord, add: Callable[[DecisionRecord, Result, int], None]) -> None:
        """Once the decision is stored, `add` each answer without a vote to it when that comes."""
        checking = self.pending.checking
        verifier = checking.verifier if checking and record.observation.verified else None

        async def follow(call: Future[Result]) -> None:
            result, group = await asyncio.wrap_future(call), 0
            if isinstance(result, Response):
                group = await call_function(group_of, result, record, self.pending.comparison)
                if checking and verifier and not self.pending.comparison.fault(result):
                    await checking.by_functions([result.answer], [verifier])
                    result = result.model_copy(update={"grade": checking.verifier_grade(result.answer)})
            await call_function(add, record, self._storable(result, record), group)

        for call in self._calls.detached.values():
            here = bool(checking and verifier and inspect.iscoroutinefunction(checking.functions[verifier]))
            self.caller.background.start(follow(call), FOLLOWING, here=here)

    async def _round(self, state: ScopeState, draw: float) -> Round[Response]:
        pool, policy = self.caller.pool, self.pending.policy
        prices: dict[str, float | None] = dict.fromkeys(pool.voters)
        if self.caller.budget:
            check_prices(await pool.prices([*pool.voters, *pool.shadows]), "budget")
        if self.pending.checking:  # Later, the error would cost the answers.
            await self.pending.checking.judges.check_prices()
        if strategy_of(policy).weighs_prices:
            prices = await pool.prices(pool.voters)
        if policy["cost_target"]:
            check_prices(prices, "cost_target")
        round_ = self.pending.round(state, relative_costs(prices, policy["cost_target"]), draw)
        round_.absent = [name for name in pool.breakers.left_out() if name in prices]
        self.pending.failures |= {name: pool.breakers.absence(name) for name in round_.absent}
        round_.graded_share = state.pacer.graded_share(state.learner.outcomes)
        round_.streams = self._can_stream()
        return round_

    def _can_stream(self) -> bool:
        """A reply is streamed only if nothing can turn it down once it is written."""
        kind, policy = self.pending.kind, self.pending.policy
        return (
            self.listener is not None
            and strategy_of(policy).asks_one
            and kind.can_stream
            and self.request.params.get("tool_choice") in (None, "auto", "none")
            and not (policy["max_error"] or (self.pending.checking and self.pending.checking.verifier))
        )

    async def _gather(self, round_: Round[Response], calls: Calls) -> None:
        pending, seconds = self.pending, self.deadline or math.inf
        half, end = time.monotonic() + seconds / 2, time.monotonic() + seconds
        why = "not waited for, since its answer was unlikely to change the decision"
        while step := await pending.off_loop_if_slow(round_.step):
            results = await calls.start(step.ask, stop_early=step.stop_early) if step.ask else []
            if not results:
                until = end if round_.hurried or round_.streams else half
                results = await calls.next(until - time.monotonic() if self.deadline else None)
            if calls.has_shown and not results:  # The reply began in time.
                results = await calls.next(None)
            for result in results:
                pending.add(round_, result)
            if calls.has_shown or time.monotonic() >= end:
                why = f"no reply by the deadline of {seconds:g} s"
                break
            round_.hurried = time.monotonic() >= half and not round_.streams
            # Tests that ran beside a local model would starve it of cores. A race is won by the first pass.
            if not calls.are_running or round_.strategy.leaves_calls_behind:
                await pending.check(round_)
        for failure in calls.give_up(why):
            pending.add(round_, failure)

    def _completed(self, record: DecisionRecord) -> DecisionRecord:
        """Add those answers without a vote that are there already, and need no slow work."""
        pending, detached = self.pending, self._calls.detached
        record = record._replace(pool=(*record.pool, *self.caller.pool.shadows), awaited=tuple(detached))
        for name, call in list(detached.items()):
            if call.done() and not (call.cancelled() or call.exception()):
                if isinstance(result := call.result(), Failure):
                    record = with_shadow(record, detached.pop(name).result())
                elif not (pending.kind.slow or record.observation.verified):
                    group = group_of(result, record, pending.comparison)
                    record = with_shadow(record, self._storable(detached.pop(name).result(), record), group)
        if warnings := list(self._without_logprobs(record)):
            decision = record.decision
            record = record._replace(
                decision=decision.model_copy(update={"warnings": decision.warnings + warnings})
            )
        return record

    def _storable(self, result: Result, record: DecisionRecord) -> Result:
        """Short answers are always stored, but the arguments of tool calls only on request."""
        return self.pending.kind.storable(result) if isinstance(result, Response) and record.short else result

    def _without_logprobs(self, record: DecisionRecord) -> Iterator[str]:
        wanted = {agent.name for agent in self.caller.pool.agents if agent.confidence == "logprob"}
        for vote in voters(record.decision.responses) if wanted else ():
            if vote.agent in wanted and vote.confidence is None and not vote.tool_calls:
                yield logged_once(
                    f"{vote.agent} gave no log-probabilities for its answer, and votes without a confidence. "
                    "If it never does, give it confidence='verbalized' or 'consistency'."
                )
