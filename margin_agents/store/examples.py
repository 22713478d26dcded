"""Keeping a scope's student up to date with its log."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import sqlalchemy as sa

from margin_agents.learning.student.index import Embed
from margin_agents.learning.student.student import MOST_EXAMPLES, Example, Lesson, Student, name_of
from margin_agents.store import codec, log, queries
from margin_agents.store.database import Database
from margin_agents.store.schema import decisions, events, options, texts

AT_ONCE = 500

_TEACHES = sa.and_(
    events.c.scope == sa.bindparam("scope"),
    events.c.type.not_in([sa.literal_column(f"'{own}'") for own in ("verdict", "shadow", "rates", "import")]),
    sa.func.coalesce(events.c.grades, "").not_like(codec.FROM_A_JUDGE),
)
_BEFORE_THE_LATEST = (
    sa.select(events.c.number).where(_TEACHES).order_by(events.c.number.desc()).limit(1).offset(MOST_EXAMPLES)
)
_TRUTH = sa.select(texts.c.text).where(
    texts.c.decision == events.c.decision, texts.c.event == events.c.number
)
_PAGE = (
    sa.select(*events.c["number", "type", "given", "grades"], _TRUTH.scalar_subquery().label("truth"))
    .add_columns(*decisions.c["id", "key", "observation", "record", "options"], queries.TEXT)
    .outerjoin(decisions, decisions.c.id == sa.func.coalesce(events.c.decision, events.c.about))
    .where(_TEACHES, events.c.number > sa.bindparam("after"), events.c.number <= sa.bindparam("last"))
    .order_by(events.c.number)
    .limit(AT_ONCE)
)
_OPTIONS = sa.select(options.c.options).where(options.c.digest == sa.bindparam("digest"))
_TASKS = sa.select(decisions.c.id, queries.TEXT).where(
    decisions.c.id.in_(sa.bindparam("ids", expanding=True))
)


class Follower:
    """Teaches a student the events that it hasn't seen. Only one thread may use it at a time."""

    def __init__(
        self, database: Database, scope: str, embed: Embed | None, lent: Mapping[str | None, str]
    ) -> None:
        """`lent` has texts that may not be stored, by their tasks' digests."""
        self._database, self._scope, self._embed, self._lent = database, scope, embed, lent
        self._labels = lru_cache(16)(partial(_labels, database))
        self.student, self.seen = Student(embed), 0

    def catch_up(self) -> None:
        with self._database.connection() as connection:
            start, last = log.bounds(connection, self._scope)
        if not 0 < self.seen <= last < self.seen + MOST_EXAMPLES:
            self._start_anew(last)
        for page in self._pages(self.seen, last):
            if any(event.type == "rebuild" for event in page):  # Earlier events may have been erased.
                self._start_anew(last)
                break
            self._teach(self.student, page)
        self.student.drop_until(start)
        self.seen = last

    def _start_anew(self, last: int) -> None:
        with self._database.connection() as connection:
            after = connection.scalar(_BEFORE_THE_LATEST, {"scope": self._scope}) or 0
        student = Student(self._embed)
        for page in self._pages(after, last):
            self._teach(student, page)
        self.student, self.seen = student, last

    def _pages(self, after: int, last: int) -> Iterator[Sequence[Any]]:
        while after < last:
            with self._database.connection() as connection:
                page = connection.execute(_PAGE, {"scope": self._scope, "after": after, "last": last}).all()
            yield page
            after = page[-1].number if len(page) == AT_ONCE else last

    def _teach(self, student: Student, page: Sequence[Any]) -> None:
        lessons: list[Lesson] = []
        for event in page:
            if event.type == "reset":
                student.learn(lessons)
                student.forget(codec.reset_agent(event.given))
                lessons = []
            elif event.options and (labels := self._labels(event.options)):
                with suppress(codec.Unreadable):  # A damaged decision must not stop new ones.
                    lessons.append(self._lesson(event, labels))
        student.learn(lessons)

    def _lesson(self, event: Any, labels: Sequence[str]) -> Lesson:
        votes, answers, task, digest = codec.labelled_task(event.observation, event.record, event.text)
        example = Example.of(labels, votes, answers, codec.read_grades(event.grades, event.truth))
        example = example and example._replace(number=event.number, decision=event.id)
        if event.type == "hint":  # Silence balances the counts, but verifies no text's label.
            return Lesson(event.number, example)
        text = task or self._lent.get(digest)
        return Lesson(name_of(event.key, text) or event.id, example, text)


def tasks_of(database: Database, ids: Sequence[str]) -> dict[str, str]:
    """Read the texts of those of these decisions that are still on record."""
    with database.connection() as connection:
        found = {id_: json.loads(text).get("task") for id_, text in connection.execute(_TASKS, {"ids": ids})}
    return {id_: task for id_, task in found.items() if task}


def _labels(database: Database, digest: str) -> Sequence[str]:
    with database.connection() as connection:
        return codec.labels_in(connection.scalar(_OPTIONS, {"digest": digest}))
