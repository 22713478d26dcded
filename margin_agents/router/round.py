"""One task's way from responses to a decision."""

from __future__ import annotations

import asyncio
import logging
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.answers import KINDS, Kind
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.learning import cascade
from margin_agents.learning.calibration import check_share
from margin_agents.learning.feedback import DecisionRecord
from margin_agents.learning.learner import Learner, Prediction
from margin_agents.learning.observation import ANY_VERSION, Observation, Vote, votes_of
from margin_agents.records import Decision, Failure, Response
from margin_agents.router.inputs import Policy, Verifier

PASS_MARK = 0.5

_log = logging.getLogger("margin_agents")


@dataclass
class Round:
    task: str
    kind: Kind
    scope: str
    key: str | None
    verifier: Verifier | None
    policy: Policy
    pool: tuple[str, ...]
    audit: bool
    responses: list[Response] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    _votes: tuple[Vote, ...] = ()
    _grades: dict[str, float | None] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)
    _started: float = field(default_factory=time.monotonic)

    async def add(self, results: Sequence[Response | Failure]) -> None:
        """Take in what agents of the pool gave."""
        self.responses += [result for result in results if isinstance(result, Response)]
        self.failures += [result for result in results if isinstance(result, Failure)]
        if self.kind.slow:
            await call_function(self._group)
        else:
            self._group()
        await self.verify()

    def add_gathered(self, responses: Iterable[Response]) -> None:
        """Take in answers that were gathered elsewhere, and so were never read as this kind."""
        for response in responses:
            try:
                if not (answer := self.kind.clean(response.answer)):
                    raise InputError("The answer is empty.")
            except InputError as error:
                self.failures.append(Failure(agent=response.agent, error=str(error), **_usage([response])))
            else:
                self.responses.append(response.model_copy(update={"answer": answer}))
        self._group(ANY_VERSION)

    async def verify(self) -> None:
        if self.verifier is not None:
            new = sorted({response.answer for response in self.responses} - set(self._grades))
            grades = await asyncio.gather(*(self._grade(self.verifier, answer) for answer in new))
            self._grades.update(zip(new, grades, strict=True))

    @property
    def grades(self) -> dict[str, float]:
        """What the verifier gave, by agent."""
        return {r.agent: grade for r in self.responses if (grade := self._grades.get(r.answer)) is not None}

    def is_settled(self, learner: Learner, waiting: Sequence[cascade.Prospect]) -> bool:
        """Can a cascade stop here? With grades to go by, it stops at the first pass."""
        if grades := self.grades:
            return max(grades.values()) >= PASS_MARK
        return bool(self.responses) and self.prediction(learner).settles(waiting)

    def prediction(self, learner: Learner) -> Prediction:
        return learner.predict(
            self._votes, self.policy.vote, unheard=self._unheard, max_error=self.policy.max_error
        )

    def close(self, learner: Learner) -> DecisionRecord:
        if not self.responses:
            raise NoAnswerError(self.failures)
        prediction, grades, max_error = self.prediction(learner), self.grades, self.policy.max_error
        responses = [
            response.model_copy(update={"calibrated": calibrated, "grade": grades.get(response.agent)})
            for response, calibrated in zip(self.responses, prediction.calibrated, strict=True)
        ]
        winner, probability, abstained = (
            responses[prediction.winner],
            prediction.probability,
            prediction.abstained,
        )
        if grades:
            winner, probability = _after_verification(responses, winner, probability)
            abstained = max_error is not None and 1 - probability > max_error
        decision = Decision(
            id=_new_id(),
            answer=winner.answer,
            text=winner.answer if winner.text is None else winner.text,
            agent=winner.agent,
            probability=probability,
            evidence=learner.outcomes,
            abstained=abstained,
            verified=_passed(winner),
            audit=self.audit,
            kind=self.kind.name,
            scope=self.scope,
            key=self.key,
            responses=responses,
            failures=self.failures,
            warnings=self._warnings,
            seconds=time.monotonic() - self._started,
            **_usage([*responses, *self.failures]),
        )
        observation = Observation(
            self._votes,
            exclusive=self.kind.exclusive,
            unheard=self._unheard,
            winner=prediction.winner,
            probability=prediction.probability,
            max_error=None if grades else max_error,
            abstained=prediction.abstained,
            # A verifier grades right and wrong alike, so its outcomes need no audit.
            drawn=None if self.policy.audit is None else self.audit or bool(grades),
        )
        built_in = self.kind.name in KINDS and type(self.kind).__module__.startswith("margin_agents.")
        return DecisionRecord(
            decision, observation, self.kind.options() if built_in else None, self.pool, self.task
        )

    @property
    def _unheard(self) -> int:
        return len(self.pool) - len(self.responses)

    def _group(self, default_version: str = "") -> None:
        if len(self.responses) > len(self._votes):
            self._votes = votes_of(
                self.responses, self.kind.group(self.responses, self.task), default_version
            )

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


def _new_id() -> str:
    """Ids that begin with the time keep the store's index cheap to extend."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.randbits(52):013x}"


def _passed(response: Response) -> bool:
    return response.grade is not None and response.grade >= PASS_MARK


def _after_verification(
    responses: Sequence[Response], voted: Response, probability: float
) -> tuple[Response, float]:
    """A pass outranks the vote, and an answer without a grade outranks one that failed."""
    if passed := [response for response in responses if _passed(response)]:
        best = min(passed, key=_best_first)
        return best, best.grade or 0
    if voted.grade is None:
        return voted, probability
    if ungraded := [response for response in responses if response.grade is None]:
        best = min(ungraded, key=_best_first)
        return best, best.calibrated or 0
    best = min(responses, key=_best_first)
    return (voted if best.grade == voted.grade else best), best.grade or 0


def _best_first(response: Response) -> tuple[float, float, str]:
    return -(response.grade or 0), -(response.calibrated or 0), response.agent


def _usage(results: Sequence[Response | Failure]) -> dict[str, Any]:
    """A sum is unknown if a response's share is. A failed call that reports none is taken to be free."""
    totals = {}
    for name in ("cost", "input_tokens", "output_tokens"):
        shares = [getattr(one, name) for one in results if isinstance(one, Response) or getattr(one, name)]
        totals[name] = None if None in shares else sum(shares)
    return totals
