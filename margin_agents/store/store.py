"""Decisions, their outcomes, and what was learned from them. No slow work is done under a lock."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from margin_agents._util.paths import StrPath
from margin_agents.answers.comparison.evidence import Grades
from margin_agents.errors import InputError
from margin_agents.learning.calibration import Settings
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.store import codec, log, queries, shortcut
from margin_agents.store.cache import Cached, LearnerCache
from margin_agents.store.changes import Changes
from margin_agents.store.database import Database, Unreachable
from margin_agents.store.entries import DecisionRecord, NewGrades, RecentDecision, StoredDecision, Unanswered
from margin_agents.store.log import Log
from margin_agents.store.metrics import tally_of_unanswered
from margin_agents.store.relearning import Relearning
from margin_agents.store.schema import decisions, scopes, unanswered
from margin_agents.store.writes import insert

RECENT_TEXT = 4_000_000
"""At most so many characters of observations are read at once, since those of long records are large."""
MOST_UNANSWERED = 1000
"""A scope keeps only its latest asks without an answer, so that an outage can't fill the store."""
FEW_OUTCOMES = 20
"""If more come at once, they are learned before the lock is taken."""

Head = Any
"""This is a scope's row, with its `name`, `last_event` and `revision`."""


class Store:
    """Threads and processes can share a store. A learner that it hands out must not be changed."""

    def __init__(
        self, address: StrPath, settings: Mapping[str, Any] | None = None, *, store_text: bool = False
    ) -> None:
        """`settings` are the ones that the user insists on. A scope supplies the rest."""
        self._wanted, self._store_text = dict(settings or {}), store_text
        self._settings = Settings(**self._wanted)
        self._cache = LearnerCache()
        self.database = Database(address)
        self.close = self.database.close

    def learner(self, scope: str) -> Learner:
        with self.database.connection() as connection:
            if head := connection.execute(queries.HEAD, {"scope": scope}).first():
                return self._cache.current(connection, head)
        return Learner.new(self._settings)

    def last_known(self, scope: str) -> Learner:
        """Spare the trip to the store where a slightly older learner will do."""
        cached = self._cache.last_known(scope)
        return cached.learner if cached else self.learner(scope)

    def last_event(self, scope: str) -> int:
        """Say how far the log had come when the scope's learner was last read or written."""
        cached = self._cache.last_known(scope)
        return cached.last_event if cached else 0

    def learner_for_deciding(self, scope: str) -> Learner:
        """Refuse other settings than the scope's. With the store away, give what was last known."""
        try:
            self.database.migrate()
            learner = self.learner(scope)
        except Unreachable:  # If it lasts, recording raises it again, with the answer.
            cached = self._cache.last_known(scope)
            learner = cached.learner if cached else Learner.new(self._settings)
        for name, wanted in self._wanted.items():
            if (kept := getattr(learner.settings, name)) != wanted:
                raise InputError(
                    f"The scope {scope!r} learns with {name}={kept}, not {wanted}. "
                    f"Leave {name} out, or name a new scope."
                )
        return learner

    def has_feedback_within(self, scope: str, latest: int) -> bool:
        """Say whether any has come since the `latest` decisions began. With the store away, say no."""
        with suppress(Unreachable), self.database.connection() as connection:
            return connection.scalar(queries.LATER_DECISION, {"scope": scope, "skipped": latest - 1}) is None
        return False

    def record(self, records: Sequence[DecisionRecord]) -> None:
        """Keep decisions with what their checks teach: all, or none. If any teaches, they share a scope."""
        scope, changes = records[0].decision.scope, Changes()
        for record in records:
            outcome = record.lesson if record.lesson and not record.lesson.is_hint else Grades()
            changes.add(record, outcome, store_text=self._store_text)
        lessons = [(record, record.lesson) for record in records if record.lesson]
        with self.database.transaction([scope] if lessons else []) as connection:
            for name in sorted({record.decision.scope for record in records}):
                self._start(connection, name)
            logs = []
            if lessons:
                logs = [self.open_log(connection, connection.execute(queries.LOCK, {"scope": scope}).one())]
            for record, lesson in lessons:
                if lesson.is_hint:
                    logs[0].hint(record, lesson)
                else:
                    logs[0].outcome(
                        record.decision.id, record.observation, {"outcomes": lesson.known}, lesson
                    )
            self.save(connection, changes, *logs)

    def record_unanswered(self, ask: Unanswered) -> None:
        """There is no decision to keep, but the failures and their cost count."""
        changes, scope = Changes(), ask.scope
        changes.tally(scope, changes.now).update(tally_of_unanswered(ask.failures))
        row = {"id": ask.id, "scope": scope, "key": ask.key, "time": changes.now}
        row["user_digest"] = ask.user and codec.digest(ask.user)
        row["text"] = codec.unanswered_text(ask, store_text=self._store_text)
        with self.database.transaction() as connection:
            self._start(connection, scope)
            connection.execute(queries.DROP_UNANSWERED, {"scope": scope, "kept": MOST_UNANSWERED - 1})
            changes.save(connection, insert(unanswered, row))

    def find(self, by: str, *labels: str) -> list[StoredDecision]:
        """Find the decisions whose `by` ("id" or "key") is one of some hundred `labels`, oldest first."""
        with self.database.connection() as connection:
            return queries.find(connection, by, labels)

    def find_for_grading(self, decision_id: str) -> list[StoredDecision]:
        found = shortcut.find(self.database, decision_id) if self.database.shared else []
        return found or self.find("id", decision_id)

    def latest_under(self, key: str, scope: str | None) -> list[StoredDecision]:
        """Find a key's ungraded decisions, and those graded last or meanwhile, however many others it has."""
        with self.database.connection() as connection:
            return queries.latest_under(connection, key, scope)

    def graded_together(self, key: str, graded_at: float | None) -> list[StoredDecision]:
        with self.database.connection() as connection:
            return queries.graded_together(connection, key, graded_at)

    def pick(self, ids: Sequence[str]) -> None:
        """Note that someone was asked to grade these, so that their feedback isn't taken as volunteered."""
        ungraded = decisions.update().values(picked=1).where(decisions.c.graded_at.is_(None))
        with self.database.transaction() as connection:
            for page in queries.in_pages(ids):
                connection.execute(ungraded.where(decisions.c.id.in_(page)))

    def grade(self, news: Sequence[NewGrades]) -> bool:
        """Log and learn them all. If one's decision has changed since it was found, do nothing and say so."""
        changes = Changes()
        hints = [hint for new in news for hint in new.hints]
        for new in news:
            changes.replace(new.stored, new.stored.record, new.grades)
        for silent, grades in hints:
            changes.presume(silent.record, grades)
        if (
            self.database.shared
            and len(news) == 1
            and shortcut.grade(self.database, self._cache, news[0], changes)
        ):
            return True
        names = {new.stored.record.decision.scope for new in news}
        relearnings = _relearnings(news)
        for relearning in relearnings.values():
            relearning.start_from(self._cache.before(relearning.scope, relearning.since))
        drafts = self._drafts(names - relearnings.keys(), news) if len(news) > FEW_OUTCOMES else {}
        with self.locked(names, relearnings.values()) as (connection, heads):
            if _have_changed(connection, [*(new.stored for new in news), *(silent for silent, _ in hints)]):
                return False
            logs = [
                drafts.get((head.name, head.revision))
                or _taught(self.open_log(connection, head, relearnings.get(head.name)), news)
                for head in heads
            ]
            self.save(connection, changes, *logs)
        return True

    def revise(self, records: Sequence[DecisionRecord]) -> None:
        """Put these in the place of the decisions with their ids, unless feedback or a late answer came."""
        by_id, changes = {record.decision.id: record for record in records}, Changes()
        with self.locked({record.decision.scope for record in records}) as (connection, _):
            for stored in queries.find(connection, "id", list(by_id)):
                old = stored.record
                new = by_id[old.decision.id]._replace(conversation=old.conversation)
                if stored.state in ("waiting", "passed_over") and len(old.observation.shadows) == len(
                    new.observation.shadows
                ):
                    changes.replace(stored, new, stored.grades)
            changes.save(connection)

    def mark(self, scope: str, ids: Sequence[str], **fields: Any) -> None:
        """Set fields of these decisions' records, which must be ones that nothing is learned from."""
        for page in queries.in_pages(ids):
            with self.locked([scope]) as (connection, _):
                changes = Changes()
                for stored in queries.find(connection, "id", page):
                    # It has only the text that was stored, all of which must stay.
                    changes.replace(stored, stored.record._replace(short=True, **fields), stored.grades)
                changes.save(connection)

    def add_shadow(self, stored: StoredDecision, record: DecisionRecord, grades: Grades | None) -> bool:
        """Replace `stored`, unless it has changed. With `grades`, learn from the last shadow."""
        changes = Changes()
        changes.replace(stored, record, grades or stored.grades)
        with self.locked([record.decision.scope]) as (connection, [head]):
            if _have_changed(connection, [stored]):
                return False
            logs = []
            if grades:
                logs = [self.open_log(connection, head)]
                logs[0].shadow(record.decision.id, record.observation, grades)
            self.save(connection, changes, *logs)
        return True

    def recent(self, scope: str, count: int) -> list[RecentDecision]:
        """Read the latest `count` decisions, oldest first, or fewer if they are large."""
        with self.database.snapshot() as connection:
            return recent_in(connection, queries.RECENT, {"scope": scope, "count": count})

    def observations(self, scope: str, count: int) -> list[Observation]:
        return [decision.observation for decision in self.recent(scope, count)]

    def warm_start(self, scope: str, recorded: Sequence[tuple[Observation, Grades]]) -> None:
        """Learn from tasks that were answered elsewhere: from all of them, or after an error from none."""

        def taught(opened: Log) -> Log:
            for observation, grades in recorded:
                opened.imported(observation, grades)
            return opened

        with self.database.transaction() as connection:
            log.start_log(connection, scope, self._settings)
            opened = self.open_log(connection, connection.execute(queries.HEAD, {"scope": scope}).one())
        began_at, opened = opened.last_event, taught(opened)
        with self.locked([scope]) as (connection, [head]):
            current = self.open_log(connection, head)
            # Outcomes that came meanwhile go first. More could come for ever, so now they have to wait.
            self.save(connection, Changes(), opened if current.last_event == began_at else taught(current))

    def history(
        self, scope: str, latest: int | None = None
    ) -> Iterator[tuple[DecisionRecord | None, Observation, Grades]]:
        """Give each graded task among the `latest` events, as it was learned. An import has no record."""
        with self.database.snapshot() as connection:
            start, last = log.bounds(connection, scope)
            for after in range(max(start, last - (latest or last)), last, log.CHECKPOINT_EVERY):
                page = log.page(
                    connection, scope, after, after + log.CHECKPOINT_EVERY, queries.PAGE_WITH_RECORDS
                )
                for event in filter(log.teaches, page):
                    record = queries.record_in(event) if event.record else None
                    seen = record.observation if record else codec.read_observation(event.observation)
                    yield record, seen, codec.read_grades(event.latest, event.truth)

    def scopes(self, named: str | None = None) -> list[str]:
        """List all the scopes, or only the one that is named, which must exist."""
        with self.database.connection() as connection:
            if named and named.isprintable() and connection.execute(queries.HEAD, {"scope": named}).first():
                return [named]
            names = sorted(connection.scalars(sa.select(scopes.c.name)))
        if named is not None:
            raise InputError(f"The store has no scope {named!r}. It has: {', '.join(names) or 'none yet'}.")
        return names

    @contextmanager
    def locked(
        self, names: Collection[str], relearnings: Collection[Relearning] = ()
    ) -> Iterator[tuple[sa.Connection, list[Head]]]:
        """Give a transaction that holds these scopes' locks, once the relearnings have reached their end."""
        self.database.migrate()
        # Two long ones at once would each have to start again when the other ends.
        long = [relearning for relearning in relearnings if self._is_long(relearning)]
        with self.database.in_turn(("relearning", relearning.scope) for relearning in long):
            for attempt in itertools.count():
                for relearning in relearnings:
                    relearning.catch_up(self.database)
                # More is done under the lock each time, so that a stream of outcomes can't keep us out.
                most = min(8 << attempt, log.CHECKPOINT_EVERY)
                with self.database.transaction(names) as connection:
                    heads = [
                        connection.execute(queries.LOCK, {"scope": name}).one() for name in sorted(names)
                    ]
                    if all(relearning.finish(connection, most) for relearning in relearnings):
                        yield connection, heads
                        return

    def open_log(self, connection: sa.Connection, head: Head, relearned: Relearning | None = None) -> Log:
        """What was `relearned` takes the place of the scope's learner and checkpoints."""
        if relearned:
            relearned.replace_checkpoints(connection)
        learner = relearned.learner if relearned else self._cache.current(connection, head)
        return Log(head.name, head.last_event, learner.copy())

    def save(self, connection: sa.Connection, changes: Changes, *logs: Log) -> None:
        changes.save(connection, *(write for opened in logs for write in opened.writes(changes.now)))
        for opened in logs:
            # Should the commit fail, no row will have this revision, and the copy goes unused.
            self._cache.keep(opened.scope, Cached(opened.revision, opened.last_event, opened.learner))

    def _start(self, connection: sa.Connection, scope: str) -> None:
        if connection.execute(queries.HEAD, {"scope": scope}).first() is None:
            log.start_log(connection, scope, self._settings)

    def _drafts(self, names: Collection[str], news: Sequence[NewGrades]) -> dict[tuple[str, int], Log]:
        """Learn without the lock. Each draft goes by its scope, and the revision that it began at."""
        with self.database.snapshot() as connection:
            heads = [connection.execute(queries.HEAD, {"scope": name}).one() for name in names]
            logs = {(head.name, head.revision): self.open_log(connection, head) for head in heads}
        return {key: _taught(opened, news) for key, opened in logs.items()}

    def _is_long(self, relearning: Relearning) -> bool:
        with self.database.connection() as connection:
            last = relearning.until or log.bounds(connection, relearning.scope)[1]
        return last - relearning.since > 4 * log.CHECKPOINT_EVERY


def recent_in(
    connection: sa.Connection, query: sa.Select[Any], asked: dict[str, Any]
) -> list[RecentDecision]:
    """The query gives the newest first, and they are returned the other way round."""
    found, size = [], 0
    with connection.execute(query, asked) as rows:
        for row in rows:
            grades = codec.read_grades(row.grades) if row.grades else Grades()
            found.append(RecentDecision(row.id, codec.read_observation(row.observation), grades, row.time))
            if (size := size + len(row.observation)) > RECENT_TEXT:
                break
    return found[::-1]


def _have_changed(connection: sa.Connection, found: Sequence[StoredDecision]) -> bool:
    revisions = {stored.record.decision.id: stored.revision for stored in found}
    return queries.revisions(connection, list(revisions)) != revisions


def _taught(opened: Log, news: Sequence[NewGrades]) -> Log:
    for new in news:
        if new.stored.record.decision.scope == opened.scope:
            opened.feedback(new)
    return opened


def _relearnings(news: Sequence[NewGrades]) -> dict[str, Relearning]:
    """Each scope in which grades change is learned again, from the first outcome of those decisions."""
    by_scope: dict[str, Relearning] = {}
    for new in news:
        if (first := new.stored.first_event) is not None and not new.only_confirms:
            decision, grades = new.stored.record.decision, new.grades
            relearning = by_scope.setdefault(decision.scope, Relearning(decision.scope, first))
            relearning.since, relearning.amended[decision.id] = min(relearning.since, first), grades
    return by_scope
