"""The statements of `Store`, built once, since making one costs more than running it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from margin_agents.store import codec, log
from margin_agents.store.entries import DecisionRecord, StoredDecision
from margin_agents.store.schema import NO_EVENT, decisions, events, options, scopes, texts, unanswered

IDS_AT_ONCE = 500

_THIS_SCOPE = scopes.c.name == sa.bindparam("scope")
HEAD = sa.select(scopes.c.name, scopes.c.last_event, scopes.c.revision).where(_THIS_SCOPE)
LOCK = HEAD.with_for_update()
LEARNER = HEAD.add_columns(scopes.c.learner, scopes.c.unlearned)


def _text_at(event: Any) -> sa.ScalarSelect[Any]:
    found = sa.select(texts.c.text).where(texts.c.decision == decisions.c.id, texts.c.event == event)
    return found.scalar_subquery()


TEXT = _text_at(sa.literal_column(str(NO_EVENT))).label("text")
RECORD = (
    decisions.c.record,
    decisions.c.time.label("made"),
    TEXT,
    sa.select(options.c.options).where(options.c.digest == decisions.c.options).label("kind_options"),
)
"""With its observation, these columns make up a decision's record."""
_later = events.alias("latest")
_LATEST_EVENT = sa.select(sa.func.max(_later.c.number)).where(_later.c.decision == decisions.c.id)
_LATEST_TRUTH = _text_at(_LATEST_EVENT.correlate(decisions).scalar_subquery()).label("truth")
PAGE_WITH_RECORDS = log.PAGE.add_columns(*RECORD, _LATEST_TRUTH)
# Subqueries take PostgreSQL much less time to plan than joins.
_WITH_EVENTS = (
    sa.select(*decisions.c["id", "observation", "state", "graded_at", "revision"], *RECORD)
    .add_columns(events.c.number, events.c.grades, _text_at(events.c.number).label("truth"))
    .add_columns(sa.select(scopes.c.last_event).where(scopes.c.name == decisions.c.scope).label("log_end"))
    .outerjoin(events, events.c.decision == decisions.c.id)
    .order_by(decisions.c.time, decisions.c.id, events.c.number)
)
FIND_ONE = {by: _WITH_EVENTS.where(decisions.c[by] == sa.bindparam("label")) for by in ("id", "key")}
_FIND_MANY = {
    by: _WITH_EVENTS.where(decisions.c[by].in_(sa.bindparam("labels", expanding=True)))
    for by in ("id", "key")
}

_keyed, _scope = decisions.alias("keyed"), sa.bindparam("scope", type_=sa.Text)
_UNDER_KEY = sa.select(_keyed.c.id).where(
    _keyed.c.key == sa.bindparam("key"), _keyed.c.scope == sa.func.coalesce(_scope, _keyed.c.scope)
)
_LAST_GRADED_AT = _UNDER_KEY.with_only_columns(sa.func.max(_keyed.c.graded_at)).correlate(None)
_FIRST_UNGRADED = _UNDER_KEY.with_only_columns(sa.func.min(_keyed.c.time)).where(_keyed.c.graded_at.is_(None))
_GRADED_TOGETHER = FIND_ONE["key"].where(decisions.c.graded_at == sa.bindparam("graded_at"))
_LATEST_UNDER_KEY = _WITH_EVENTS.where(
    decisions.c.id.in_(
        sa.union_all(
            _UNDER_KEY.where(_keyed.c.graded_at.is_(None)),
            _UNDER_KEY.where(_keyed.c.graded_at == _LAST_GRADED_AT.scalar_subquery()),
            _UNDER_KEY.where(_keyed.c.graded_at >= _FIRST_UNGRADED.correlate(None).scalar_subquery()),
        )
    )
)

_LAST_EVENT_TIME = (
    sa.select(events.c.time)
    .where(events.c.scope == sa.bindparam("scope"))
    .order_by(events.c.number.desc())
    .limit(1)
    .scalar_subquery()
)
LATER_DECISION = (
    sa.select(decisions.c.time)
    .where(
        decisions.c.scope == sa.bindparam("scope"), decisions.c.time > sa.func.coalesce(_LAST_EVENT_TIME, 0)
    )
    .limit(1)
    .offset(sa.bindparam("skipped"))
)
GRADES = log.latest_grades(decisions.c.id)
RECENT = (
    sa.select(decisions.c.id, decisions.c.time, decisions.c.observation, GRADES.label("grades"))
    .where(decisions.c.scope == sa.bindparam("scope"), decisions.c.state != "superseded")
    .order_by(decisions.c.time.desc())
    .limit(sa.bindparam("count"))
    .execution_options(yield_per=100)
)
RECENT_WAITING = RECENT.where(decisions.c.state == "waiting")
_OF_RUNS = (
    sa.select(decisions.c.id, decisions.c.record)
    .where(decisions.c.scope == sa.bindparam("scope"), decisions.c.state != "superseded")
    .where(decisions.c.record.like(codec.WITH_DIGESTS))
    .execution_options(yield_per=1000)
)
_SURPLUS = (
    sa.select(unanswered.c.id)
    .where(unanswered.c.scope == sa.bindparam("scope"))
    .order_by(unanswered.c.time.desc())
    .offset(sa.bindparam("kept"))
)
DROP_UNANSWERED = unanswered.delete().where(unanswered.c.id.in_(_SURPLUS.correlate(None)))
_REVISIONS = sa.select(decisions.c.id, decisions.c.revision).where(
    decisions.c.id.in_(sa.bindparam("ids", expanding=True))
)


def in_pages(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """A statement takes only so many values."""
    return (ids[start : start + IDS_AT_ONCE] for start in range(0, len(ids), IDS_AT_ONCE))


def find(connection: sa.Connection, by: str, labels: Sequence[str]) -> list[StoredDecision]:
    if len(labels) == 1:  # A list has to be spelt out anew each time.
        return decisions_in(connection.execute(FIND_ONE[by], {"label": labels[0]}).all())
    return decisions_in(connection.execute(_FIND_MANY[by], {"labels": labels}).all())


def by_row(connection: sa.Connection, scope: str) -> dict[str, list[str]]:
    """Give the ids of the decisions that `run` made in this scope, by the digests of their rows."""
    found = defaultdict(list)
    for decision_id, record in connection.execute(_OF_RUNS, {"scope": scope}):
        with suppress(codec.Unreadable):
            found[codec.digests_of(record).row].append(decision_id)
    return found


def latest_under(connection: sa.Connection, key: str, scope: str | None) -> list[StoredDecision]:
    return decisions_in(connection.execute(_LATEST_UNDER_KEY, {"key": key, "scope": scope}).all())


def graded_together(connection: sa.Connection, key: str, graded_at: float | None) -> list[StoredDecision]:
    return decisions_in(connection.execute(_GRADED_TOGETHER, {"label": key, "graded_at": graded_at}).all())


def readable(connection: sa.Connection, ids: Sequence[str]) -> dict[str, StoredDecision]:
    """Find decisions by their ids, and leave out damaged ones, which must not hide all the others."""
    with suppress(codec.Unreadable):
        return {stored.record.decision.id: stored for stored in find(connection, "id", ids)}
    if len(ids) == 1:
        return {}
    return readable(connection, ids[: len(ids) // 2]) | readable(connection, ids[len(ids) // 2 :])


def revisions(connection: sa.Connection, ids: Sequence[str]) -> dict[str, int]:
    """Give the revision of each of these decisions that exists."""
    rows = (row for page in in_pages(ids) for row in connection.execute(_REVISIONS, {"ids": page}))
    return {row.id: row.revision for row in rows}


def record_in(row: sa.Row[Any]) -> DecisionRecord:
    """Read a row that has the columns of `RECORD`."""
    return codec.read_record(row.record, row.observation, row.text, row.kind_options, row.made)


def decisions_in(rows: Sequence[sa.Row[Any]]) -> list[StoredDecision]:
    """A decision has a row for each of its events, in their order."""
    first_events = {row.id: row.number for row in reversed(rows)}
    return [
        StoredDecision(
            record_in(row),
            row.grades and codec.read_grades(row.grades, row.truth),
            first_events[row.id],
            row.number,
            row.graded_at,
            row.revision,
            row.state,
            row.log_end,
        )
        for row in {row.id: row for row in rows}.values()
    ]
