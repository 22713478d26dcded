"""The running sums are those of the decisions on record, whatever was done to them."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from margin_agents import FeedbackConflictError, Router
from margin_agents.reporting.activity import END_OF_TIME
from margin_agents.store import rollups, upkeep, views
from margin_agents.store.database import Database
from margin_agents.store.metrics import Tally, state_of, tally_of, tally_of_presumed
from tests.support.agents import Puppet, eventually, pool
from tests.support.released import write_format
from tests.support.simulation import World


def check(store, scope="text", edges=(0, END_OF_TIME)):
    stored = list(views.newest_first(store, scope, None, None, 50))
    lessons = list(views.lessons(store, scope))
    assert all(one.state == state_of(one.record, one.grades) for one in stored)
    for start, end, found in zip(edges, edges[1:], views.sums(store, [scope], edges)[scope], strict=False):
        expected = Tally()
        for one in (one for one in stored if start <= one.record.time // 3600 < end):
            expected.update(tally_of(one.record, one.grades))
            for _, _, _, type_, grades in (own for own in lessons if own[0] == one.record.decision.id):
                if type_ == "hint":
                    expected.update(tally_of_presumed(one.record, grades))
        assert found == expected
    return len(stored)


def test_any_period_after_any_feedback(address, monkeypatch, tmp_path):
    monkeypatch.setattr(rollups, "FOLD_EVERY", 4)
    router, rng, world, now, ids = (
        Router(store=address),
        random.Random(0),
        World(a=0.8, b=0.6),
        time.time(),
        [],
    )
    for _ in range(60):
        monkeypatch.setattr(time, "time", lambda ago=rng.uniform(0, 90 * 24): now - ago * 3600)  # noqa: B008
        ids.append(router.decide(world.responses()).id)
        given = rng.choice([{"truth": "right"}, {"correct": False}, {"outcomes": {"b": 0.3}}])
        with suppress(FeedbackConflictError):
            router.feedback(rng.choice(ids), replace=rng.random() < 0.5, **given)
    edges = sorted(int(now // 3600) - hours for hours in rng.sample(range(90 * 24), 12))
    assert check(router._store, edges=edges) == 60
    router._store.database.copy_into(Database(tmp_path / "copy.db"))
    check(Router(store=tmp_path / "copy.db")._store, edges=edges)


def test_many_writers_at_once(address, monkeypatch):
    monkeypatch.setattr(rollups, "FOLD_EVERY", 2)
    router = Router(store=address)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: World(seed, a=0.8, b=0.6).play(router, 15), range(4)))
    assert check(router._store) == 60


def test_a_shadow_that_comes_after_the_outcome(address):
    router = Router(
        pool(Puppet("a"), late := Puppet("new", hangs=True, shadow=True, cost=0.5)), store=address
    )
    router.feedback(router.ask("?").id, truth="4")
    late.hangs = False
    eventually(lambda: router.status().scopes[0].activity.of("new"))
    assert (router.status().scopes[0].activity.of("new").accuracy, check(router._store)) == (1, 1)


def test_a_prune_keeps_the_figures_and_ends_the_waiting(address):
    router, world = Router(store=address), World(a=0.8, b=0.6)
    world.play(router, 5)
    router.decide(world.responses())
    before = router.status().scopes[0]
    upkeep.prune(router._store, "text", time.time() + 1)
    after = router.status().scopes[0]
    assert (before.awaiting_review, after.awaiting_review, after.decisions) == (1, 0, 0)
    assert after.activity == before.activity


def test_the_first_releases_decisions_are_counted_once(tmp_path, monkeypatch):
    monkeypatch.setattr("margin_agents.store.migrations.sql.AT_ONCE", 2)
    write_format(1, path := str(tmp_path / "old.db"))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: Router(store=path)._store.database.migrate(), range(3)))
    store = Router(store=path)._store
    assert sum(check(store, scope) for scope in store.scopes()) == 7
