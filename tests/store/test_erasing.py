"""Forgetting a customer: in the tables, in what was learned, and in the files."""

import secrets
import sqlite3
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from margin_agents import Agent, InputError, Router, StoreError, UnknownDecisionError
from margin_agents.store import database, erasing, upkeep
from margin_agents.store.codec.learners import learner_text
from tests.store.test_rollups import check
from tests.support.invoices import replies
from tests.support.released import connected, everything, files_of, write_format
from tests.support.simulation import World, counts, responses

pytestmark = pytest.mark.usefixtures("short_checkpoints")
lasting = pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
SPLIT = responses(a="Oslo", b=("Rome", 0.6), c=("Lima", 0.5))


@pytest.fixture
def secret():
    return f"secret{secrets.token_hex(6)}"


def test_what_is_learned_is_as_if_they_had_never_been_graded(router):
    never = Router()
    for learning in (router, never):
        decisions = [learning.decide(SPLIT, user=["ann", "bob", None][number % 3]) for number in range(24)]
        for number, decision in enumerate(decisions):
            if number % 3:
                learning.feedback(decision.id, truth="Oslo")
            elif learning is router and number < 20:
                router.feedback(decision.id, correct=False)
                router.feedback(decision.id, truth="Lima")
    assert [router.forget(user="ann") for _ in range(2)] == [8, 0]
    expected = learner_text(never._store.learner("text"))
    assert learner_text(router._store.learner("text")) == expected
    assert (check(router._store), router.status().scopes[0].activity.decisions) == (16, 16)
    latest = router._store.recent("text", 1)[0].id
    for truth in ("Rome", "Oslo"):  # A correction starts from the checkpoints.
        router.feedback(latest, truth=truth, replace=True)
    assert learner_text(router._store.learner("text")) == expected
    upkeep.rebuild(router._store, "text")
    assert learner_text(router._store.learner("text")) == expected


def test_a_key_or_an_id_names_them_too_in_every_scope(router):
    keyed = [router.decide(SPLIT, key="thread", scope=scope) for scope in ("text", "other")]
    single, kept = router.decide(SPLIT), router.decide(SPLIT, key="another")
    assert (router.forget(key="thread"), router.forget(single.id)) == (2, 1)
    for gone in (*keyed, single):
        with pytest.raises(UnknownDecisionError):
            router.feedback(gone.id, correct=True)
    assert router.feedback(kept.id, correct=True) == 1


@pytest.mark.parametrize("named", [{}, {"user": "ann", "key": "k"}, {"user": ""}, {"user": 7}, {"key": " "}])
def test_exactly_one_name_is_needed(named):
    router = Router()
    router.decide(SPLIT, user="ann", key="k")
    with pytest.raises(InputError, match=r"user|key"):
        router.forget(**named)
    assert len(router.decisions("k")) == 1


@lasting
def test_none_of_their_words_stay_in_the_files(address, secret, request):
    def fails(messages):
        raise RuntimeError(f"{secret} in an error")

    pool = [Agent(lambda messages: f"Because {secret}.\nAnswer: {secret}", name="a"), Agent(fails, name="b")]
    router, other_worker = Router(pool, store=address, store_text=True), Router(store=address)
    theirs = {"user": f"{secret}@example.com", "key": secret}
    asked = router.ask([{"role": "system", "content": secret}, {"role": "user", "content": secret}], **theirs)
    router.feedback(asked.id, truth=f"not {secret}")
    router.feedback(asked.id, truth=secret, replace=True)
    router.decide(responses(a=secret), choices=[secret, "other"], **theirs)
    for _ in range(8):
        merged = router.decide(replies(a={secret: 1}, b={secret: 2}), per_field=True, **theirs)
        router.feedback(merged.id, truth={secret: 1})
    World(a=0.9).play(other_worker, 3)
    assert secret.encode() in files_of(address, request)
    assert router.forget(user=theirs["user"]) == 10
    assert secret.encode() not in files_of(address, request)
    assert (counts(other_worker), counts(other_worker, "json")) == ({"a": 3}, {})


def test_sqlite_s_free_pages_are_emptied_too(tmp_path, secret, request):
    """Only some builds of SQLite overwrite what is deleted."""
    router = Router(store=(address := str(tmp_path / "margin.db")), store_text=True)
    sa.event.listen(
        router._store.database._engine, "checkout", lambda c, *_: c.execute("PRAGMA secure_delete=0")
    )
    router.decide(SPLIT, task=f"{secret} " * 5000, user="ann")
    upkeep.prune(router._store, "text", time.time())
    router.close()
    assert secret.encode() in files_of(address, request)
    assert router.forget(user="ann") == 0
    assert secret.encode() not in files_of(address, request)


@lasting
def test_words_from_an_older_format_go_too(address, secret, request):
    write_format(2, address)
    with connected(address) as connection:
        connection.execute(
            sa.text(
                "UPDATE margin_decisions SET record = replace(record, 'fjord', :secret) WHERE key = 'prose'"
            ),
            {"secret": secret},
        )
    assert Router(store=address).forget(key="prose") == 1
    assert secret.encode() not in files_of(address, request)


@lasting
def test_a_long_reader_is_reported_and_a_second_call_finishes(address, secret, request, monkeypatch):
    router = Router(store=address)
    router.decide(responses(a=secret), user="ann")
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(erasing, "TRY_MILLISECONDS", 20)
    with Router(store=address)._store.database.snapshot() as reader:
        reader.exec_driver_sql("SELECT * FROM margin_texts").all()
        with pytest.raises(StoreError, match=r"are erased, but.*transaction open.*same call"):
            router.forget(user="ann")
        assert router.feedback(router.decide(SPLIT).id, correct=True) == 1
    assert router.forget(user="ann") == 0
    assert secret.encode() not in files_of(address, request)


def test_a_damaged_decision_can_be_forgotten(tmp_path):
    router = Router(store=tmp_path / "margin.db")
    router.feedback(router.decide(SPLIT, user="ann").id, truth="Oslo")
    with closing(sqlite3.connect(tmp_path / "margin.db")) as connection, connection:
        connection.execute("UPDATE margin_decisions SET observation = '{'")
    assert router.forget(user="ann") == 1
    assert (router.status().scopes[0].decisions, router.status().scopes[0].outcomes) == (0, 0)


@lasting
def test_labels_go_with_the_last_decision_that_has_them(router, address):
    for user in ("ann", "bob"):
        router.decide(SPLIT, choices=["Oslo", "Rome", "Lima", "Tromsø"], user=user, key=user)
    assert len(everything(address)["margin_options"][1]) == 1
    router.forget(user="ann")
    assert router.feedback(key="bob", truth="tromsø") == 1
    router.forget(user="bob")
    assert everything(address)["margin_options"][1] == []


@lasting
def test_no_word_outlives_a_prune_and_what_a_field_taught_does(router, address, secret):
    for _ in range(8):
        merged = router.decide(replies(a={secret: 1}, b={secret: 2}), per_field=True, compare=[secret])
        router.feedback(merged.id, truth={secret: 1})
    cut = time.time()
    router.feedback(merged.id, truth={secret: 2}, replace=True)
    upkeep.prune(router._store, "json", cut)
    assert secret not in str(everything(address))
    assert router.status().scopes[0].agents[0].fields == []
    router.decide(replies(a={secret: 1}), per_field=True)
    assert [(field.name, field.outcomes) for field in router.status().scopes[0].agents[0].fields] == [
        (secret, 8)
    ]
