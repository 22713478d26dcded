"""What a decision adds to the sums behind `status`. They are whole numbers, so that they add up exactly."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from margin_agents.answers.comparison.evidence import PASS_MARK, Grades
from margin_agents.learning.grades import implied_grades, outcome_of_probability
from margin_agents.records import NOT_CALLED, STUDENT, Failure, Response
from margin_agents.store.entries import DecisionRecord, State

POOL = ""
"""The pool's own sums have this in the place of an agent's name."""
UNITS = 10**9
"""A dollar, a grade of 1 and a probability of 1 each have so many units."""
TIME_STEP = 1.05
"""Times are counted in bins, each so much wider than the last."""
BINS = 10

# These are stored, so they can be added to but not renamed.
Sum = Literal[
    "decisions", "unanswered", "abstained", "asked", "wins", "graded", "grades", "cost", "unpriced", "state",
    "failed", "time", "checked", "stated", "right", "presumed", "judging", "uncalled",
]  # fmt: skip


class Tally(Counter[tuple[str, str]]):
    """The sums go by agent and name. Some have parts, such as `failed` by cause."""

    def count(self, agent: str, name: Sum, amount: int = 1, part: object = "") -> None:
        self[agent, f"{name}:{part}"] += amount

    def of(self, agent: str, name: Sum, part: object = "") -> int:
        return self[agent, f"{name}:{part}"]

    def parts(self, agent: str, name: Sum) -> dict[str, int]:
        own = ((key.partition(":"), amount) for (who, key), amount in self.items() if who == agent and amount)
        return {part: amount for (first, _, part), amount in own if first == name}

    @property
    def agents(self) -> list[str]:
        return sorted({agent for (agent, _), amount in self.items() if amount} - {POOL, STUDENT})


def state_of(record: DecisionRecord, grades: Grades | None) -> State:
    if grades is None or grades.is_empty:
        if record.superseded:
            return "superseded"
        return "passed_over" if record.observation.drawn is False else "waiting"
    grade = grade_of_answer(record, grades)
    if grade is None or (grades.run is not None and grades.run < PASS_MARK):
        return "graded"
    return "right" if grade >= (1 if record.observation.shown else PASS_MARK) else "wrong"


def tally_of(record: DecisionRecord, grades: Grades | None) -> Tally:
    decision = record.decision
    # An answer that `run` has used again took no time, and was counted with its first decision.
    called = [own for own in decision.responses if not record.digests or own.seconds is not None]
    tally = _of_calls([*called, *decision.failures])
    _count_time(tally, POOL, decision.seconds)
    for judgement in decision.judgements:
        tally.count(POOL, "judging", _units(judgement.cost), judgement.judge)
    tally.update(tally_of_grades(record, grades))
    return tally


def tally_of_grades(record: DecisionRecord, grades: Grades | None) -> Tally:
    """Give the part of a decision's tally that feedback can change."""
    is_counted = grades and not grades.is_empty and record.observation.drawn is not False
    tally = _of_outcome(record, grades) if grades and is_counted else Tally()
    tally.count(POOL, "state", part=(state := state_of(record, grades)))
    if state != "superseded":  # Only its calls still count, since they were paid for.
        tally.count(POOL, "decisions")
        tally.count(POOL, "abstained", record.decision.abstained)
        tally.count(POOL, "uncalled", not record.observation.heard)
        tally.count(record.decision.agent, "wins")
    return tally


def tally_of_presumed(record: DecisionRecord, grades: Grades) -> Tally:
    """A presumed outcome counts like a real one, which makes the sums a fair sample. A verifier's stands."""
    tally = Tally() if record.observation.verified else _of_outcome(record, grades)
    for agent in (POOL, *tally.agents):
        tally.count(agent, "presumed", tally.of(agent, "graded"))
    return tally


def _of_outcome(record: DecisionRecord, grades: Grades) -> Tally:
    decision, seen, tally = record.decision, record.observation, Tally()
    # A confidence is about a whole answer, and can't stand in for a share of fields.
    chances = {} if seen.shown else {response.agent: response.calibrated for response in decision.responses}
    implied = implied_grades(seen, grades, chances)
    for agent, grade in (*implied.items(), (POOL, grade_of_answer(record, grades))):
        if grade is not None:
            for part in ("", "abstained") if agent == POOL and decision.abstained else ("",):
                tally.count(agent, "graded", part=part)
                tally.count(agent, "grades", round(grade * UNITS), part)
    if seen.probability is not None and (right := outcome_of_probability(seen, grades)) is not None:
        band = min(int(seen.probability * BINS), BINS - 1)
        tally.count(POOL, "checked", part=band)
        tally.count(POOL, "stated", round(seen.probability * UNITS), band)
        tally.count(POOL, "right", round(right * UNITS), band)
    return tally


def tally_of_unanswered(failures: Sequence[Failure]) -> Tally:
    tally = _of_calls(failures)
    tally.count(POOL, "unanswered")
    return tally


def _of_calls(results: Sequence[Response | Failure]) -> Tally:
    tally, answered = Tally(), {result.agent for result in results if isinstance(result, Response)}
    for result in results:
        if isinstance(result, Failure):
            tally.count(result.agent, "failed", part=result.cause)
            if result.cause in NOT_CALLED or result.agent in answered:  # A late answer counts as a response.
                continue
        tally.count(result.agent, "asked")
        tally.count(result.agent, "cost", _units(result.cost))
        tally.count(result.agent, "unpriced", isinstance(result, Response) and not _is_amount(result.cost))
        if isinstance(result, Response) or result.cause == "timeout":  # A quick refusal is no quick reply.
            _count_time(tally, result.agent, result.seconds)
    return tally


def _count_time(tally: Tally, agent: str, seconds: float | None) -> None:
    if _is_amount(seconds):
        tally.count(agent, "time", part=round(math.log(max(seconds or 0, 1e-3), TIME_STEP)))


def _units(cost: float | None) -> int:
    return round(min(cost or 0, UNITS) * UNITS) if _is_amount(cost) else 0


def _is_amount(value: float | None) -> bool:
    """Those who call `decide` may state any float."""
    return value is not None and 0 <= value < math.inf


def grade_of_answer(record: DecisionRecord, grades: Grades) -> float | None:
    """Grade the answer that was returned. A merged record gets its share of right fields."""
    if (shown := record.observation.shown) is None:
        return grades.known.get(record.decision.agent)
    if grades.marks:
        share = grades.marks.share(shown)
        return grades.thumb if grades.doubts_record and share == 1 else share
    if grades.thumb is not None:
        return float(grades.thumb)
    merged = (checked.grades for checked in record.observation.checked if checked.vote is None)
    verdicts = (grade for own in merged for check, grade in own.items() if check.role == "verifier")
    return next(verdicts, grades.known.get(record.decision.agent)) if record.observation.verified else None
