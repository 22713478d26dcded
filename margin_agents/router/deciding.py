"""From a task to a decision: drives a round with live calls and a verifier, and writes up the result."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from margin_agents._util.threads import call_function, run_sync
from margin_agents.answers import Kind, answered_as, grouper, is_built_in
from margin_agents.answers.calls import AnswerOrCalls
from margin_agents.answers.fields.records import Aligner, is_per_field
from margin_agents.answers.likeness import Comparer
from margin_agents.answers.structured import Json
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.learning.observation import ANY_VERSION, PASS_MARK, Vote, votes_of
from margin_agents.learning.policy import Policy
from margin_agents.learning.round import Round
from margin_agents.pool import Pool, Request
from margin_agents.records import Decision, Failure, Response
from margin_agents.router.async_store import Standing
from margin_agents.router.merging import Merge
from margin_agents.router.verifying import Verification
from margin_agents.store import DecisionRecord

T = TypeVar("T")


@dataclass
class PendingDecision:
    task: str
    kind: Kind
    scope: str
    key: str | None
    verification: Verification | None
    policy: Policy
    audited: bool
    digest: str | None = None
    _failures: dict[str, Failure] = field(default_factory=dict)
    _aligner: Aligner | None = None
    _started: float = field(default_factory=time.monotonic)

    async def ask(
        self, pool: Pool, request: Request, standing: Standing, costs: Mapping[str, float], luck: float
    ) -> DecisionRecord:
        round_ = self._round(standing, costs, luck)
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
        merge = await self._off_loop_if_slow(lambda: self._merge(round_))
        await self._verify(round_, merge)
        return await self._off_loop_if_slow(lambda: self._close(round_, merge))

    def decide(self, responses: Sequence[Response], standing: Standing, luck: float) -> DecisionRecord:
        """On answers that were gathered elsewhere, and so were never read as this kind."""
        round_ = self._round(standing, {response.agent: 1 for response in responses}, luck, ANY_VERSION)
        for response in responses:
            self._add(round_, _cleaned(response, self.kind))
        merge = self._merge(round_)
        if self.verification:
            run_sync(self._verify(round_, merge))
        return self._close(round_, merge)

    def revote(self, earlier: DecisionRecord, standing: Standing) -> DecisionRecord:
        """The same decision on the same answers, with what has been learned since."""
        round_ = self._round(standing, dict.fromkeys(earlier.pool, 1), luck=0)
        results: list[Response | Failure] = [*earlier.decision.responses, *earlier.decision.failures]
        for result in results:
            self._add(round_, result)
        record = self._close(round_, self._merge(round_))
        kept = {name: getattr(earlier.decision, name) for name in ("id", "seconds")}
        return record._replace(decision=record.decision.model_copy(update=kept), task=earlier.task)

    def _round(
        self, standing: Standing, costs: Mapping[str, float], luck: float, version: str = ""
    ) -> Round[Response]:
        group, compare = grouper(self.kind, self.task), Comparer(self.kind, self.task)
        if is_per_field(final := answered_as(self.kind)):
            self._aligner = Aligner(final)

        def votes_in(responses: Sequence[Response]) -> tuple[Vote, ...]:
            groups = group(responses)
            likenesses = compare(responses, groups)
            columns = self._aligner(responses) if self._aligner and not likenesses else None
            return votes_of(responses, groups, likenesses, version, columns)

        return Round(
            standing.learner, self.policy, costs, votes_in, luck, standing.may_explore, standing.peers
        )

    def _add(self, round_: Round[Response], result: Response | Failure) -> None:
        round_.add(result.agent, result if isinstance(result, Response) else None)
        if isinstance(result, Failure):
            self._failures[result.agent] = result

    async def _off_loop_if_slow(self, work: Callable[[], T]) -> T:
        return cast(T, await call_function(work)) if self.kind.slow else work()

    async def _verify(self, round_: Round[Response], merge: Merge | None = None) -> None:
        """A verifier is written for valid answers, and sees no others."""
        if self.verification:
            answers = [one.answer for one in round_.answers if not self._fault(one)]
            await self.verification.check(
                [*answers, *(one.answer for one in (merge.candidates if merge else ()))]
            )
            grades = self.verification.grades
            round_.verified = {
                one.agent: grades[one.answer] for one in round_.answers if one.answer in grades
            }

    def _fault(self, response: Response) -> str | None:
        """Only under `per_field` is an invalid reply an answer."""
        if self._aligner is None or (response.tool_calls and isinstance(self.kind, AnswerOrCalls)):
            return None
        return self._aligner.check(response.answer).fault

    def _merge(self, round_: Round[Response]) -> Merge | None:
        """`None` where whole answers are voted on. An invalid one then has no vote."""
        if self._aligner and round_.answers and is_per_field(answered_as(self.kind)):
            merge = Merge(round_, self._aligner)
            if merge.candidates:
                return merge
        for one in round_.answers:
            if fault := self._fault(one):
                error = f"the reply doesn't fit the schema: {fault}"
                self._add(round_, Failure(agent=one.agent, error=error, **_usage([one])))
        return None

    def _close(self, round_: Round[Response], merge: Merge | None) -> DecisionRecord:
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
            explored=chosen.explored,
            kind=kind.name,
            scope=self.scope,
            key=self.key,
            responses=responses,
            failures=failures,
            warnings=self.verification.warnings if self.verification else [],
            seconds=time.monotonic() - self._started,
            **_usage([*responses, *failures]),
        )
        if merge:
            observation, own = merge.close(observation, self.verification.grades if self.verification else {})
            decision = decision.model_copy(update=own | {"warnings": decision.warnings + own["warnings"]})
        if isinstance(kind, Json) and kind.schema:
            decision = decision.parsed_as(kind.schema.type)
        options = kind.options() if is_built_in(kind) else None
        return DecisionRecord(
            decision, observation, options, tuple(round_.costs), self.task, kind.short, self.digest
        )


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
