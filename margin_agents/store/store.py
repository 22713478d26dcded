"""Decisions, their outcomes, and what was learned from them."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from margin_agents._util.paths import StrPath
from margin_agents.answers import Kind
from margin_agents.errors import InputError, UnknownDecisionError
from margin_agents.learning.calibration import Settings
from margin_agents.learning.feedback import DecisionRecord, Feedback
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Grades, Observation
from margin_agents.store import rows
from margin_agents.store.database import Database, Unreachable
from margin_agents.store.log import Log, lessons, start_log
from margin_agents.store.schema import decisions, events, scopes

CACHED_SCOPES = 256

# Built once: making a statement costs more than running it.
_THIS_SCOPE = scopes.c.name == sa.bindparam("scope")
_REVISION = sa.select(scopes.c.revision).where(_THIS_SCOPE)
_STATE = sa.select(scopes.c.revision, scopes.c.state).where(_THIS_SCOPE)
_RECORD = decisions.insert()
_LOCK = (
    sa.select(scopes.c.name, scopes.c.last_event, scopes.c.revision).order_by(scopes.c.name).with_for_update()
)
_LOCK_SCOPE = _LOCK.where(_THIS_SCOPE)
_CHOSEN = {by: decisions.c[by] == sa.bindparam("label") for by in ("id", "key")}
_LOCK_CHOSEN = {
    by: _LOCK.where(scopes.c.name.in_(sa.select(decisions.c.scope).where(chosen)))
    for by, chosen in _CHOSEN.items()
}
_CASES = {
    by: sa.select(decisions, events.c.number, events.c.grades, events.c.type, events.c.time.label("graded"))
    .outerjoin(events, events.c.decision == decisions.c.id)
    .where(chosen)
    .order_by(decisions.c.time, decisions.c.id, events.c.number)
    for by, chosen in _CHOSEN.items()
}


class Store:
    """Safe to share between threads and processes. A learner that it hands out must not be changed."""

    def __init__(self, address: StrPath, settings: Mapping[str, Any] | None = None) -> None:
        """`settings` are the ones that the user insists on. A scope supplies the rest."""
        self._wanted = dict(settings or {})
        self._settings = Settings(**self._wanted)
        self._cache: dict[str, tuple[int, Learner]] = {}
        self.database = Database(address)

    def learner(self, scope: str) -> Learner:
        with self.database.connection() as connection:
            revision = connection.scalar(_REVISION, {"scope": scope})
            if revision is not None:
                return self._learner(connection, scope, revision)
        self._cache.pop(scope, None)
        return Learner(self._settings)

    def learner_for_deciding(self, scope: str) -> Learner:
        """Refuses other settings than the scope's. With the store away, gives what was last known."""
        try:
            learner = self.learner(scope)
        except Unreachable:  # if it lasts, recording raises it again, with the answer
            cached = self._cache.get(scope)
            learner = cached[1] if cached else Learner(self._settings)
        for name, wanted in self._wanted.items():
            if (kept := getattr(learner.settings, name)) != wanted:
                raise InputError(
                    f"The scope {scope!r} learns with {name}={kept}, not {wanted}. "
                    f"Leave {name} out, or name a new scope."
                )
        return learner

    def record(self, entries: Sequence[rows.Entry]) -> None:
        """Keep decisions of one scope, together with any grades that a verifier gave: all, or none."""
        scope = entries[0].case.decision.scope
        with self.database.connection(writing=True) as connection:
            if connection.scalar(_REVISION, {"scope": scope}) is None:
                start_log(connection, scope, self._settings)
            connection.execute(_RECORD, [{**row, "time": time.time()} for _, row in entries])
            for case, _ in entries:
                responses = case.decision.responses
                if verified := {one.agent: one.grade for one in responses if one.grade is not None}:
                    with self._logs(connection, _LOCK_SCOPE, scope=scope) as logs:
                        given = {"outcomes": verified, "by": "verifier"}
                        logs[scope].outcome(case.decision.id, case.observation, given, Grades(verified))

    def feedback(
        self,
        by: str,
        label: str,
        feedback: Feedback,
        *,
        scope: str | None,
        replace: bool,
        kinds: Mapping[str, Kind],
    ) -> int:
        """Grade the decisions whose `by` ("id" or "key") is `label`. Return for how many it was news."""
        news = 0
        with (
            self.database.connection(writing=True) as connection,
            self._logs(connection, _LOCK_CHOSEN[by], label=label) as logs,
        ):
            named = connection.execute(_CASES[by], {"label": label})
            found = [row for row in named if row.scope in logs and scope in (None, row.scope)]
            if not found:
                raise UnknownDecisionError(
                    f"The store {self.database.name} has no decision with the {by} {label!r}"
                    f"{'' if scope is None else f' in the scope {scope!r}'}. "
                    f"Check the {by}, and that this is the store which the decision was made with. "
                    "Pruned decisions are gone."
                )
            cases = {row.id: rows.read_case(row.ballot, row.record) for row in found}
            # A truth is for a run's final answer, not for the tool calls under the same key.
            found = [row for row in found if feedback.fits(cases[row.id], kinds)] or found
            for first, latest in _to_be_graded(found, replace):
                case = cases[first.id]
                earlier = rows.read_grades(latest.grades) if latest.grades else None
                grades = feedback.added_to(None if replace else earlier, case, kinds)
                if earlier is None:
                    logs[first.scope].outcome(first.id, case.observation, feedback.given(), grades)
                elif grades != earlier:
                    logs[first.scope].amend(first.id, first.number, feedback.given(), grades, replace)
                news += grades != earlier
        return news

    def warm_start(self, scope: str, recorded: Iterable[tuple[Observation, Grades]]) -> None:
        """Learn from tasks that were answered elsewhere: from all of them, or after an error from none."""
        with self.log(scope, create=True) as log:
            for observation, grades in recorded:
                log.imported(observation, grades)

    def cases(self, key: str) -> list[tuple[DecisionRecord, Grades]]:
        with self.database.connection() as connection:
            found = {row.id: row for row in connection.execute(_CASES["key"], {"label": key})}
        return [
            (rows.read_case(row.ballot, row.record), rows.read_grades(row.grades or "{}"))
            for row in found.values()
        ]

    def history(self, scope: str) -> Iterator[tuple[DecisionRecord | None, Observation, Grades]]:
        """Each graded task, in the order in which it was learned. Imported ones have no case."""
        with self.database.snapshot() as connection:
            last = connection.scalar(sa.select(scopes.c.last_event).where(_THIS_SCOPE), {"scope": scope})
            for event, observation, grades in lessons(connection, scope, 0, last or 0, decisions.c.record):
                if observation and grades:
                    yield event.record and rows.read_case(event.ballot, event.record), observation, grades

    def scopes(self) -> list[str]:
        with self.database.connection() as connection:
            return sorted(connection.scalars(sa.select(scopes.c.name)))

    def counts(self, scope: str) -> tuple[int, int]:
        """How many decisions are on record, and how many of them have an outcome."""
        count = sa.select(sa.func.count())
        with self.database.snapshot() as connection:
            made = connection.scalar(count.where(decisions.c.scope == scope))
            graded = connection.scalar(count.where(events.c.scope == scope, events.c.type == "outcome"))
        return made or 0, graded or 0

    @contextmanager
    def log(self, scope: str, *, create: bool = False) -> Iterator[Log]:
        """One transaction on a scope's log."""
        with self.database.connection(writing=True) as connection:
            if create:
                start_log(connection, scope, self._settings)
            with self._logs(connection, _LOCK_SCOPE, scope=scope) as logs:
                if scope not in logs:
                    raise unknown_scope(scope)
                yield logs[scope]

    @contextmanager
    def _logs(
        self, connection: sa.Connection, lock: sa.Executable, **chosen: str
    ) -> Iterator[dict[str, Log]]:
        locked = connection.execute(lock, chosen).all()
        now = time.time()  # one time for all, by which the decisions graded together are known
        logs = {
            name: Log(connection, name, last_event, self._learner(connection, name, revision).copy(), now)
            for name, last_event, revision in locked
        }
        yield logs
        for name, last_event, _ in locked:
            if logs[name].last_event != last_event:
                # Should the commit fail, no row will have this revision, and the copy goes unused.
                revision = logs[name].save()
                self._remember(name, revision, logs[name].learner)

    def _learner(self, connection: sa.Connection, scope: str, revision: int) -> Learner:
        cached = self._cache.get(scope)
        if cached and cached[0] == revision:
            return cached[1]
        revision, state = connection.execute(_STATE, {"scope": scope}).one()
        learner = rows.read_learner(state)
        self._remember(scope, revision, learner)
        return learner

    def _remember(self, scope: str, revision: int, learner: Learner) -> None:
        if scope not in self._cache and len(self._cache) >= CACHED_SCOPES:
            self._cache.clear()
        self._cache[scope] = revision, learner


def unknown_scope(scope: str) -> InputError:
    return InputError(f"The store has no scope {scope!r}. `margin-agents status` lists them.")


def _to_be_graded(found: list[Any], replace: bool) -> list[tuple[Any, Any]]:
    """The first and the latest row of each decision that feedback is about.

    These are the ungraded ones. With none left, it is a repeat of the latest feedback, or amends that.
    """
    first = {row.id: row for row in reversed(found)}
    latest = {row.id: row for row in found}
    chosen = [row for row in latest.values() if row.type is None]
    if replace or not chosen:
        last_time = max((row.graded for row in first.values() if row.graded), default=None)
        chosen = [row for row in latest.values() if first[row.id].graded in (None, last_time)]
    return [(first[row.id], row) for row in chosen]
