"""The statements of `Store`, built once, since making one costs more than running it."""

from collections.abc import Sequence

import sqlalchemy as sa

from margin_agents.store import codec, log
from margin_agents.store.entries import State, StoredDecision
from margin_agents.store.schema import decisions, events, scopes

_IDS_AT_ONCE = 500

_THIS_SCOPE = scopes.c.name == sa.bindparam("scope")
HEAD = sa.select(scopes.c.name, scopes.c.last_event, scopes.c.revision).where(_THIS_SCOPE)
LOCK = HEAD.with_for_update()
LEARNER = sa.select(scopes.c.revision, scopes.c.learner).where(_THIS_SCOPE)
RECORD = decisions.insert()
_WITH_EVENTS = decisions.outerjoin(events, events.c.decision == decisions.c.id)
_FIND = {
    by: sa.select(decisions, events.c.number, events.c.grades, events.c.time.label("graded_at"))
    .select_from(_WITH_EVENTS)
    .where(decisions.c[by].in_(sa.bindparam("labels", expanding=True)))
    .order_by(decisions.c.time, decisions.c.id, events.c.number)
    for by in ("id", "key")
}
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
    .where(decisions.c.scope == sa.bindparam("scope"))
    .order_by(decisions.c.time.desc())
    .limit(sa.bindparam("count"))
    .execution_options(yield_per=100)
)
RECENT_WAITING = RECENT.where(decisions.c.state == "waiting")
RESETS = (
    sa.select(events.c.given, events.c.time)
    .where(events.c.scope == sa.bindparam("scope"), events.c.decision.is_(None), events.c.type == "reset")
    .order_by(events.c.number)
)
REWRITE = (
    decisions.update()
    .where(decisions.c.id == sa.bindparam("new_id"))
    .values(observation=sa.bindparam("new_observation"), record=sa.bindparam("new_record"))
)
_VERSIONS = (
    sa.select(
        decisions.c.id,
        sa.func.max(events.c.number),
        sa.func.length(decisions.c.observation) + sa.func.length(decisions.c.record),
        decisions.c.state,
    )
    .select_from(_WITH_EVENTS)
    .where(decisions.c.id.in_(sa.bindparam("ids", expanding=True)))
    .group_by(decisions.c.id)
)


def find(connection: sa.Connection, by: str, labels: Sequence[str]) -> list[StoredDecision]:
    rows = connection.execute(_FIND[by], {"labels": labels}).all()
    first = {row.id: row for row in reversed(rows)}
    return [
        StoredDecision(
            codec.read_record(row.record, row.observation, row.time),
            row.grades and codec.read_grades(row.grades),
            first[row.id].number,
            row.number,
            first[row.id].graded_at,
            len(row.observation) + len(row.record),
            row.state,
        )
        for row in {row.id: row for row in rows}.values()
    ]


def versions(
    connection: sa.Connection, ids: Sequence[str]
) -> dict[str, tuple[int | None, int, State | None]]:
    """`StoredDecision.version`, for each of these decisions that exists."""
    return {
        decision: (number, size, state)
        for start in range(0, len(ids), _IDS_AT_ONCE)
        for decision, number, size, state in connection.execute(
            _VERSIONS, {"ids": ids[start : start + _IDS_AT_ONCE]}
        )
    }
