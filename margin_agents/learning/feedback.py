"""From feedback, as people give it, to a grade per agent."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from margin_agents.answers import Kind, make_kind
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.learning.calibration import check_share
from margin_agents.learning.observation import Grades, Observation
from margin_agents.records import Decision

_INSTEAD = "Give correct= or outcomes= instead (on the command line, --right or --wrong)."


@dataclass(frozen=True)
class DecisionRecord:
    """A decision, with all that another process needs to grade it."""

    decision: Decision
    observation: Observation
    kind_options: dict[str, Any] | None
    """`None` for a kind of the user's own, which can't be rebuilt from data."""
    pool: tuple[str, ...]
    """Everyone who could have been asked."""
    task: str | None = None

    def graded(self, grades: Grades) -> Decision:
        responses = [
            one.model_copy(update={"grade": grades.known.get(one.agent)}) for one in self.decision.responses
        ]
        return self.decision.model_copy(update={"responses": responses})


@dataclass(frozen=True)
class Feedback:
    """Exactly one of the three forms of feedback."""

    truth: Any = None
    correct: bool | None = None
    outcomes: Mapping[str, bool | float] | None = None

    def __post_init__(self) -> None:
        if len(self.given()) != 1:
            raise InputError(
                "Give exactly one of truth= (the right answer), correct= (whether the winner was right) "
                "and outcomes= ({agent: outcome})."
            )
        if self.correct is not None and self.correct not in (True, False):
            raise InputError(f"correct must be True or False, not {self.correct!r}. Grades go in outcomes=.")
        if self.outcomes is not None:
            if not (isinstance(self.outcomes, Mapping) and self.outcomes):
                raise InputError(
                    "outcomes must map at least one agent's name to a bool, or a grade from 0 to 1."
                )
            for agent, outcome in self.outcomes.items():
                check_share(outcome, f"The outcome of {agent!r}")

    def given(self) -> dict[str, Any]:
        return {form: value for form, value in vars(self).items() if value is not None}

    def fits(self, case: DecisionRecord, own_kinds: Mapping[str, Kind]) -> bool:
        return self.truth is None or _kind_for_truth(case, own_kinds) is not None

    def added_to(self, earlier: Grades | None, case: DecisionRecord, own_kinds: Mapping[str, Kind]) -> Grades:
        """Merge with what was established before. Only a contradiction is refused."""
        earlier = earlier or Grades()
        truth = earlier.truth
        if self.outcomes is not None:
            known = _named_outcomes(self.outcomes, case)
        elif self.correct is not None:
            known = dict.fromkeys(_agreeing_with_winner(case), float(self.correct))
        else:
            if (kind := _kind_for_truth(case, own_kinds)) is None:
                name = case.decision.kind
                raise InputError(f"A truth can't be compared here with {name!r} answers. {_INSTEAD}")
            stated = kind.clean(self.truth)
            if truth is not None and not kind.same(truth, stated):
                raise _conflict(case, f"its truth is on record as {truth!r}")
            truth = truth or stated
            known = _compared(stated, case, kind)
        for agent, grade in known.items():
            if earlier.known.get(agent, grade) != grade:
                raise _conflict(case, f"{agent!r} is on record with the outcome {earlier.known[agent]:g}")
        known = earlier.known | known
        about_winner = earlier.winner_only or self.correct is not None
        return Grades(known, about_winner and len(known) < len(case.observation.votes), truth)


def _conflict(case: DecisionRecord, record: str) -> FeedbackConflictError:
    return FeedbackConflictError(
        f"This contradicts earlier feedback on decision {case.decision.id}: {record}. "
        "To correct the record, pass replace=True (on the command line, --replace)."
    )


def _named_outcomes(outcomes: Mapping[str, bool | float], case: DecisionRecord) -> dict[str, float]:
    voters = [vote.agent for vote in case.observation.votes]
    # An agent that failed, or that the cascade skipped, gave no answer to be wrong about.
    known = {agent: float(outcome) for agent, outcome in outcomes.items() if agent in voters}
    strangers = [agent for agent in outcomes if agent not in case.pool]
    if strangers or not known:
        raise InputError(
            f"Decision {case.decision.id} has no answer from {strangers or list(outcomes)}. "
            f"Give outcomes for {voters}."
        )
    return known


def _agreeing_with_winner(case: DecisionRecord) -> list[str]:
    groups = {vote.agent: vote.group for vote in case.observation.votes}
    return [agent for agent, group in groups.items() if group == groups[case.decision.agent]]


def _kind_for_truth(case: DecisionRecord, own_kinds: Mapping[str, Kind]) -> Kind | None:
    name = case.decision.kind
    kind = own_kinds.get(name) if case.kind_options is None else make_kind(name, **case.kind_options)
    return kind if kind and kind.short and kind.exclusive else None


def _compared(truth: str, case: DecisionRecord, kind: Kind) -> dict[str, float]:
    if not truth:
        raise InputError(f"The truth is empty. {_INSTEAD}")
    responses = case.decision.responses
    matches = {answer: kind.same(truth, answer) for answer in {response.answer for response in responses}}
    return {response.agent: float(matches[response.answer]) for response in responses}
