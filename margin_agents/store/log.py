"""One scope's log of events, and the state that is derived from it.

The state is what a learner knows after the events in order of arrival, where each decision counts once:
at the place of its first outcome, with its latest grades.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from margin_agents.learning.calibration import Settings
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Grades, Observation
from margin_agents.store import rows
from margin_agents.store.schema import checkpoints, decisions, events, scopes

CHECKPOINT_EVERY = 250
AMENDMENTS = ("addition", "correction")

_APPEND = events.insert()
_SAVE = scopes.update().where(scopes.c.name == sa.bindparam("scope"))


class Log:
    """Changes a scope inside a transaction that holds the scope's lock. `save` ends the change."""

    def __init__(
        self, connection: sa.Connection, scope: str, last_event: int, learner: Learner, now: float = 0
    ) -> None:
        self.connection, self.scope, self.last_event, self.learner = connection, scope, last_event, learner
        self._now = now
        self._stale_from: int | None = None

    def outcome(self, decision: str, observation: Observation, given: dict[str, Any], grades: Grades) -> None:
        self.learner.learn(observation, grades)
        self._append("outcome", given, decision, grades)

    def amend(self, decision: str, first: int, given: dict[str, Any], grades: Grades, replace: bool) -> None:
        """Change the grades of a decision whose first outcome was event number `first`."""
        self._append("correction" if replace else "addition", given, decision, grades)
        self.relearn_from(first)

    def imported(self, observation: Observation, grades: Grades) -> None:
        self.learner.learn(observation, grades)
        self._append("import", vars(observation), None, grades)

    def reset(self, agent: str) -> None:
        self.learner.forget(agent)
        self._append("reset", {"agent": agent})

    def relearn_from(self, number: int) -> None:
        self._stale_from = number if self._stale_from is None else min(number, self._stale_from)

    def save(self) -> int:
        """Write the state, and return its revision."""
        if self._stale_from is not None:
            self.learner = self.state_after(self.last_event, trusted=self._stale_from - 1)
        revision = secrets.randbits(62)
        state = rows.learner_row(self.learner)
        self.connection.execute(
            _SAVE, {"scope": self.scope, "last_event": self.last_event, "revision": revision, "state": state}
        )
        return revision

    def state_after(self, last: int, *, trusted: int) -> Learner:
        """Learn up to event `last`, from the latest checkpoint up to `trusted`. Later ones are made anew."""
        mine = checkpoints.c.scope == self.scope
        start, state = self.connection.execute(
            sa.select(checkpoints.c.number, checkpoints.c.state)
            .where(mine, checkpoints.c.number <= trusted)
            .order_by(checkpoints.c.number.desc())
            .limit(1)
        ).one()
        learner = rows.read_learner(state)
        self.connection.execute(
            checkpoints.delete().where(mine, checkpoints.c.number > start, checkpoints.c.number <= last)
        )
        for event, observation, grades in lessons(self.connection, self.scope, start, last):
            if observation and grades:
                learner.learn(observation, grades)
            elif event.type == "reset":
                learner.forget(rows.read_plain(event.given)["agent"])
            if event.number % CHECKPOINT_EVERY == 0:
                self.checkpoint(event.number, learner)
        return learner

    def checkpoint(self, number: int, learner: Learner) -> None:
        row = {"scope": self.scope, "number": number, "state": rows.learner_row(learner)}
        self.connection.execute(checkpoints.insert(), row)

    def _append(
        self, type_: str, given: dict[str, Any], decision: str | None = None, grades: Grades | None = None
    ) -> None:
        self.last_event += 1
        row = {
            "scope": self.scope,
            "number": self.last_event,
            "type": type_,
            "time": self._now,
            "decision": decision,
            "given": rows.dumps(given),
            "grades": grades and rows.dumps(vars(grades)),
        }
        self.connection.execute(_APPEND, row)
        if self.last_event % CHECKPOINT_EVERY == 0:
            self.checkpoint(self.last_event, self.learner)


def start_log(connection: sa.Connection, scope: str, settings: Settings) -> None:
    """Make a scope, unless another process just has."""
    learner = Learner(settings)
    row = {
        "name": scope,
        "last_event": 0,
        "revision": secrets.randbits(62),
        "state": rows.learner_row(learner),
    }
    made = connection.execute(
        sa.text(
            f"INSERT INTO {scopes.name} ({', '.join(row)}) VALUES (:{', :'.join(row)}) ON CONFLICT DO NOTHING"
        ),
        row,
    )
    if made.rowcount:
        Log(connection, scope, 0, learner).checkpoint(0, learner)


def lessons(
    connection: sa.Connection, scope: str, after: int, last: int, *also: sa.Column[Any]
) -> Iterator[tuple[Any, Observation | None, Grades | None]]:
    """Yield the events in order. An outcome or an import comes with its observation and its latest grades."""
    later = sa.and_(events.c.scope == scope, events.c.number > after)
    amendments = sa.select(events.c.decision, events.c.grades).where(later, events.c.type.in_(AMENDMENTS))
    amended = {row.decision: row.grades for row in connection.execute(amendments.order_by(events.c.number))}
    query = (
        sa.select(events, decisions.c.ballot, *also)
        .outerjoin(decisions, decisions.c.id == events.c.decision)
        .where(events.c.scope == scope)
        .order_by(events.c.number)
    )
    # In pages, so that memory stays flat and the connection is free for checkpoints.
    for start in range(after, last, CHECKPOINT_EVERY):
        page = query.where(events.c.number.between(start + 1, min(start + CHECKPOINT_EVERY, last)))
        for event in connection.execute(page).all():
            if event.type in ("outcome", "import"):
                observation = rows.read_observation(event.ballot if event.type == "outcome" else event.given)
                yield event, observation, rows.read_grades(amended.get(event.decision, event.grades))
            else:
                yield event, None, None
