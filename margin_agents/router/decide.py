"""From a task's answers to a decision: the round, the verifier, and the record of the result."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

from margin_agents import tracing
from margin_agents._util.threads import call_function, run_sync
from margin_agents.answers import Kind, answered_as, grouper, is_built_in
from margin_agents.answers.comparison.agreement import Grouper
from margin_agents.answers.comparison.fields.records import Aligner, is_per_field
from margin_agents.answers.comparison.likeness import Comparer
from margin_agents.answers.kinds.structured import Json
from margin_agents.answers.kinds.tool_turn import AnswerOrCalls
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.learning.observation import ANY_VERSION, PASS_MARK, Vote, votes_of
from margin_agents.learning.policy import Policy
from margin_agents.learning.routing.round import Round
from margin_agents.records import Decision, Failure, Response, summed_usage, voters
from margin_agents.router.merging import Merge
from margin_agents.router.scopes import ScopeState
from margin_agents.router.shadows import with_shadow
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
    id: str = field(default_factory=lambda: _new_id())
    failures: dict[str, Failure] = field(default_factory=dict)
    _aligner: Aligner | None = None
    _started: float = field(default_factory=time.monotonic)

    @cached_property
    def group(self) -> Grouper:
        return grouper(self.kind, self.task)

    async def conclude(self, round_: Round[Response]) -> DecisionRecord:
        merge = await self.off_loop_if_slow(lambda: self._merge(round_))
        await self.verify(round_, merge)
        return await self.off_loop_if_slow(lambda: self._close(round_, merge))

    def decide(self, responses: Sequence[Response], standing: ScopeState, luck: float) -> DecisionRecord:
        """On answers that were gathered elsewhere, and so were never read as this kind."""
        round_ = self.round(standing, {response.agent: 1 for response in responses}, luck, ANY_VERSION)
        for response in responses:
            self.add(round_, _cleaned(response, self.kind))
        merge = self._merge(round_)
        if self.verification:
            run_sync(self.verify(round_, merge))
        return self._close(round_, merge)

    def revote(self, earlier: DecisionRecord, standing: ScopeState) -> DecisionRecord:
        """The same decision on the same answers, with what has been learned since."""
        round_ = self.round(standing, dict.fromkeys(earlier.voting_pool, 1), luck=0)
        failures = {one.agent: one for one in earlier.decision.failures}
        results: list[Response | Failure] = [*voters(earlier.decision.responses)]
        for result in results + [failures.pop(agent) for agent in earlier.voting_pool if agent in failures]:
            self.add(round_, result)
        record = self._close(round_, self._merge(round_))
        for failure in failures.values():
            record = with_shadow(record, failure)
        shadows = (one for one in earlier.decision.responses if one.shadow)
        for response, vote in zip(shadows, earlier.observation.shadows, strict=True):
            record = with_shadow(record, response, vote.group)
        kept = {name: getattr(earlier.decision, name) for name in ("id", "seconds")}
        return record._replace(
            decision=record.decision.model_copy(update=kept),
            pool=earlier.pool,
            task=earlier.task,
            awaited=earlier.awaited,
            spared=earlier.spared,
            span=earlier.span,
        )

    def round(
        self, standing: ScopeState, costs: Mapping[str, float], luck: float, version: str = ""
    ) -> Round[Response]:
        group, compare = self.group, Comparer(self.kind, self.task)
        if is_per_field(final := answered_as(self.kind)):
            self._aligner = Aligner(final)

        def votes_in(responses: Sequence[Response]) -> tuple[Vote, ...]:
            groups = group(responses)
            likenesses = compare(responses, groups, group)
            columns = self._aligner(responses) if self._aligner and not likenesses else None
            return votes_of(responses, groups, likenesses, version, columns)

        return Round(
            standing.learner,
            self.policy,
            costs,
            votes_in,
            luck,
            standing.may_explore,
            standing.peers,
            standing.pacer.pace,
            has_verifier=self.verification is not None,
        )

    def add(self, round_: Round[Response], result: Response | Failure) -> None:
        round_.add(result.agent, result if isinstance(result, Response) else None)
        if isinstance(result, Failure):
            self.failures[result.agent] = result

    async def off_loop_if_slow(self, work: Callable[[], T]) -> T:
        return cast(T, await call_function(work)) if self.kind.slow else work()

    async def verify(self, round_: Round[Response], merge: Merge | None = None) -> None:
        """A verifier is written for valid answers, and sees no others."""
        if self.verification:
            answers = [one.answer for one in round_.answers if not self.fault(one)]
            await self.verification.check(
                [*answers, *(one.answer for one in (merge.candidates if merge else ()))]
            )
            grades = self.verification.grades
            round_.verified = {
                one.agent: grades[one.answer] for one in round_.answers if one.answer in grades
            }

    def fault(self, response: Response) -> str | None:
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
            if fault := self.fault(one):
                error = f"the reply doesn't fit the schema: {fault}"
                self.add(
                    round_, Failure(agent=one.agent, error=error, cause="unreadable", **summed_usage([one]))
                )
        return None

    def _close(self, round_: Round[Response], merge: Merge | None) -> DecisionRecord:
        failures = [
            self.failures[agent] for agent in (*round_.asked, *round_.absent) if agent in self.failures
        ]
        if not round_.answers:
            raise NoAnswerError(failures)
        kind = answered_as(self.kind)
        observation, chosen = round_.close(exclusive=kind.exclusive, audited=self.audited)
        rule, grades = self.policy["vote"], round_.verified
        weights = round_.learner.weights(observation, chosen, rule)
        responses = [
            one.model_copy(
                update={"calibrated": calibrated, "weight": weight, "grade": grades.get(one.agent)}
            )
            for one, calibrated, weight in zip(round_.answers, chosen.calibrated, weights, strict=True)
        ]
        winner = responses[chosen.winner]
        decision = Decision(
            id=self.id,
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
            **summed_usage([*responses, *failures]),
        )
        if merge:
            observation, own = merge.close(observation, self.verification.grades if self.verification else {})
            decision = decision.model_copy(update=own | {"warnings": decision.warnings + own["warnings"]})
        if isinstance(kind, Json) and kind.schema:
            decision = decision.parsed_as(kind.schema.type)
        options = kind.options() if is_built_in(kind) else None
        return DecisionRecord(
            decision,
            observation,
            options,
            tuple(round_.costs),
            self.task,
            kind.short,
            self.digest,
            rule=None if rule == "learned" else rule,
            spared=round_.spared,
            span=tracing.current_span(),
        )


def _cleaned(response: Response, kind: Kind) -> Response | Failure:
    try:
        if not (answer := kind.clean(response.answer)):
            raise InputError("The answer is empty.")
    except InputError as error:
        return Failure(agent=response.agent, error=str(error), cause="unreadable", **summed_usage([response]))
    return response.model_copy(update={"answer": answer, "shadow": False})


def _new_id() -> str:
    """Ids that begin with the time keep the store's index cheap to extend."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.randbits(52):013x}"
