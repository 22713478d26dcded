"""The review screen."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from fastapi import Response

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.corrections import same
from margin_agents.answers.comparison.fields.reconciling import Conflict, Side
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.feedback import record_review
from margin_agents.feedback.grading import Feedback
from margin_agents.feedback.review import any_waiting, to_review
from margin_agents.feedback.review_item import Option, ReviewItem, grade, undo
from margin_agents.router import store_of
from margin_agents.ui.labels import offers
from margin_agents.ui.queue import SKIPPED, TAKEN, Queue, version_in
from margin_agents.ui.record_form import RecordForm
from margin_agents.ui.rendering import Visit, page, redirect

BATCH = 20
_SIDES: dict[str, Side] = {"saved": "saved", "mine": "mine", "both": "both"}


def show(visit: Visit) -> Response:
    if visit.scope is None:
        return page("empty", visit, screen="review")
    if (queue := Queue.of(visit)).ids:
        return _screen(visit, queue)
    store, needs_task = store_of(visit.router), not visit.query.get("without_tasks")
    if picked := to_review(store, BATCH, visit.scope, Random(), needs_task=needs_task):
        return redirect(Queue([stored.record.decision.id for stored in picked], []).address(visit.scope))
    return page("reviewed", visit, queue=queue, has_unreadable=any_waiting(store, visit.scope))


def submit(visit: Visit) -> Response:
    queue, store, action = Queue.of(visit), store_of(visit.router), visit.form.get("action", "")
    if action == "undo":
        return _undo(visit, queue)
    if queue.current is None:
        raise InputError("This review has ended. Open Review again.")
    if action == "skip":
        return _next(visit, queue, SKIPPED)
    item = ReviewItem.of(store, queue.current)
    if visit.form.get("digest") != item.digest:
        problem = "The answers changed while you were reading, so nothing was saved. Please check again."
        return _screen(visit, queue, problem, 409)
    try:
        if item.is_multiple and action == "ticked":
            ticked = [label for place, label in enumerate(item.labels) if f"label{place}" in visit.form]
            return _graded(visit, queue, item, Feedback(truth=ticked), ticked)
        if item.form == "record" and item.decision.answer and action in ("", "record", "changes", "wrong"):
            return _submit_record(visit, queue, item)
        return _graded(visit, queue, item, _feedback(item, visit.form))
    except InputError as error:
        return _screen(visit, queue, str(error), 400)


def _graded(visit: Visit, queue: Queue, item: ReviewItem, feedback: Feedback, record: Any = None) -> Response:
    """`record` is what the feedback calls right, where that is a record or a list of labels."""
    replacing = item.version if visit.form.get("replacing") == str(item.version) else None
    try:
        version = grade(store_of(visit.router), item.decision.id, feedback, replacing)
    except FeedbackConflictError:
        return _conflict(visit, queue, item.grades_by(feedback), record)
    return _next(visit, queue, queue.receipt(visit, version))


def _submit_record(visit: Visit, queue: Queue, item: ReviewItem) -> Response:
    form = _record_form(visit, item)
    if form.has_grown:
        return _screen(visit, queue)
    if form.problems:
        raise InputError(" ".join(form.problems))
    action, is_edited = visit.form.get("action"), not same(form.root.node.value, form.base.value)
    if action == "wrong":
        if is_edited:
            raise InputError("That would drop your corrections. Save them instead, or load the page again.")
        return _graded(visit, queue, item, Feedback(correct=False))
    whole = action == "record" or not item.decision.fields
    if not is_edited:
        if not whole:
            raise InputError("No field was changed.")
        if not form.base.is_corrected:
            return _graded(visit, queue, item, item.picked(item.options[0]), form.base.value)
    settled = None
    if visit.form.get("replacing") == str(item.version):
        settled = item.version, _SIDES.get(visit.form.get("side", ""), "mine")
    edit = record_review.Edit(form.base, form.root.node, whole)
    try:
        version = record_review.save(store_of(visit.router), item.decision.id, edit, settled)
    except record_review.FieldConflicts as error:
        return _conflict(visit, queue, conflicts=error.conflicts)
    except FeedbackConflictError:
        return _conflict(visit, queue, record=edit.mine.value)
    return _next(visit, queue, queue.receipt(visit, version))


def _record_form(visit: Visit, item: ReviewItem) -> RecordForm:
    base = record_review.shown_at(store_of(visit.router), item, _version_shown(visit, item))
    return RecordForm(item.stored.record, base, visit.form)


def _version_shown(visit: Visit, item: ReviewItem) -> int:
    """Edits are measured against the feedback that the reviewer began with, whatever has come since."""
    sent = visit.form.get("version", "")
    return int(sent) if re.fullmatch("[0-9]{1,18}", sent) else item.version


def _conflict(
    visit: Visit,
    queue: Queue,
    yours: Grades | None = None,
    record: Any = None,
    conflicts: Sequence[Conflict] = (),
) -> Response:
    """`conflicts` are the fields that prevent a merge. Without any, one grade replaces the other."""
    item = ReviewItem.of(store_of(visit.router), queue.current or "")
    fields = conflicts or ([] if record is None else item.differences(record))
    replies = _options(item) if item.form == "reply" and item.decision.answer else []
    values = {"yours": yours, "record": record, "conflicts": conflicts, "fields": fields, "replies": replies}
    return page("conflict", visit, 409, queue=queue, item=item, **values)


def _screen(visit: Visit, queue: Queue, problem: str | None = None, status: int = 200) -> Response:
    if queue.current is None:
        return page("reviewed", visit, status, queue=queue)
    item = ReviewItem.of(store_of(visit.router), queue.current)
    visit = replace(visit, scope=item.decision.scope)
    values: dict[str, Any] = {"queue": queue, "item": item, "problem": problem, "options": _options(item)}
    is_thumb = not item.decision.answer or (item.form == "reply" and len(item.options) == 1)
    if (item.form == "answer" or item.is_multiple) and not is_thumb:
        values["first"], values["rest"] = offers(item)
        return page("review_labels" if item.is_multiple else "review_answer", visit, status, **values)
    if item.form == "record" and not is_thumb:
        values |= {"form": _record_form(visit, item), "version": _version_shown(visit, item)}
    return page(f"review_{'thumb' if is_thumb else item.form}", visit, status, **values)


def _next(visit: Visit, queue: Queue, done: str) -> Response:
    queue = Queue(queue.ids, [*queue.done, done])
    while queue.current and all(
        stored.is_graded for stored in store_of(visit.router).find("id", queue.current)
    ):
        queue.done.append(TAKEN)
    return redirect(queue.address(visit.scope))


def _undo(visit: Visit, queue: Queue) -> Response:
    done = list(queue.done)
    while done and done[-1] == TAKEN:
        done.pop()
    last = done.pop() if done else SKIPPED
    back = Queue(queue.ids, done)
    if last != SKIPPED:
        try:
            undo(store_of(visit.router), back.ids[len(done)], version_in(last))
        except FeedbackConflictError as error:
            return _screen(replace(visit, form={}), back, str(error), 409)
    return redirect(back.address(visit.scope, undone=last != SKIPPED))


def _options(item: ReviewItem) -> list[Option]:
    """Replies come in an order that tells nothing of who wrote them, or of which won."""

    def place(option: Option) -> bytes:
        return hashlib.sha256(json.dumps([item.decision.id, option.answer]).encode()).digest()

    return sorted(item.options, key=place) if item.form == "reply" else item.options


def _feedback(item: ReviewItem, form: Mapping[str, str]) -> Feedback:
    action = form.get("action", "")
    options = {str(number): option for number, option in enumerate(_options(item), 1)}
    if action in ("right", "wrong"):
        return Feedback(correct=action == "right")
    if action == "typed":
        if not (truth := form.get("truth", "").strip()):
            raise InputError("Type the right answer first.")
        return Feedback(truth=truth)
    if item.form == "reply" and action in (*options, "all", "none", "ticked"):
        ticked = [number for number in options if f"right{number}" in form]
        right = {"all": options, "ticked": ticked}.get(action, [action])
        if not right:
            raise InputError("Tick the replies that are right first.")
        return Feedback(
            outcomes={agent: number in right for number, option in options.items() for agent in option.agents}
        )
    if action in options:
        return item.picked(options[action])
    raise InputError("Pick one of the answers.")
