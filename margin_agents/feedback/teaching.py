"""Finding the decisions that feedback is about, and logging their new grades."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from margin_agents import tracing
from margin_agents._util.labels import check_label, id_or_key
from margin_agents.answers import Kind
from margin_agents.errors import FeedbackConflictError, InputError, UnknownDecisionError
from margin_agents.feedback.grading import Feedback
from margin_agents.store import NewGrades, Store, StoredDecision


class FeedbackOptions(TypedDict, total=False):
    key: str | None
    scope: str | None
    truth: Any
    correct: bool | None
    outcomes: Mapping[str, bool | float] | None
    replace: bool


class FeedbackRequest(NamedTuple):
    """Feedback, and the decisions that it is about."""

    by: str
    label: str
    feedback: Feedback
    scope: str | None = None
    replace: bool = False
    where: str = ""
    """The row of a file that it came from."""

    @classmethod
    def of(cls, decision_id: str | None, given: FeedbackOptions, where: str = "") -> "FeedbackRequest":
        by, label = id_or_key(decision_id, given.get("key"))
        feedback = Feedback(given.get("truth"), given.get("correct"), given.get("outcomes"))
        return cls(by, label, feedback, given.get("scope"), given.get("replace", False), where)


def teach(store: Store, requests: Sequence[FeedbackRequest], own_kinds: Mapping[str, Kind]) -> int:
    """Learn from all of them, or after an error from none.

    Comparing can be slow, so it is done with no lock, and done again if other feedback got in first.
    """
    started = time.time_ns()
    while True:
        news: dict[str, NewGrades] = {}
        for request in requests:
            try:
                _add(request, _found(store, request, own_kinds), news, own_kinds)
            except (InputError, UnknownDecisionError, FeedbackConflictError) as error:
                raise (type(error)(f"{request.where}: {error}") if request.where else error) from None
        changed = [one for one in news.values() if one.grades != one.stored.grades]
        if not changed or store.grade(changed):
            tracing.feedback(news.values(), started)
            return len(changed)


def stored_decision(store: Store, decision_id: str) -> StoredDecision:
    check_label(decision_id, "A decision's id")
    if not (found := store.find("id", decision_id)):
        raise _unknown(store, "id", decision_id)
    return found[0]


def _unknown(store: Store, by: str, label: str, scope: str | None = None) -> UnknownDecisionError:
    return UnknownDecisionError(
        f"The store {store.database.name} has no decision with the {by} {label!r}"
        f"{'' if scope is None else f' in the scope {scope!r}'}. "
        f"Check the {by}, and that this is the store which the decision was made with. "
        "Pruned decisions are gone."
    )


def _found(store: Store, request: FeedbackRequest, own_kinds: Mapping[str, Kind]) -> list[StoredDecision]:
    by, label, feedback, scope, replace, where = request
    found = [one for one in store.find(by, label) if scope in (None, one.record.decision.scope)]
    if not found:
        raise _unknown(store, by, label, scope)
    # Many files number their rows from 1.
    if where and len({one.record.task or one.record.digest for one in found}) > 1:
        raise InputError(
            f"Different tasks have the id {label!r}. Keep the column `decision` of `run --out` in the file, "
            "or name a --scope."
        )
    # A truth is for a run's final answer, not for the tool calls under the same key.
    found = [one for one in found if feedback.fits(one.record, own_kinds)] or found
    ungraded = [one for one in found if not one.is_graded]
    if ungraded and not replace:
        return ungraded
    # With none left, the feedback is a repeat of the latest, or amends that.
    last_time = max((one.graded_at for one in found if one.graded_at), default=None)
    return [one for one in found if one.graded_at in (None, last_time)]


def _add(
    request: FeedbackRequest,
    found: Sequence[StoredDecision],
    news: dict[str, NewGrades],
    own_kinds: Mapping[str, Kind],
) -> None:
    for stored in found:
        earlier, given = None if request.replace else stored.grades, request.feedback.given()
        if before := news.get(stored.record.decision.id):
            earlier, given = before.grades, before.given | given
        grades = request.feedback.added_to(earlier, stored.record, own_kinds)
        news[stored.record.decision.id] = NewGrades(stored, given, grades, request.replace)
