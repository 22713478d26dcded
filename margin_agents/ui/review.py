"""The review screen. A reviewer's place is in the address, so the server keeps nothing about anyone."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

from fastapi import Response

from margin_agents.answers.fields.values import MISSING
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.router.feedback import Feedback
from margin_agents.router.review_item import Option, ReviewItem, grade, undo
from margin_agents.ui.fields import corrected, rows_of
from margin_agents.ui.rendering import Visit, link, page, redirect

BATCH = 20
SKIPPED, TAKEN = "s", "t"
"""`TAKEN` is graded by someone else since the batch was picked."""


class Queue(NamedTuple):
    ids: list[str]
    done: list[str]
    """For each that is behind the reviewer: skipped, taken, or the version that undo goes back to."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        ids, done = (query[name].split(".") if query.get(name) else [] for name in ("queue", "done"))
        if len(done) > len(ids) or not all(re.fullmatch(r"[st]|[0-9]{1,18}", one) for one in done):
            raise InputError("This link to a review is damaged. Open Review again.")
        return cls(ids, done)

    @property
    def current(self) -> str | None:
        return next(iter(self.ids[len(self.done) :]), None)

    @property
    def graded(self) -> int:
        return sum(map(str.isdecimal, self.done))

    def address(self, scope: str | None, **more: object) -> str:
        return link("review", scope=scope, queue=".".join(self.ids), done=".".join(self.done), **more)


def show(visit: Visit) -> Response:
    if visit.scope is None:
        return page("empty", visit, screen="review")
    if (queue := Queue.of(visit.query)).ids:
        return _screen(visit, queue)
    if picked := visit.router.review(BATCH, visit.scope):
        return redirect(Queue([one.id for one in picked], []).address(visit.scope))
    return page("reviewed", visit, queue=queue)


def submit(visit: Visit) -> Response:
    queue, store, action = Queue.of(visit.query), visit.router.store, visit.form.get("action", "")
    if action == "undo":
        return _undo(visit, queue)
    if queue.current is None:
        raise InputError("This review has ended. Open Review again.")
    if action == "skip":
        return _next(visit, queue, SKIPPED)
    item = ReviewItem.of(store, queue.current)
    if visit.form.get("digest") != item.digest:
        problem = "The answers changed while you were reading, so nothing was saved. Here are the new ones."
        return _screen(replace(visit, form={}), queue, problem, 409)
    replacing = item.version if visit.form.get("replacing") == str(item.version) else None
    try:
        feedback = _feedback(item, visit.form)
        return _next(visit, queue, str(grade(store, queue.current, feedback, replacing)))
    except InputError as error:
        return _screen(visit, queue, str(error), 400)
    except FeedbackConflictError:
        item = ReviewItem.of(store, queue.current)
        return page("conflict", visit, 409, queue=queue, item=item, yours=item.meaning_of(feedback))


def _screen(visit: Visit, queue: Queue, problem: str | None = None, status: int = 200) -> Response:
    if queue.current is None:
        return page("reviewed", visit, status, queue=queue)
    item = ReviewItem.of(visit.router.store, queue.current)
    values: dict[str, Any] = {"queue": queue, "item": item, "problem": problem, "options": _options(item)}
    if item.form == "record":
        whole = json.dumps(json.loads(item.decision.answer), indent=2, ensure_ascii=False)
        values |= {"fields": rows_of(item.decision), "whole": whole}
    is_thumb = not item.decision.answer or (item.form == "reply" and len(item.options) == 1)
    return page(f"review_{'thumb' if is_thumb else item.form}", visit, status, **values)


def _next(visit: Visit, queue: Queue, done: str) -> Response:
    queue = Queue(queue.ids, [*queue.done, done])
    while queue.current and all(one.is_graded for one in visit.router.store.find("id", queue.current)):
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
            undo(visit.router.store, back.ids[len(done)], int(last))
        except FeedbackConflictError as error:
            return _screen(replace(visit, form={}), back, str(error), 409)
    return redirect(back.address(visit.scope, undone=last != SKIPPED))


def _options(item: ReviewItem) -> list[Option]:
    """Replies come in an order that tells nothing of who wrote them, or of which won."""

    def place(option: Option) -> bytes:
        return hashlib.sha256(json.dumps([item.decision.id, option.answer]).encode()).digest()

    return sorted(item.options, key=place) if item.form == "reply" else item.options


def _feedback(item: ReviewItem, form: Mapping[str, str]) -> Feedback:
    action, options = form.get("action", ""), {str(n): one for n, one in enumerate(_options(item), 1)}
    if action in ("right", "wrong"):
        return Feedback(correct=action == "right")
    if action == "typed":
        if not (truth := form.get("truth", "").strip()):
            raise InputError("Type the right answer first.")
        return Feedback(truth=truth)
    if item.form == "record" and action in ("record", "changes"):
        truth = corrected(item.decision, form, whole=action == "record" or not item.decision.fields)
        if truth is MISSING and action == "changes":
            raise InputError("No field was changed.")
        return item.picked(item.options[0]) if truth is MISSING else Feedback(truth=json.dumps(truth))
    if item.form == "reply" and action in (*options, "all", "none", "ticked"):
        right = {"all": options, "ticked": [one for one in options if f"right{one}" in form]}.get(
            action, [action]
        )
        if not right:
            raise InputError("Tick the replies that are right first.")
        return Feedback(outcomes={agent: n in right for n, one in options.items() for agent in one.agents})
    if action in options:
        return item.picked(options[action])
    raise InputError("Pick one of the answers.")
