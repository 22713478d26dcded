"""From a task to a decision: drives a round with live calls and a verifier, and writes up the result."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from margin_agents._util.threads import call_function, run_sync
from margin_agents.answers import Kind, answered_as, grouper, is_built_in
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.learning.calibration import check_share
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import ANY_VERSION, PASS_MARK, votes_of
from margin_agents.learning.policy import Policy
from margin_agents.learning.round import Round
from margin_agents.pool import Pool, Request
from margin_agents.records import Decision, Failure, Response
from margin_agents.router.options import Verifier
from margin_agents.store import DecisionRecord

T = TypeVar("T")

_log = logging.getLogger("margin_agents")


@dataclass
class PendingDecision:
    task: str
    kind: Kind
    scope: str
    key: str | None
    verifier: Verifier | None
    policy: Policy
    audited: bool
    _failures: dict[str, Failure] = field(default_factory=dict)
    _grades: dict[str, float | None] = field(default_factory=dict)
    """The verifier's, by answer."""
    _warnings: list[str] = field(default_factory=list)
    _started: float = field(default_factory=time.monotonic)

    async def ask(
        self, pool: Pool, request: Request, learner: Learner, costs: Mapping[str, float], luck: float
    ) -> DecisionRecord:
        round_ = self._round(learner, costs, luck)
        running: set[asyncio.Task[Response | Failure]] = set()
        try:
            while step := await self._off_loop_if_slow(round_.step):
                if step.ask:
                    calls = pool.calls(replace(request, stop_early=step.stop_early), step.ask)
                    running.update(map(asyncio.create_task, calls))
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for call in done:
                    self._add(round_, call.result())
                if not running:  # tests that ran beside a local model would starve it of cores
                    await self._verify(round_)
        finally:
            for call in running:
                call.cancel()
        return await self._off_loop_if_slow(lambda: self._close(round_))

    def decide(self, responses: Sequence[Response], learner: Learner) -> DecisionRecord:
        """On answers that were gathered elsewhere, and so were never read as this kind."""
        round_ = self._round(learner, {response.agent: 1 for response in responses}, version=ANY_VERSION)
        for response in responses:
            self._add(round_, _cleaned(response, self.kind))
        if self.verifier is not None:
            run_sync(self._verify(round_))
        return self._close(round_)

    def _round(
        self, learner: Learner, costs: Mapping[str, float], luck: float = 0, version: str = ""
    ) -> Round[Response]:
        group = grouper(self.kind, self.task)
        return Round(learner, self.policy, costs, lambda given: votes_of(given, group(given), version), luck)

    def _add(self, round_: Round[Response], result: Response | Failure) -> None:
        round_.add(result.agent, result if isinstance(result, Response) else None)
        if isinstance(result, Failure):
            self._failures[result.agent] = result

    async def _off_loop_if_slow(self, work: Callable[[], T]) -> T:
        return cast(T, await call_function(work)) if self.kind.slow else work()

    async def _verify(self, round_: Round[Response]) -> None:
        if self.verifier is not None:
            new = sorted({response.answer for response in round_.answers} - set(self._grades))
            grades = await asyncio.gather(*(self._grade(self.verifier, answer) for answer in new))
            self._grades.update(zip(new, grades, strict=True))
            round_.verified = {
                one.agent: grade for one in round_.answers if (grade := self._grades[one.answer]) is not None
            }

    async def _grade(self, verifier: Verifier, answer: str) -> float | None:
        try:
            grade = await call_function(verifier, self.task, answer)
            return None if grade is None else check_share(grade, "A verifier's grade")
        except Exception as error:  # a broken verifier is not a wrong answer, and mustn't lose one
            warning = f"The verifier gave no grade. {type(error).__name__}: {error}"
            if warning not in self._warnings:
                self._warnings.append(warning)
                _log.warning("%s", warning)
            return None

    def _close(self, round_: Round[Response]) -> DecisionRecord:
        failures = [self._failures[agent] for agent in round_.asked if agent in self._failures]
        if not round_.answers:
            raise NoAnswerError(failures)
        kind = answered_as(self.kind)
        observation, chosen = round_.close(exclusive=kind.exclusive, audited=self.audited)
        responses = [
            one.model_copy(update={"calibrated": calibrated, "grade": round_.verified.get(one.agent)})
            for one, calibrated in zip(round_.answers, chosen.calibrated, strict=True)
        ]
        winner = responses[chosen.winner]
        decision = Decision(
            id=_new_id(),
            answer=winner.answer,
            text=winner.answer if winner.text is None else winner.text,
            agent=winner.agent,
            probability=chosen.probability,
            evidence=round_.learner.outcomes,
            abstained=chosen.abstained,
            verified=(winner.grade or 0) >= PASS_MARK,
            audit=self.audited,
            kind=kind.name,
            scope=self.scope,
            key=self.key,
            responses=responses,
            failures=failures,
            warnings=self._warnings,
            seconds=time.monotonic() - self._started,
            **_usage([*responses, *failures]),
        )
        options = kind.options() if is_built_in(kind) else None
        return DecisionRecord(decision, observation, options, tuple(round_.costs), self.task, kind.short)


def _cleaned(response: Response, kind: Kind) -> Response | Failure:
    try:
        if not (answer := kind.clean(response.answer)):
            raise InputError("The answer is empty.")
    except InputError as error:
        return Failure(agent=response.agent, error=str(error), **_usage([response]))
    return response.model_copy(update={"answer": answer})


def _new_id() -> str:
    """Ids that begin with the time keep the store's index cheap to extend."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.randbits(52):013x}"


def _usage(results: Sequence[Response | Failure]) -> dict[str, Any]:
    """A sum is unknown if a response's share is. A failed call that reports none is taken to be free."""
    totals = {}
    for name in ("cost", "input_tokens", "output_tokens"):
        shares = [getattr(one, name) for one in results if isinstance(one, Response) or getattr(one, name)]
        totals[name] = None if None in shares else sum(shares)
    return totals
