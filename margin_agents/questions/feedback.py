"""Feedback on some or all of a request's questions."""

from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents._util.labels import id_or_key
from margin_agents.answers.kinds.short import as_text
from margin_agents.errors import InputError, UnknownDecisionError
from margin_agents.feedback.teaching import FeedbackRequest, teach
from margin_agents.questions import naming
from margin_agents.questions.answering import MOST_QUESTIONS
from margin_agents.questions.reading import NO, YES
from margin_agents.router import Router, store_of
from margin_agents.store import DecisionRecord, StoredDecision


def is_about_questions(router: Router, request_id: str | None, key: str | None) -> bool:
    """Tell the truths of a request's questions from the truth of one decision, which may be an object too."""
    by, label = id_or_key(request_id, key)
    if by == "id":
        return label.startswith(naming.REQUEST) and label.count("_") == 1
    latest = store_of(router).latest_under(label, None)
    return any(stored.record.decision.id.startswith(naming.REQUEST) for stored in latest)


def teach_answers(
    router: Router, request_id: str | None, key: str | None, truth: object, replace: bool
) -> int:
    """Learn all the truths, or after an error none. Return for how many decisions they were news."""
    by, label = id_or_key(request_id, key)
    if not (isinstance(truth, Mapping) and 1 <= len(truth) <= MOST_QUESTIONS):
        raise InputError(
            'truth maps the names of some questions to their right answers, as in {"urgent": True}.'
        )
    store, requests = store_of(router), []
    ids = [naming.decision_id(label, str(name)) for name in truth]
    found = store.find("id", *ids) if by == "id" else store.latest_under(label, None)
    for name, value in truth.items():
        own = _answers_to(str(name), found, replace)
        if not own and by == "key":  # Only other questions are among the key's latest.
            own = _answers_to(str(name), store.find(by, label), replace)
        if not own:
            raise UnknownDecisionError(
                f"The store {store.database.name} has no answer to a question {str(name)[:80]!r} under "
                f"the {by} {label!r}. Check both. A question that failed, or had only one option, takes no "
                "feedback."
            )
        for record in own:
            given = _label_of(value, record.kind_options or {}, str(name))
            requests.append(FeedbackRequest.of(record.decision.id, {"truth": given, "replace": replace}))
    return teach(store, requests, {})


def _answers_to(name: str, found: Sequence[StoredDecision], replace: bool) -> list[DecisionRecord]:
    """As with any key, feedback is about the ungraded decisions, or else repeats or amends the latest."""
    own = [stored for stored in found if naming.is_answer_to(name, stored.record.decision.id)]
    ungraded = [stored.record for stored in own if not stored.is_graded]
    last_time = max((stored.graded_at for stored in own if stored.graded_at), default=None)
    if ungraded and not replace:
        return ungraded
    return [stored.record for stored in own if stored.graded_at in (None, last_time)]


def _label_of(truth: object, options: Mapping[str, Any], name: str) -> str:
    labels: list[str] = list(options["choices"])
    if options.get("ordered"):
        # A level's text is refused, since on a scale from "1" to "5" it would read like another's number.
        if type(truth) is int and 0 <= truth < len(labels):
            return labels[truth]
        wanted = f"a level's number, from 0 to {len(labels) - 1}"
    else:
        spellings = (
            [str(truth).lower(), str(truth), YES if truth else NO]
            if isinstance(truth, bool)
            else [as_text(truth)]
        )
        for spelling in spellings:
            if label := naming.stored_label(spelling, labels):
                return label
        wanted = (
            "true or false" if labels == [YES, NO] else f"one of {', '.join(map(naming.untagged, labels))}"
        )
    raise InputError(f"The truth of {name[:80]!r} must be {wanted}, and not {truth!r:.80}.")
