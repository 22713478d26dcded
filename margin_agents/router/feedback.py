"""From feedback, as people give it, to a grade per agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from margin_agents.answers import Kind, make_kind
from margin_agents.answers.agreement import agreeing_with
from margin_agents.answers.fields.grading import Contradiction
from margin_agents.answers.structured import Json
from margin_agents.errors import FeedbackConflictError, InputError, UnknownDecisionError
from margin_agents.learning.calibration import check_share
from margin_agents.learning.observation import Grades
from margin_agents.records import Response
from margin_agents.router.field_feedback import with_thumb, with_truth
from margin_agents.router.inputs import id_or_key
from margin_agents.router.options import FeedbackOptions
from margin_agents.store import DecisionRecord, NewGrades, Store, StoredDecision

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
        winner_only = about_winner and len(known) < len(record.observation.votes)
        return Grades(known, winner_only, truth, earlier.marks, earlier.thumb)

    def _added_to_fields(self, earlier: Grades, record: DecisionRecord) -> Grades:
        try:
            if self.correct is not None:
                return with_thumb(earlier, record, bool(self.correct))
            return with_truth(earlier, record, Json(**record.kind_options or {}), self.truth)
        except Contradiction as contradiction:
            raise _conflict(record, str(contradiction)) from None


def teach(
    store: Store, decision_id: str | None, given: FeedbackOptions, own_kinds: Mapping[str, Kind]
) -> int:
    """Comparing can be slow, so it is done with no lock, and done again if other feedback got in first."""
    by, label = id_or_key(decision_id, given.get("key"))
    feedback = Feedback(given.get("truth"), given.get("correct"), given.get("outcomes"))
    scope, replace = given.get("scope"), given.get("replace", False)
    while True:
        found = [one for one in store.find(by, label) if scope in (None, one.record.decision.scope)]
        if not found:
            raise UnknownDecisionError(
                f"The store {store.database.name} has no decision with the {by} {label!r}"
                f"{'' if scope is None else f' in the scope {scope!r}'}. "
                f"Check the {by}, and that this is the store which the decision was made with. "
                "Pruned decisions are gone."
            )
        # A truth is for a run's final answer, not for the tool calls under the same key.
        found = [one for one in found if feedback.fits(one.record, own_kinds)] or found
        news = []
        for stored in _to_be_graded(found, replace):
            grades = feedback.added_to(None if replace else stored.grades, stored.record, own_kinds)
            if grades != stored.grades:
                news.append(NewGrades(stored, feedback.given(), grades, replace))
        if not news or store.grade(news):
            return len(news)


def _to_be_graded(found: Sequence[StoredDecision], replace: bool) -> list[StoredDecision]:
    """The ungraded ones. With none left, the feedback is a repeat of the latest, or amends that."""
    ungraded = [one for one in found if one.grades is None]
    if ungraded and not replace:
        return ungraded
    last_time = max((one.graded_at for one in found if one.graded_at), default=None)
    return [one for one in found if one.graded_at in (None, last_time)]


def _conflict(record: DecisionRecord, earlier: str) -> FeedbackConflictError:
    return FeedbackConflictError(
        f"This contradicts earlier feedback on decision {record.decision.id}: {earlier}. "
        "To correct the record, pass replace=True (on the command line, --replace)."
    )


def _named_outcomes(outcomes: Mapping[str, bool | float], record: DecisionRecord) -> dict[str, float]:
    voters = [vote.agent for vote in record.observation.votes]
    # An agent that failed, or that the cascade skipped, gave no answer to be wrong about.
    known = {agent: float(outcome) for agent, outcome in outcomes.items() if agent in voters}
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


def _compared(truth: str, record: DecisionRecord, kind: Kind) -> dict[str, float]:
    if not truth:
        raise InputError(f"The truth is empty. {_INSTEAD}")
    responses, groups = record.decision.responses, [vote.group for vote in record.observation.votes]
    right = agreeing_with(truth, kind, responses, groups, record.task)
    return {response.agent: float(one) for response, one in zip(responses, right, strict=True)}


def _same_truth(first: str, second: str, kind: Kind, task: str | None) -> bool:
    return agreeing_with(first, kind, [Response(agent="other truth", answer=second)], [0], task)[0]
