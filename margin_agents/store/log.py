"""One scope's log of events, and the learner that is derived from it.

The learner is what results from the events in order of arrival, where each decision counts once: at the
place of its first outcome, with its latest grades. A hint, from judges or from silence, stays as it was
given. A verdict teaches what a decision's checks are worth, by its latest grades.
"""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.learning.calibration import Settings
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.store import codec, writes
from margin_agents.store.codec.learners import learner_text, read_learner
from margin_agents.store.entries import DecisionRecord, NewGrades
from margin_agents.store.schema import checkpoints, decisions, events, scopes, texts
from margin_agents.store.writes import Write, insert, update

CHECKPOINT_EVERY = 250


def latest_grades(decision: sa.ColumnElement[Any]) -> sa.ScalarSelect[Any]:
    """Select the grades of the decision whose id is in this column of the outer query."""
    later = events.alias("later")
    newest_first = (
        sa.select(later.c.grades).where(later.c.decision == decision).order_by(later.c.number.desc())
    )
    return newest_first.limit(1).scalar_subquery()


_HAS_OBSERVATION = events.c.type.in_([sa.literal_column(f"'{own}'") for own in ("import", "hint", "verdict")])
_OBSERVATION = sa.case((_HAS_OBSERVATION, events.c.given), else_=decisions.c.observation)
_GRADED = sa.case((events.c.type == "verdict", events.c.about), else_=events.c.decision)
LATEST_GRADES = sa.func.coalesce(latest_grades(_GRADED), events.c.grades)
PAGE = (
    sa.select(events, _OBSERVATION.label("observation"), LATEST_GRADES.label("latest"))
    .outerjoin(decisions, decisions.c.id == events.c.decision)
    .where(events.c.scope == sa.bindparam("scope"))
    .where(events.c.number > sa.bindparam("after"), events.c.number <= sa.bindparam("last"))
    .order_by(events.c.number)
)
_START = sa.select(sa.func.min(checkpoints.c.number)).where(checkpoints.c.scope == sa.bindparam("scope"))
_BOUNDS = sa.select(_START.scalar_subquery(), scopes.c.last_event).where(
    scopes.c.name == sa.bindparam("scope")
)


@dataclass
class Log:
    """New events, gathered in memory. Only saving them needs the scope's lock."""

    scope: str
    last_event: int
    learner: Learner
    revision: int = field(default_factory=lambda: secrets.randbits(62))
    """The scope will have this one once the events are saved."""
    _events: list[dict[str, Any]] = field(default_factory=list)
    _others: list[Write] = field(default_factory=list)

    def outcome(self, decision: str, observation: Observation, given: dict[str, Any], grades: Grades) -> None:
        self.learner.learn(observation, grades)
        self._append("outcome", given, decision, grades)

    def feedback(self, new: NewGrades) -> None:
        """If it amends earlier grades, the learner must have been relearned with it."""
        decision, observation = new.stored.record.decision.id, new.stored.record.observation
        if new.rates is not None:
            self.learner.learn_rates(new.rates)
            self._append("rates", new.rates._asdict())
        if new.stored.grades is None:
            self.outcome(decision, observation, new.given, new.grades)
        else:
            self._append("correction" if new.replace else "addition", new.given, decision, new.grades)
        if observation.checked and (new.stored.grades is None or new.stored.grades.source == "verifier"):
            self.learner.learn_event("verdict", observation, new.grades)
            told = replace(new.grades, truth=None)
            self._append("verdict", codec.observation_data(observation), None, told, about=decision)
        for silent, grades in new.hints:
            self.hint(silent.record, grades)

    def hint(self, record: DecisionRecord, grades: Grades) -> None:
        """It has its own copy of the observation, since a late answer or a new vote may change that."""
        self.learner.learn_event("hint", record.observation, grades)
        self._append("hint", codec.observation_data(record.observation), None, grades, record.decision.id)

    def shadow(self, decision: str, observation: Observation, grades: Grades) -> None:
        """The last of its shadows came after the outcome."""
        self.learner.learn_shadow(observation.shadows[-1], observation, grades)
        self._append("shadow", {"shadow": len(observation.shadows) - 1}, decision, grades)

    def imported(self, observation: Observation, grades: Grades) -> None:
        self.learner.learn(observation, grades)
        self._append("import", codec.observation_data(observation), None, grades)

    def reset(self, agent: str) -> None:
        self.learner.forget(agent)
        self._append("reset", {"agent": agent})

    def rebuilt(self) -> None:
        """Tell those who are relearning that the checkpoint which they began at may have been wrong."""
        self._append("rebuild", {})

    def writes(self, now: float, unlearned: int = 0) -> list[Write]:
        """If some events are `unlearned`, the learner that was saved before them stays."""
        head: dict[str, Any] = {
            "last_event": self.last_event,
            "revision": self.revision,
            "unlearned": unlearned,
        }
        if not unlearned:
            head["learner"] = learner_text(self.learner)
        logged = (insert(events, event | {"time": now}) for event in self._events)
        return [*logged, *self._others, update(scopes, {"name": self.scope}, head)]

    def _append(
        self,
        type_: str,
        given: dict[str, Any],
        decision: str | None = None,
        grades: Grades | None = None,
        about: str | None = None,
    ) -> None:
        self.last_event += 1
        columns, truth = (
            codec.feedback_rows(given, grades) if grades else ({"given": codec.dumps(given)}, None)
        )
        row = {
            "scope": self.scope,
            "number": self.last_event,
            "type": type_,
            "decision": decision,
            "about": about,
        }
        self._events.append(row | columns)
        if decision and truth:
            self._others.append(
                insert(texts, {"decision": decision, "event": self.last_event, "text": truth})
            )
        if self.last_event % CHECKPOINT_EVERY == 0:
            self._others.append(checkpoint(self.scope, self.last_event, self.learner))


def start_log(connection: sa.Connection, scope: str, settings: Settings) -> None:
    """Make a scope, unless another process just has."""
    learner = Learner.new(settings)
    row = {"name": scope, "revision": secrets.randbits(62), "learner": learner_text(learner)}
    columns = "(name, last_event, revision, learner) VALUES (:name, 0, :revision, :learner)"
    if connection.execute(
        sa.text(f"INSERT INTO {scopes.name} {columns} ON CONFLICT DO NOTHING"), row
    ).rowcount:
        writes.send(connection, [checkpoint(scope, 0, learner)])


def checkpoint(scope: str, number: int, learner: Learner) -> Write:
    return insert(checkpoints, {"scope": scope, "number": number, "learner": learner_text(learner)})


def checkpoint_by(connection: sa.Connection, scope: str, event: int) -> tuple[int, Learner]:
    """Read the last checkpoint up to this event, and give its number too."""
    number, text = connection.execute(
        sa.select(checkpoints.c.number, checkpoints.c.learner)
        .where(checkpoints.c.scope == scope, checkpoints.c.number <= event)
        .order_by(checkpoints.c.number.desc())
        .limit(1)
    ).one()
    return number, read_learner(text)


def bounds(connection: sa.Connection, scope: str) -> tuple[int, int]:
    """Give the numbers of the oldest checkpoint, which stands for all that was pruned, and the last event."""
    start, last = connection.execute(_BOUNDS, {"scope": scope}).one()
    return start or 0, last


def page(connection: sa.Connection, scope: str, after: int, last: int, query: Any = PAGE) -> list[Any]:
    """Read events in order. One that teaches has its `observation`, and its newest grades in `latest`."""
    return list(connection.execute(query, {"scope": scope, "after": after, "last": last}))


def learner_in(connection: sa.Connection, scope: Any) -> Learner:
    """Read the learner in a scope's row, and teach it the events that came after it was saved."""
    learner = read_learner(scope.learner)
    if scope.unlearned:
        for event in page(connection, scope.name, scope.last_event - scope.unlearned, scope.last_event):
            learn(learner, event)
    return learner


def learn(learner: Learner, event: Any, amended: Grades | None = None) -> None:
    """Learn an event of a page. An amendment is skipped, since its outcome has the latest grades."""
    if event.type == "reset":
        learner.forget(codec.reset_agent(event.given))
    elif event.type == "rates":
        learner.learn_rates(codec.read_rates(event.given))
    elif event.observation and event.type not in ("addition", "correction"):  # A pruned decision has none.
        seen = codec.read_observation(event.observation)
        grades = amended if amended and event.type != "hint" else codec.read_grades(event.latest)
        if event.type == "shadow":
            learner.learn_shadow(seen.shadows[codec.shadow_index(event.given)], seen, grades)
        else:
            learner.learn_event(event.type, seen, grades)


def teaches(event: Any) -> bool:
    return event.type in ("outcome", "import")
