"""Concurrent asks share their trips to the store."""

import asyncio

import pytest
import sqlalchemy as sa

from margin_agents import Agent, Router, StoreError
from tests.support.simulation import counts, responses


async def oslo(messages):
    return "Answer: Oslo\nConfidence: 80%"


def asking(address, **options):
    return Router([Agent(oslo, name="a")], store=address, concurrency=64, **options)


async def test_concurrent_asks_share_commits_and_each_takes_feedback(address):
    router, commits = asking(address), []
    sa.event.listen(router._store.database._engine, "commit", commits.append)
    decisions = await asyncio.gather(*(router.aask("?", scope="ab"[n % 2]) for n in range(40)))
    assert len(commits) <= 4
    assert [router.feedback(one.id, truth="Oslo") for one in decisions] == [1] * 40
    assert [(one.scope, one.outcomes) for one in router.status().scopes] == [("a", 20), ("b", 20)]
    assert (await router.aask("?", scope="a")).evidence == 20


async def test_a_verifier_s_grades_in_one_batch_all_teach(address):
    router = asking(address, verifier=lambda task, answer: task == "yes")
    await asyncio.gather(*(router.aask(task, key=task) for task in ["yes", "no"] * 10))
    assert counts(router) == {"a": 20}
    assert [one.winner.grade for one in router.decisions("no")] == [0] * 10


async def test_when_a_batch_fails_each_ask_gets_its_own_answer(postgres):
    router = asking(postgres.new_database())
    postgres.crash()
    try:
        errors = await asyncio.gather(*(router.aask("?", key=key) for key in "xyz"), return_exceptions=True)
    finally:
        postgres.start()
    assert [(type(one), one.decision.key, one.decision.id) for one in errors] == [
        (StoreError, key, "") for key in "xyz"
    ]
    assert router.feedback((await router.aask("?")).id, correct=True) == 1


async def test_a_new_scope_whose_first_commit_fails_is_made_by_the_next(tmp_path):
    answered = asyncio.Event()

    async def second_is_late(messages):
        if messages[-1]["content"] == "second":
            await answered.wait()
        return "Answer: Oslo"

    def disk_full(connection):
        raise sa.exc.OperationalError("COMMIT", None, OSError("disk full"))

    router = Router([Agent(second_is_late, name="a")], store=tmp_path / "margin.db")
    engine, second = router._store.database._engine, asyncio.create_task(router.aask("second"))
    sa.event.listen(engine, "commit", disk_full)
    with pytest.raises(StoreError):
        await router.aask("first", verifier=lambda task, answer: True)
    sa.event.remove(engine, "commit", disk_full)
    engine.dispose()
    answered.set()
    assert router.feedback((await second).id, correct=True) == 1


def test_many_other_scopes_do_not_make_a_router_read_one_again(monkeypatch):
    router, given = Router(), responses(a="x", b="y")
    router.decide(given, scope="big")
    for number in range(300):
        router.decide(given, scope=f"tenant {number}")
    monkeypatch.setattr(router._store, "observations", lambda *_: pytest.fail("It read the decisions again."))
    assert router.decide(given, scope="big").scope == "big"
