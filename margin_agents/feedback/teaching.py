"""Finding the decisions that feedback is about, and logging their new grades."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from margin_agents import tracing
from margin_agents._util.labels import check_label, id_or_key
from margin_agents.answers import Kind
from margin_agents.answers.comparison.evidence import Grades
from margin_agents.errors import FeedbackConflictError, InputError, UnknownDecisionError
from margin_agents.feedback import runs
from margin_agents.feedback.balancing import balanced
from margin_agents.feedback.grading import Feedback, kind_of, over_verifier
from margin_agents.store import NewGrades, Store, StoredDecision, queries


class FeedbackOptions(TypedDict, total=False):
    key: str | None
    """The feedback is about the decisions under this key. See docs/feedback.md#keys."""
    scope: str | None
    """A key is looked for only in this scope."""
    truth: Any
    """This is the right answer, which grades every agent."""
    correct: bool | float | None
    """This says whether the pool's answer was right. It may be a score from 0 to 1."""
    outcomes: Mapping[str, bool | float] | None
    """This maps agents to their grades, each a bool or a score from 0 to 1."""
    replace: bool
    """The feedback takes the place of all earlier feedback, which it may then contradict."""


class FeedbackRequest(NamedTuple):
    """Feedback, and the decisions that it is about."""

    by: str
    label: str
    feedback: Feedback
    scope: str | None = None
    replace: bool = False
    where: str = ""
    """This names the row of a file that it came from."""

    @classmethod
    def of(cls, decision_id: str | None, given: FeedbackOptions, where: str = "") -> "FeedbackRequest":
        by, label = id_or_key(decision_id, given.get("key"))
        if (scope := given.get("scope")) is not None:
            check_label(scope, "A scope")
        feedback = Feedback(given.get("truth"), given.get("correct"), given.get("outcomes"))
        return cls(by, label, feedback, scope, given.get("replace", False), where)


def teach(store: Store, requests: Sequence[FeedbackRequest], own_kinds: Mapping[str, Kind]) -> int:
    """Learn from all of them, or after an error from none. Return for how many decisions they were news."""

    def graded() -> list[NewGrades]:
        news: dict[str, NewGrades] = {}
        for request in requests:
            try:
                _add(request, _found(store, request, own_kinds), news, own_kinds)
            except (InputError, UnknownDecisionError, FeedbackConflictError) as error:
                raise (type(error)(f"{request.where}: {error}") if request.where else error) from None
        return list(news.values())

    return len(_save(store, graded, logs_repeats=False))


def regrade(store: Store, decision_id: str, graded: Callable[[StoredDecision], NewGrades]) -> int:
    """Save a reviewer's grades, and return the version of the decision's feedback that they follow.

    Unlike other feedback, a repeat is logged. Otherwise one reviewer's undo would drop the other's grade.
    """
    store.pick([decision_id])
    [new] = _save(store, lambda: [graded(stored_decision(store, decision_id))], logs_repeats=True)
    return new.stored.last_event or 0


def supersede(store: Store, scope: str, ids: Sequence[str]) -> None:
    """Take back all the feedback on these decisions, and keep them out of review and of the figures."""

    def ungraded() -> list[NewGrades]:
        found = (stored for page in queries.in_pages(ids) for stored in store.find("id", *page))
        return [NewGrades(stored, {}, Grades(), replace=True) for stored in found if stored.grades]

    _save(store, ungraded, logs_repeats=False)
    store.mark(scope, ids, superseded=True)


def _save(store: Store, graded: Callable[[], list[NewGrades]], *, logs_repeats: bool) -> list[NewGrades]:
    """Grading can be slow, so it is done with no lock, and done again if other feedback got in first."""
    started = time.time_ns()
    store.database.migrate()
    while True:
        news = _merged(graded())
        logged = [new for new in news if logs_repeats or new.grades != new.stored.grades]
        others = [new for new in _merged(runs.refined(store, logged)) if new.grades != new.stored.grades]
        if not logged or store.grade(balanced(store, logged + others, time.time())):
            tracing.feedback(news, started)
            return logged


def _merged(news: Sequence[NewGrades]) -> list[NewGrades]:
    return [
        new if new.replace else new._replace(grades=over_verifier(new.grades, new.stored)) for new in news
    ]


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
        "Pruned and forgotten decisions are gone."
    )


def _found(store: Store, request: FeedbackRequest, own_kinds: Mapping[str, Kind]) -> list[StoredDecision]:
    by, label, feedback, _, replace, where = request

    def fitting(found: list[StoredDecision]) -> list[StoredDecision]:
        """A truth is for a run's final answer, not for the tool calls under the same key."""
        return [stored for stored in found if feedback.fits(stored.record, own_kinds)]

    # A key may have a long past, which matters only if the feedback is about none of its latest decisions.
    found = fitting(_standing(store.latest_under(label, request.scope))) if by == "key" and not where else []
    if not any(stored.is_graded or not replace for stored in found):
        found = _all_found(store, request)
        if len(found) > 1:
            found = fitting(found) or found
    ungraded = [stored for stored in found if not stored.is_graded]
    if ungraded and not replace:
        # The steps of a run that have been graded one by one say how much blame is left for the others.
        since = ungraded[0].record.time if _is_about_run(request, found) else math.inf
        return [
            stored for stored in found if not stored.is_graded or (stored.own and stored.record.time > since)
        ]
    # With none left, the feedback is a repeat of the latest, or amends that.
    last_time = max((stored.graded_at for stored in found if stored.graded_at), default=None)
    return [stored for stored in found if stored.graded_at in (None, last_time)]


def _all_found(store: Store, request: FeedbackRequest) -> list[StoredDecision]:
    by, label, scope = request.by, request.label, request.scope
    found = store.find_for_grading(label) if by == "id" else store.find(by, label)
    found = [stored for stored in found if scope in (None, stored.record.decision.scope)]
    if not found:
        raise _unknown(store, by, label, scope)
    found = _standing(found) or found
    # Many files number their rows from 1.
    if request.where and len({stored.record.task or stored.record.digest for stored in found}) > 1:
        raise InputError(
            f"Different tasks have the id {label!r}. Keep the column `decision` of `run --out` in the file, "
            "or name a --scope."
        )
    return found


def _standing(found: Sequence[StoredDecision]) -> list[StoredDecision]:
    return [stored for stored in found if stored.state != "superseded"]


def _is_about_run(request: FeedbackRequest, found: Sequence[StoredDecision]) -> bool:
    """In a file, the decisions under one key are all about the same task."""
    return request.feedback.correct is not None and len(found) > 1 and not request.where


def _add(
    request: FeedbackRequest,
    found: Sequence[StoredDecision],
    news: dict[str, NewGrades],
    own_kinds: Mapping[str, Kind],
) -> None:
    if _is_about_run(request, found):
        steps = [step._replace(grades=None) for step in found] if request.replace else found
        by_id = {stored.record.decision.id: stored for stored in found}
        for step, grades in runs.shared_out(steps, float(request.feedback.correct or 0)):
            decision_id = step.record.decision.id
            news[decision_id] = NewGrades(
                by_id[decision_id], request.feedback.given(), grades, request.replace
            )
        return
    for stored in found:
        earlier, given = None if request.replace else stored.own, request.feedback.given()
        if before := news.get(stored.record.decision.id):
            earlier, given = before.grades, before.given | given
        grades = request.feedback.added_to(earlier, stored.record, own_kinds)
        if "truth" in given and not (kind_of(stored.record, own_kinds) or Kind).short:
            given["truth"] = grades.truth  # The right call's arguments are as private as the agents' own.
        news[stored.record.decision.id] = NewGrades(stored, given, grades, request.replace)
