"""From a task's answers to a decision: the round, the checks, and the record of the result."""

import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar, cast

from margin_agents import tracing
from margin_agents._util.threads import call_function, run_sync
from margin_agents.answers import Kind, is_built_in
from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import PASS_MARK, Candidate, Vote
from margin_agents.answers.comparison.labels import likeliest
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.learning.checks import checks_in
from margin_agents.learning.observation import ANY_VERSION
from margin_agents.learning.policy import Policy
from margin_agents.learning.routing.round import Labelling, Round
from margin_agents.learning.student.student import Advice
from margin_agents.pool.task import Solved
from margin_agents.records import STUDENT, Decision, Failure, Response, summed_usage, voters
from margin_agents.router.checks import Checking
from margin_agents.router.scopes import ScopeState
from margin_agents.router.shadows import with_shadow
from margin_agents.router.students import Students
from margin_agents.store import DecisionRecord
from margin_agents.store.entries import Digests

WITHOUT_TEXT = (
    "examples= and embed= do nothing yet, since they go by the text of graded tasks and none is stored. "
    "Set store_text=True."
)

T = TypeVar("T")

_log = logging.getLogger("margin_agents")


@cache
def logged_once(warning: str) -> str:
    _log.warning("%s", warning)
    return warning


def new_id() -> str:
    """Ids that begin with the time keep the store's index cheap to extend."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.randbits(52):013x}"


@dataclass
class PendingDecision:
    task: str
    kind: Kind
    scope: str
    key: str | None
    checking: Checking | None
    policy: Policy
    audited: bool
    digest: str | None = None
    digests: Digests | None = None
    priors: Mapping[str, float] = field(default_factory=dict)
    advice: Advice | None = None
    """The student gives this, where the answers are labels."""
    id: str = field(default_factory=new_id)
    failures: dict[str, Failure] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _started: float = field(default_factory=time.monotonic)

    @cached_property
    def comparison(self) -> Comparison:
        return self.kind.comparison(self.task)

    def consult(self, students: Students, examples: int | None = None) -> list[Solved]:
        """Get the student's advice, and up to so many similar tasks for the prompt."""
        if not (labels := self.comparison.labels):
            return []
        self.advice = students.consult(self.scope, labels, self.task, self.key)
        if students.lacks_text(self.advice) and not self.digests:  # `run` lends it the file's text.
            self.warnings.append(logged_once(WITHOUT_TEXT))
        return students.examples(self.advice, self.task, examples) if examples else []

    def limit(self, seconds: float | None) -> None:
        """Give the judges the deadline."""
        if self.checking and seconds:
            self.checking.deadline = time.monotonic() + seconds

    async def conclude(self, round_: Round[Response]) -> DecisionRecord:
        candidates = await self.off_loop_if_slow(lambda: self._candidates(round_))
        await self.check(round_, candidates)
        return await self.off_loop_if_slow(lambda: self._close(round_, candidates))

    def decide(self, responses: Sequence[Response], state: ScopeState, draw: float) -> DecisionRecord:
        """Decide on answers that were gathered elsewhere, and so were never read as this kind."""
        round_ = self.round(state, {response.agent: 1 for response in responses}, draw, ANY_VERSION)
        for response in responses:
            self.add(round_, _cleaned(response, self.kind))
        candidates = self._candidates(round_)
        if self.checking:
            run_sync(self.check(round_, candidates))
        return self._close(round_, candidates)

    def revote(self, earlier: DecisionRecord, state: ScopeState) -> DecisionRecord:
        """Make the same decision on the same answers, with what has been learned since."""
        round_ = self.round(state, dict.fromkeys(earlier.voting_pool, 1), draw=0)
        if not earlier.observation.heard:  # The student answered alone, and there is nothing to vote on.
            return earlier
        round_.checks = checks_in(earlier.observation)
        round_.priors = {vote.agent: vote.prior for vote in earlier.observation.votes if vote.prior}
        failures = {failure.agent: failure for failure in earlier.decision.failures}
        results: list[Response | Failure] = [
            *voters(earlier.decision.responses)[: len(earlier.observation.heard)]
        ]
        for result in results + [failures.pop(agent) for agent in earlier.voting_pool if agent in failures]:
            self.add(round_, result)
        record = self._close(round_, self._candidates(round_))
        for failure in failures.values():
            record = with_shadow(record, failure)
        shadows = (response for response in earlier.decision.responses if response.shadow)
        for response, vote in zip(shadows, earlier.observation.shadows, strict=True):
            record = with_shadow(record, response, vote.group)
        kept = {
            name: getattr(earlier.decision, name)
            for name in ("id", "seconds", "judgements", "cost", "input_tokens", "output_tokens")
        }
        return record._replace(
            decision=record.decision.model_copy(update=kept),
            pool=earlier.pool,
            task=earlier.task,
            awaited=earlier.awaited,
            spared=earlier.spared,
            further_calls=earlier.further_calls,
            span=earlier.span,
        )

    def round(
        self, state: ScopeState, costs: Mapping[str, float], draw: float, version: str = ""
    ) -> Round[Response]:
        def votes_in(responses: Sequence[Response]) -> tuple[Vote, ...]:
            votes = self.comparison.evidence(responses)
            return tuple(vote if vote.version else vote._replace(version=version) for vote in votes)

        verifier = self.checking and self.checking.verifier
        return Round(
            state.learner,
            self.policy,
            costs,
            votes_in,
            draw,
            state.may_explore,
            state.peers,
            state.pacer.pace,
            has_verifier=bool(verifier and state.learner.worths.outranks(verifier)),
            priors=self.priors,
            labelling=Labelling(self.advice, _students_response) if self.advice else None,
        )

    def add(self, round_: Round[Response], result: Response | Failure) -> None:
        round_.add(result.agent, result if isinstance(result, Response) else None)
        if isinstance(result, Failure):
            self.failures[result.agent] = result

    async def off_loop_if_slow(self, work: Callable[[], T]) -> T:
        return cast(T, await call_function(work)) if self.kind.slow else work()

    async def check(self, round_: Round[Response], candidates: Sequence[Candidate] | None = None) -> None:
        """Have the answers so far checked. With the final `candidates`, the model judges have their turn too.

        A check is written for valid answers, and sees no others.
        """
        if (checking := self.checking) is None:
            return
        valid = [response for response in round_.answers if not self.comparison.fault(response)]
        answers: dict[str | None, str] = {response.agent: response.answer for response in valid}
        if unsaid := [candidate.answer for candidate in candidates or () if candidate.vote is None]:
            answers[None] = unsaid[0]
        is_early = candidates is None and self.comparison.judged_together
        await checking.by_functions(answers.values(), filter(None, [checking.verifier]) if is_early else None)
        round_.checks = {agent: checking.grades[answer] for agent, answer in answers.items()}
        if checking.judges.models and valid and (candidates or round_.strategy.asks_on):
            ranked = candidates or await self.off_loop_if_slow(round_.candidates)
            givers = map(round_.giver, round_.worth_judging(ranked, checking.judges.models))
            wanted = [answers[agent] for agent in givers if agent in answers]
            await checking.by_models(wanted, self.kind.options(), self.scope, self.id)

    def _candidates(self, round_: Round[Response]) -> list[Candidate]:
        """List the answers that could be returned. Where faulty ones leave none, they lose their votes."""
        while responses := round_.answers:
            ranked = round_.candidates()
            if candidates := self.comparison.candidates(responses, ranked, round_.scores.calibrated):
                return candidates
            for response in responses:
                if fault := self.comparison.fault(response):
                    self.add(round_, _unreadable(response, f"the reply doesn't fit the schema: {fault}"))
        raise NoAnswerError(self._failures(round_))

    def _failures(self, round_: Round[Response]) -> list[Failure]:
        return [self.failures[agent] for agent in (*round_.asked, *round_.absent) if agent in self.failures]

    def _close(self, round_: Round[Response], candidates: Sequence[Candidate]) -> DecisionRecord:
        kind, scores, rule = self.comparison.kind, round_.scores, self.policy["vote"]
        checking = self.checking
        verifier_grade = checking.verifier_grade if checking else lambda answer: None
        exclusive = self.comparison.is_exclusive(round_.answers)
        closed = round_.close(candidates, exclusive=exclusive, audited=self.audited)
        observation, choice, labels = closed.observation, closed.choice, self.comparison.labels
        weights = scores.calibrated if rule == "margin" else scores.weights()
        responses = [
            response.model_copy(
                update={"calibrated": calibrated, "weight": weight, "grade": verifier_grade(response.answer)}
            )
            for response, calibrated, weight in zip(round_.answers, scores.calibrated, weights, strict=True)
        ]
        chosen, failures = choice.candidate, self._failures(round_)
        winner, fields = responses[scores.speaker(chosen)], scores.fields(chosen, abstained=choice.abstained)
        details = self.comparison.details(chosen, winner, observation.votes, fields)
        warnings, judgements = (checking.warnings, checking.judgements(responses)) if checking else ([], [])
        decision = Decision(
            id=self.id,
            agent=winner.agent,
            probability=choice.probability,
            probabilities=dict(zip(labels.names, closed.probabilities, strict=True)) if labels else {},
            evidence=round_.learner.evidence,
            abstained=choice.abstained,
            verified=(verifier_grade(chosen.answer) or 0) >= PASS_MARK,
            audit=self.audited,
            explored=choice.reason == "exploration",
            kind=kind.name,
            scope=self.scope,
            key=self.key,
            responses=responses,
            failures=failures,
            judgements=judgements,
            warnings=[*self.warnings, *warnings, *details.pop("warnings", ())],
            seconds=time.monotonic() - self._started,
            **details,
            **summed_usage([*responses, *failures, *judgements]),
        )
        return DecisionRecord(
            decision.parsed_by(kind.parse_value),
            observation,
            kind.options() if is_built_in(kind) else None,
            tuple(round_.costs),
            self.task,
            kind.short,
            self.digest,
            rule=None if rule == "learned" else rule,
            spared=round_.spared,
            further_calls=round_.further_calls or None,
            span=tracing.current_span(),
            lesson=closed.lesson,
            digests=self.digests,
        )


def _students_response(label: str) -> Response:
    return Response(agent=STUDENT, answer=label, text=label, cost=0, input_tokens=0, output_tokens=0)


def _unreadable(response: Response, error: str) -> Failure:
    return Failure(agent=response.agent, error=error, cause="unreadable", **summed_usage([response]))


def _cleaned(response: Response, kind: Kind) -> Response | Failure:
    try:
        if not (answer := kind.clean(response.answer)):
            raise InputError("The answer is empty.")
        stated = response.probabilities and {
            kind.clean(label): chance for label, chance in likeliest(response.probabilities)
        }
    except InputError as error:
        return _unreadable(response, str(error))
    return response.model_copy(update={"answer": answer, "probabilities": stated, "shadow": False})
