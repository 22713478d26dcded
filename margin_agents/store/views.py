"""Reads for people who watch a store. Each costs the same however many decisions there are."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.slots import digest_of
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.learning.silence import MOST_REPORTS, Fate
from margin_agents.store import codec, log, queries, rollups
from margin_agents.store.entries import RecentDecision, State, StoredDecision, Unanswered
from margin_agents.store.metrics import Tally
from margin_agents.store.schema import NO_EVENT, decisions, events, scopes, texts, unanswered
from margin_agents.store.store import RECENT_TEXT, Store, recent_in

AT_ONCE = 250

Place = tuple[float, str]
"""A list goes on after the row with this time and id."""

_UNANSWERED = sa.select(*unanswered.c["id", "scope", "key", "time", "text"])
_RECENT_TEXTS = queries.RECENT.with_only_columns(queries.TEXT).select_from(decisions)
_FATES = (
    queries.RECENT.with_only_columns(
        *decisions.c["id", "key", "time", "probability", "graded_at", "state", "picked"]
    )
    .where(decisions.c.time <= sa.bindparam("until"))
    .execution_options(yield_per=2 * MOST_REPORTS)
)
_LATEST_OUTCOMES = (
    sa.select(decisions.c.id, decisions.c.time, decisions.c.observation, log.LATEST_GRADES.label("grades"))
    .select_from(
        events.join(decisions, decisions.c.id == sa.func.coalesce(events.c.decision, events.c.about))
    )
    .where(events.c.scope == sa.bindparam("scope"), events.c.number > sa.bindparam("after"))
    .where(events.c.type.in_(("outcome", "hint")))
    .order_by(events.c.number.desc())
    .execution_options(yield_per=100)
)


def learners(store: Store, names: Sequence[str]) -> dict[str, Learner]:
    """Read those of some hundred scopes, and leave the cache to the scopes that are at work."""
    with store.database.snapshot() as connection:
        rows = connection.execute(sa.select(scopes).where(scopes.c.name.in_(names))).all()
        return {row.name: log.learner_in(connection, row) for row in rows}


def resets(store: Store, names: Sequence[str]) -> dict[str, dict[str, float]]:
    """Say for each scope when each agent was last reset."""
    found: dict[str, dict[str, float]] = {name: {} for name in names}
    # The index is used only if the type is spelt out, as it is there.
    query = sa.select(events).where(events.c.type == sa.literal_column("'reset'"))
    with store.database.connection() as connection:
        for event in connection.execute(query.where(events.c.scope.in_(names)).order_by(events.c.number)):
            found[event.scope][codec.reset_agent(event.given)] = event.time
    return found


def sums(store: Store, names: Sequence[str], *spans: Sequence[int]) -> dict[str, list[Tally]]:
    """Give each scope the tallies between the edges of each of the `spans`. All are of one moment."""
    with store.database.snapshot() as connection:
        found = [rollups.read(connection, names, edges) for edges in spans]
    return {name: [tally for span in found for tally in span[name]] for name in names}


def first_hour(store: Store, scope: str) -> int | None:
    with store.database.connection() as connection:
        return rollups.first_hour(connection, scope)


def waiting(store: Store, scope: str, count: int) -> list[RecentDecision]:
    """Read the latest decisions that await review, as `Store.recent` does."""
    with store.database.snapshot() as connection:
        return recent_in(connection, queries.RECENT_WAITING, {"scope": scope, "count": count})


def latest_outcomes(store: Store, scope: str, count: int) -> list[RecentDecision]:
    """Read the decisions that the latest `count` events graded, in the order in which they were made."""
    with store.database.snapshot() as connection:
        after = log.bounds(connection, scope)[1] - count
        found = recent_in(connection, _LATEST_OUTCOMES, {"scope": scope, "after": after})
    return sorted(found, key=lambda decision: decision.time)


def fates(store: Store, scope: str, count: int, until: float = sys.float_info.max) -> list[Fate]:
    """Say what became of the latest `count` decisions up to a time, or of fewer if many were graded."""
    found, graded = [], 0
    asked = {"scope": scope, "count": count, "until": until}
    with store.database.snapshot() as connection, connection.execute(_FATES, asked) as rows:
        for decision, key, made, probability, graded_at, state, picked in rows:
            # Outside a run, a grade that says nothing of the answer is neither a report nor silence.
            if probability is not None and (state != "graded" or key or not graded_at):
                is_right = bool(graded_at) and state == "right"  # A verifier's pass is no report.
                found.append(Fate((decision,), key, made, probability, graded_at, is_right, bool(picked)))
            if (graded := graded + bool(graded_at)) > MOST_REPORTS:
                break
    return found[::-1]


def observations(store: Store, ids: Sequence[str]) -> list[Observation]:
    query = sa.select(decisions.c.observation).where(decisions.c.id.in_(ids)).order_by(decisions.c.time)
    with store.database.connection() as connection:
        return list(map(codec.read_observation, connection.scalars(query)))


def grades_of(store: Store, decision: str) -> dict[int, Grades]:
    """Give a decision's grades as they stood after each of its events, by the event's number."""
    query = (
        sa.select(events.c.number, events.c.grades, texts.c.text)
        .outerjoin(texts, sa.and_(texts.c.decision == events.c.decision, texts.c.event == events.c.number))
        .where(events.c.decision == decision)
    )
    with store.database.connection() as connection:
        return {number: codec.read_grades(grades, text) for number, grades, text in connection.execute(query)}


def lessons(store: Store, scope: str) -> Iterator[tuple[str, float, int, str, Grades]]:
    """Give each event that teaches about a decision: that one's id, and its time, number, type and grades."""
    query = sa.select(
        sa.func.coalesce(events.c.decision, events.c.about),
        *events.c["time", "number", "type"],
        log.LATEST_GRADES,
    ).where(events.c.scope == scope, events.c.type.in_(("outcome", "hint", "verdict")))
    with store.database.snapshot() as connection:
        for row in connection.execute(query.order_by(events.c.number)):
            yield row[0], row.time, row.number, row.type, codec.read_grades(row[-1])


def field_names(store: Store, scope: str, digests: Collection[str], count: int) -> dict[str, str]:
    """Give the names that these digests have in the latest `count` decisions. The learner keeps none."""
    names: dict[str, str] = {}
    if not digests:
        return names
    size = 0
    asked = {"scope": scope, "count": count}
    with store.database.snapshot() as connection, connection.execute(_RECENT_TEXTS, asked) as rows:
        for (text,) in rows:
            found = {digest_of(name): name for name in codec.field_names(text)}
            names |= {digest: name for digest, name in found.items() if digest in digests}
            if len(names) == len(digests) or (size := size + len(text)) > RECENT_TEXT:
                break
    return names


def with_a_task(store: Store, ids: Sequence[str]) -> set[str]:
    """Pick those of these decisions whose task was stored, and is not empty."""
    has_task = sa.and_(texts.c.text.like(codec.WITH_A_TASK), texts.c.text.not_like(codec.WITH_AN_EMPTY_TASK))
    query = sa.select(texts.c.decision).where(texts.c.event == NO_EVENT, has_task)
    queried = (query.where(texts.c.decision.in_(page)) for page in queries.in_pages(ids))
    with store.database.connection() as connection:
        return {found for page in queried for found in connection.scalars(page)}


def has_key(store: Store, scope: str, key: str) -> bool:
    found = (sa.exists().where(own.c.key == key, own.c.scope == scope) for own in (decisions, unanswered))
    with store.database.connection() as connection:
        return bool(connection.scalar(sa.select(sa.or_(*found))))


def by_id(store: Store, ids: Sequence[str]) -> dict[str, StoredDecision]:
    """Find up to some hundred decisions. A damaged one is left out."""
    with store.database.connection() as connection:
        return queries.readable(connection, ids)


def newest_first(
    store: Store, scope: str, state: State | None, before: Place | None, step: int, key: str | None = None
) -> Iterator[StoredDecision]:
    """Give all decisions, or those in a `state` or under a `key`. A damaged one is left out."""
    query = sa.select(decisions.c.time, decisions.c.id).where(decisions.c.scope == scope)
    query = query.where(decisions.c.state == state) if state else query
    for places in _pages(store, query.where(decisions.c.key == key) if key else query, before, step):
        found = by_id(store, [place.id for place in places])
        yield from (found[place.id] for place in places if place.id in found)


def newest_unanswered(
    store: Store, scope: str, before: Place | None, step: int, key: str | None = None
) -> Iterator[Unanswered]:
    query = _UNANSWERED.where(unanswered.c.scope == scope)
    for rows in _pages(store, query.where(unanswered.c.key == key) if key else query, before, step):
        for row in rows:
            with suppress(codec.Unreadable):
                yield codec.read_unanswered(*row)


def unanswered_ask(store: Store, ask_id: str) -> Unanswered | None:
    with store.database.connection() as connection:
        row = connection.execute(_UNANSWERED.where(unanswered.c.id == ask_id)).first()
    return codec.read_unanswered(*row) if row else None


def _pages(store: Store, query: sa.Select[Any], before: Place | None, step: int) -> Iterator[Sequence[Any]]:
    """Page back in time through rows that have a `time` and an `id`."""
    time, name = query.selected_columns["time", "id"]
    query = query.order_by(time.desc(), name.desc()).limit(step)
    while True:
        page = query.where(time <= before[0], sa.or_(time < before[0], name < before[1])) if before else query
        with store.database.connection() as connection:
            rows = connection.execute(page).all()
        yield rows
        if len(rows) < step:
            return
        before = rows[-1].time, rows[-1].id
