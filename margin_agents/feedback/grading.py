"""From feedback, as people give it, to a grade per agent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from margin_agents.answers import Kind, make_kind
from margin_agents.answers.comparison.agreement import agreeing_with
from margin_agents.answers.comparison.fields.grading import Contradiction
from margin_agents.answers.kinds.structured import Json
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.feedback.fields import shadow_shares, with_thumb, with_truth
from margin_agents.learning.calibration import check_share
from margin_agents.learning.observation import Grades
from margin_agents.records import Response
from margin_agents.store import DecisionRecord

_INSTEAD = "Give correct= or outcomes= instead (on the command line, --right or --wrong)."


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

    def fits(self, record: DecisionRecord, own_kinds: Mapping[str, Kind]) -> bool:
        return self.truth is None or _kind_for_truth(record, own_kinds) is not None

    def added_to(
        self, earlier: Grades | None, record: DecisionRecord, own_kinds: Mapping[str, Kind]
    ) -> Grades:
        """Merge with what was established before. Only a contradiction is refused."""
        earlier = earlier or Grades()
        truth = earlier.truth
        if record.observation.shown and self.outcomes is None:
            return self._added_to_fields(earlier, record)
        if self.outcomes is not None:
            known = _named_outcomes(self.outcomes, record)
        elif self.correct is not None:
            known = dict.fromkeys(_agreeing_with_winner(record), float(self.correct))
        else:
            if (kind := _kind_for_truth(record, own_kinds)) is None:
                name = record.decision.kind
                raise InputError(f"A truth can't be compared here with {name!r} answers. {_INSTEAD}")
            stated = kind.clean(self.truth)
            if isinstance(kind, Json) and not (kind.schema or kind.has_compared(stated)):
                raise InputError(f"The truth has none of the compared fields: {', '.join(kind.compare)}.")
            if stated == truth:
                return earlier
            if truth is not None and not _same_truth(truth, stated, kind, record.task):
                raise _conflict(record, f"its truth is on record as {truth!r}")
            truth = truth or stated
            known = _compared(stated, record, kind)
        for agent, grade in known.items():
            if earlier.known.get(agent, grade) != grade:
                raise _conflict(record, f"{agent!r} is on record with the outcome {earlier.known[agent]:g}")
        known = earlier.known | known
        about_winner = earlier.winner_only or self.correct is not None
        winner_only = about_winner and any(vote.agent not in known for vote in record.observation.votes)
        return Grades(known, winner_only, truth, earlier.marks, earlier.thumb)

    def _added_to_fields(self, earlier: Grades, record: DecisionRecord) -> Grades:
        try:
            if self.correct is not None:
                return with_thumb(earlier, record, bool(self.correct))
            return with_truth(earlier, record, Json(**record.kind_options or {}), self.truth)
        except Contradiction as contradiction:
            raise _conflict(record, str(contradiction)) from None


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
    strangers = [agent for agent in outcomes if agent not in record.pool]
    if strangers or not known:
        raise InputError(
            f"Decision {record.decision.id} has no answer from {strangers or list(outcomes)}. "
            f"Give outcomes for {voters}."
        )
    return known


def _agreeing_with_winner(record: DecisionRecord) -> list[str]:
    groups = {vote.agent: vote.group for vote in record.observation.votes}
    return [agent for agent, group in groups.items() if group == groups[record.decision.agent]]


def _kind_for_truth(record: DecisionRecord, own_kinds: Mapping[str, Kind]) -> Kind | None:
    name = record.decision.kind
    kind = own_kinds.get(name) if record.kind_options is None else make_kind(name, **record.kind_options)
    return kind if kind and kind.short and kind.exclusive else None


def graded_by_truth(truth: str, record: DecisionRecord, own_kinds: Mapping[str, Kind]) -> dict[str, float]:
    """For a truth that is on record."""
    if record.observation.shown:
        return shadow_shares(record, truth)
    kind = _kind_for_truth(record, own_kinds)
    return _compared(truth, record, kind) if kind else {}


def _compared(truth: str, record: DecisionRecord, kind: Kind) -> dict[str, float]:
    if not truth:
        raise InputError(f"The truth is empty. {_INSTEAD}")
    responses, seen = record.decision.responses, record.observation
    groups = [vote.group for vote in (*seen.votes, *seen.shadows)]
    right = agreeing_with(truth, kind, responses, groups, record.task)
    return {response.agent: float(one) for response, one in zip(responses, right, strict=True)}


def _same_truth(first: str, second: str, kind: Kind, task: str | None) -> bool:
    return agreeing_with(first, kind, [Response(agent="other truth", answer=second)], [0], task)[0]
