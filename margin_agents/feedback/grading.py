"""From feedback, as people give it, to a grade per agent."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeGuard

from margin_agents.answers import Kind, make_kind
from margin_agents.answers.comparison.base import WITHOUT_A_TRUTH, Comparison
from margin_agents.answers.comparison.evidence import Answers, Grades
from margin_agents.answers.comparison.fields.grading import Contradiction
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.learning.calibration import check_share
from margin_agents.records import STUDENT
from margin_agents.store import DecisionRecord, StoredDecision


@dataclass(frozen=True)
class Feedback:
    """Exactly one of the three forms of feedback."""

    truth: Any = None
    correct: bool | float | None = None
    outcomes: Mapping[str, bool | float] | None = None

    def __post_init__(self) -> None:
        if len(self.given()) != 1:
            raise InputError(
                "Give exactly one of truth= (the right answer), correct= (whether the winner was right) "
                "and outcomes= ({agent: outcome})."
            )
        if self.correct is not None:
            check_share(self.correct, "correct, unless it is True or False,")
        if self.outcomes is not None:
            if not (isinstance(self.outcomes, Mapping) and self.outcomes):
                raise InputError(
                    "outcomes must map at least one agent's name to a bool, or a grade from 0 to 1."
                )
            for agent, outcome in self.outcomes.items():
                check_share(outcome, f"The outcome of {agent!r}")

    def given(self) -> dict[str, Any]:
        return {form: value for form, value in vars(self).items() if value is not None}

    def fits(self, record: DecisionRecord, own_kinds: Mapping[str, Kind]) -> bool:
        return self.truth is None or _takes(kind_of(record, own_kinds), self.truth)

    def added_to(
        self, earlier: Grades | None, record: DecisionRecord, own_kinds: Mapping[str, Kind]
    ) -> Grades:
        """Merge this with what was established before. Only a contradiction is refused."""
        earlier, answers = earlier or Grades(), answers_of(record)
        try:
            if self.outcomes is not None:
                return earlier.with_known(_named_outcomes(self.outcomes, record), answers.votes)
            if self.correct is not None:
                return _comparison_for_thumb(record).with_thumb(earlier, answers, float(self.correct))
            if not _takes(kind := kind_of(record, own_kinds), self.truth):
                name = record.decision.kind
                raise InputError(
                    f"A truth can't be compared here with {name!r} answers, except that a turn of tool calls "
                    f"takes the right call, with its name and args. {WITHOUT_A_TRUTH}"
                )
            return kind.comparison(record.task).with_truth(earlier, answers, self.truth)
        except Contradiction as contradiction:
            raise _conflict(record, str(contradiction)) from None


def over_verifier(grades: Grades, stored: StoredDecision) -> Grades:
    """Keep a verifier's grades of the answers that people have said nothing certain about."""
    earlier, seen = stored.grades, stored.record.observation
    if not (earlier and earlier.by_verifier) or seen.shown or grades.source == "verifier":
        return grades
    kept = [agent for agent in earlier.by_verifier if grades.is_guess or agent not in grades.known]
    merged = replace(grades, known=grades.known | {agent: earlier.known[agent] for agent in kept})
    return replace(merged.with_known({}, seen.votes), by_verifier=tuple(kept))


def answers_of(record: DecisionRecord) -> Answers:
    observation = record.observation
    return Answers(record.decision, observation.votes, observation.shadows, observation.shown)


def kind_of(record: DecisionRecord, own_kinds: Mapping[str, Kind]) -> Kind | None:
    """Make a decision's kind again. Only a router that was given a user's kind or class knows it."""
    name = record.decision.kind
    if record.kind_options is None:
        return own_kinds.get(name)
    with_classes = (kind for kind in list(own_kinds.values()) if kind.known_as)
    known = next((kind for kind in with_classes if kind.options() == record.kind_options), None)
    return known or _made(name, json.dumps(record.kind_options))


def graded_by_truth(truth: str, record: DecisionRecord, own_kinds: Mapping[str, Kind]) -> dict[str, float]:
    """Grade the responses by a truth that is on record."""
    kind = kind_of(record, own_kinds)
    return kind.comparison(record.task).graded_by(truth, answers_of(record)) if _takes(kind, truth) else {}


@lru_cache(maxsize=16)
def _made(name: str, options: str) -> Kind:
    """Checking a schema is slow, and most decisions of a scope have the same one."""
    return make_kind(name, **json.loads(options))


def _takes(kind: Kind | None, truth: object) -> TypeGuard[Kind]:
    return bool(kind and kind.takes(truth))


def _comparison_for_thumb(record: DecisionRecord) -> Comparison:
    """A kind without options takes a thumb as any other does, and making it might need an extra."""
    kind = kind_of(record, {}) if record.kind_options else None
    return (kind or Kind()).comparison(record.task)


def _conflict(record: DecisionRecord, earlier: str) -> FeedbackConflictError:
    return FeedbackConflictError(
        f"This contradicts earlier feedback on decision {record.decision.id}: {earlier}. "
        "To correct the record, pass replace=True (on the command line, --replace)."
    )


def _named_outcomes(outcomes: Mapping[str, bool | float], record: DecisionRecord) -> dict[str, float]:
    voters = [vote.agent for vote in record.observation.votes]
    # An agent that failed, or that the cascade skipped, gave no answer to be wrong about.
    answering = {*voters, *record.awaited}
    known = {agent: float(outcome) for agent, outcome in outcomes.items() if agent in answering}
    strangers = [agent for agent in outcomes if agent not in (*record.pool, *voters)]
    if strangers or not known:
        raise InputError(
            f"Decision {record.decision.id} has no answer from {strangers or list(outcomes)}. "
            f"Give outcomes for {voters}."
        )
    if voters[-1] == STUDENT and 1 in known.values():  # The student's label is none of the agents'.
        return {STUDENT: 0.0} | known
    return known
