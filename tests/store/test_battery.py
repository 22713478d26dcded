"""What every store must do."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa

from margin_agents import (
    FeedbackConflictError,
    InputError,
    Response,
    Router,
    StoreError,
    UnknownDecisionError,
)
from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.learning.observation import ANY_VERSION, Observation
from margin_agents.store import codec, schema, upkeep
from margin_agents.store.codec.learners import learner_text
from margin_agents.store.database import Database
from tests.support.simulation import World, counts, learned, responses

pytestmark = pytest.mark.usefixtures("short_checkpoints")
lasting = pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
SPLIT = responses(a="Oslo", b=("Rome", 0.6), c=("Lima", 0.5))


def rows(router, table):
    with router._store.database.connection() as connection:
        return connection.execute(sa.select(table)).all()


def state(router):
    return {scope: learner_text(router._store.learner(scope)) for scope in router._store.scopes()}


def test_the_same_feedback_twice_counts_once(router):
    decision = router.decide(SPLIT)
    forms = [{"truth": "Oslo"}, {"truth": "oslo."}, {"correct": True}, {"outcomes": {"b": False}}]
    assert [router.feedback(decision.id, **form) for form in forms] == [1, 0, 0, 0]
    assert counts(router) == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(
    ("first", "then"),
    [({"correct": False}, {"truth": "Rome"}), ({"truth": "Lima"}, {"truth": "Rome", "replace": True})],
)
def test_an_amendment_leaves_the_state_as_if_it_had_come_first(router, first, then):
    direct = Router()
    for one in (router, direct):
        early, *later = [one.decide(SPLIT) for _ in range(20)]
        one.feedback(early.id, **(first if one is router else {"truth": "Rome"}))
        for decision in later:
            one.feedback(decision.id, truth="Oslo")
        one.feedback(early.id, **then)
    assert state(router) == state(direct)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"correct": True}, {"correct": False}),
        ({"correct": False}, {"truth": "Oslo"}),
        ({"truth": "Bern"}, {"truth": "Kyiv"}),
        ({"outcomes": {"b": 0.5}}, {"outcomes": {"b": 1}}),
    ],
)
def test_a_contradiction_is_refused_and_changes_nothing(router, first, then):
    decision = router.decide(SPLIT)
    router.feedback(decision.id, **first)
    before = state(router)
    with pytest.raises(FeedbackConflictError, match="replace=True"):
        router.feedback(decision.id, **then)
    assert (state(router), len(rows(router, schema.events))) == (before, 1)


def test_feedback_is_logged_as_given(router):
    router.feedback(router.decide(SPLIT).id, correct=False)
    router.feedback(router.decide(SPLIT).id, truth=" ROME. ")
    router.feedback(router.decide(SPLIT).id, outcomes={"a": np.True_})
    given = [json.loads(event.given) for event in rows(router, schema.events)]
    assert given == [{"correct": False}, {}, {"outcomes": {"a": True}}]
    truths = {row.event: json.loads(row.text)["given"] for row in rows(router, schema.texts) if row.event}
    assert truths == {2: " ROME. "}


def test_outcomes_teach_only_the_agents_that_they_name(router):
    decision = router.decide([*SPLIT, Response(agent="mute", answer=" ")])
    with pytest.raises(InputError, match="typo"):
        router.feedback(decision.id, outcomes={"a": True, "typo": False})
    router.feedback(decision.id, outcomes={"b": 0.25, "mute": False})
    assert counts(router) == {"a": 0, "b": 1, "c": 0, "mute": 0}


def test_an_unknown_decision_is_named(router):
    with pytest.raises(UnknownDecisionError, match="'nothing'"):
        router.feedback("nothing", correct=True)


def test_a_key_labels_its_ungraded_decisions_in_every_scope(router):
    router.decide(SPLIT, key="run")
    router.decide(SPLIT, key="run", scope="other")
    router.decide(SPLIT, key="another run")
    assert [router.feedback(key="run", correct=True) for _ in range(2)] == [2, 0]
    router.decide(SPLIT, key="run")
    assert [router.feedback(key="run", **form) for form in ({"correct": False}, {"truth": "Lima"})] == [1, 1]
    assert [decision.winner.grade for decision in router.decisions("run")] == [1, 1, 0]


def test_a_truth_by_key_passes_over_the_steps_that_take_none(router):
    router.decide(SPLIT, key="run", kind="open")
    with pytest.raises(InputError, match="correct="):
        router.feedback(key="run", truth="Oslo")
    router.decide(SPLIT, key="run")
    assert router.feedback(key="run", truth="Oslo") == 1
    assert [decision.winner.grade for decision in router.decisions("run")] == [None, 1]


def test_a_truth_by_key_finds_its_answer_behind_steps_that_were_graded_later(router):
    router.feedback(router.decide(SPLIT, key="run").id, truth="Oslo")
    router.feedback(router.decide(SPLIT, key="run", kind="open").id, correct=True)
    router.decide(SPLIT, key="run")
    assert router.feedback(key="run", truth="Rome", replace=True) == 2
    assert [decision.winner.grade for decision in router.decisions("run")] == [0, 1, 0]


def test_feedback_by_key_reads_only_the_latest_turns(router, monkeypatch):
    for _ in range(10):
        router.decide(SPLIT, key="thread")
        router.feedback(key="thread", correct=True)
    router.decide(SPLIT, key="thread")
    read, read_record = [], codec.read_record
    monkeypatch.setattr(codec, "read_record", lambda *row: read.append(row) or read_record(*row))
    assert (router.feedback(key="thread", correct=False), len(read)) == (1, 2)


def test_a_scope_narrows_a_key(router):
    for scope in ("first", "second"):
        router.feedback(router.decide(SPLIT, key="run", scope=scope).id, correct=True)
    assert router.feedback(key="run", scope="first", correct=False, replace=True) == 1
    assert [decision.winner.grade for decision in router.decisions("run")] == [0, 1]


def test_feedback_by_key_is_all_or_nothing(router):
    router.decide(SPLIT, key="run")
    router.decide(SPLIT, key="run", choices=["Oslo", "Rome", "Lima"])
    with pytest.raises(InputError):
        router.feedback(key="run", truth="Bern")
    assert counts(router) == dict.fromkeys("abc", 0)


@pytest.mark.parametrize("store_text", [False, True])
def test_prompts_and_prose_are_kept_only_on_request(address, store_text):
    router = Router(store=address, store_text=store_text)
    router.decide(responses(a="my prose"), kind="open", task="my prompt")
    router.decide([Response(agent="a", answer="Oslo", text="my reasoning")])
    kept = str(rows(router, schema.texts))
    assert "Oslo" in kept
    assert [text in kept for text in ("my prose", "my prompt", "my reasoning")] == [store_text] * 3


def test_odd_text_stays_text(router):
    name = "'; DROP TABLE margin_events; -- :x %s 𝄞"
    decision = router.decide([Response(agent=name, answer="a\0b")], scope=name, key=name)
    router.feedback(key=name, truth=decision.answer)
    assert learned(router, name)[name].accuracy == 1


def test_threads_that_race_count_each_outcome_once(router):
    ids = [router.decide(SPLIT).id for _ in range(25)]
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(lambda one: router.feedback(one, truth="Oslo"), sorted(ids * 3))) == 25
    assert counts(router) == {"a": 25, "b": 25, "c": 25}


@lasting
def test_a_process_with_only_the_store_learns_as_the_asking_one_would(address):
    options = {"alpha": 0.2, "bands": 5, "max_error": 0.3, "audit": 0.5, "seed": 1}
    asking, alone, other = Router(store=address, **options), Router(**options), Router(store=address)
    people = responses(a='{"name": "Ada", "note": 1}', b='{"name": "Bob", "note": 2}')
    for _ in range(12):
        for asker, grader in ((asking, other), (alone, alone)):
            decision = asker.decide(people, kind="json", compare=["name"])
            grader.feedback(decision.id, truth={"name": "Ada", "note": 3})
    assert state(asking) == state(alone)
    assert learned(asking, "json")["a"].accuracy == 1


@lasting
def test_a_scope_refuses_other_settings(address):
    Router(store=address, alpha=0.1).decide(SPLIT)
    assert Router(store=address).decide(SPLIT).answer == "Oslo"
    with pytest.raises(InputError, match=r"alpha=0\.1, not 0\.2"):
        Router(store=address, alpha=0.2).decide(SPLIT)


def eventful(router):
    """Imports, late and shuffled outcomes, additions, corrections and a reset."""
    world, rng = World(a=0.9, b=0.7, c=0.5), random.Random(0)
    router._store.warm_start(
        "text", [(Observation((Vote("a", 0, 0.8, version=ANY_VERSION),)), Grades({"a": 1}))] * 3
    )
    decisions = [router.decide(world.responses()) for _ in range(30)]
    rng.shuffle(decisions)
    for decision in decisions:
        router.feedback(decision.id, correct=decision.answer == "right")
    assert upkeep.reset(router._store, "text", "c")
    for decision in decisions[::3]:
        router.feedback(decision.id, truth="right")
    router.feedback(decisions[1].id, truth="wrong", replace=True)
    world.play(router, 5)
    return decisions


def test_a_rebuild_gives_the_same_state_and_mends_a_damaged_one(router):
    eventful(router)
    before = state(router)
    assert counts(router) == {"a": 38, "b": 35, "c": 5}
    with router._store.database.transaction() as connection:
        connection.execute(schema.scopes.update().values(learner="{", revision=0))
    with pytest.raises(StoreError, match="store rebuild"):
        router.decide(SPLIT)
    upkeep.rebuild(router._store, "text")
    assert state(router) == before


def test_pruning_loses_nothing_that_was_learned(router):
    old = eventful(router)
    waiting, graded_late = router.decide(SPLIT), router.decide(SPLIT)
    cut = time.time()
    router.feedback(old[2].id, truth="wrong", replace=True)
    router.feedback(graded_late.id, outcomes={"a": False})
    recent = router.decide(SPLIT)
    before = state(router)
    assert upkeep.prune(router._store, "text", cut) == 36
    assert upkeep.prune(router._store, "text", cut) == 0
    upkeep.rebuild(router._store, "text")
    assert state(router) == before
    assert [router.feedback(one.id, truth="Rome") for one in (graded_late, recent)] == [1, 1]
    for gone in (old[2], waiting):
        with pytest.raises(UnknownDecisionError):
            router.feedback(gone.id, correct=True)


@lasting
def test_a_copy_is_whole_and_never_overwrites(address, tmp_path):
    source = Router(store=tmp_path / "source.db")
    eventful(source)
    waiting = source.decide(SPLIT)
    assert source._store.database.copy_into(Database(address)) == 36
    with pytest.raises(InputError, match="already holds"):
        source._store.database.copy_into(Database(address))
    copied = Router(store=address)
    upkeep.rebuild(copied._store, "text")
    for one in (source, copied):
        one.feedback(waiting.id, truth="Oslo")
    assert state(copied) == state(source)


def test_the_memory_store_is_bounded(monkeypatch):
    monkeypatch.setattr(upkeep, "MEMORY_BOUND", 20)
    router = Router()
    waiting = router.decide(SPLIT)
    decisions = World(a=0.5).play(router, 60)
    assert 20 <= len(rows(router, schema.decisions)) <= 22
    assert counts(router) == {"a": 60}
    assert router.feedback(decisions[-20].id, truth="other", replace=True) == 1
    with pytest.raises(UnknownDecisionError):
        router.feedback(waiting.id, correct=True)


def test_status_keeps_scopes_apart_though_it_reads_them_together(router, monkeypatch):
    monkeypatch.setattr("margin_agents.store.views.AT_ONCE", 2)
    for count in range(1, 6):
        World(a=0.9, b=0.5).play(router, count, scope=f"scope {count}")
    upkeep.reset(router._store, "scope 3", "b")
    scopes = router.status(since="1d").scopes
    assert scopes == [router.status(f"scope {count}", since="1d").scopes[0] for count in range(1, 6)]
    assert [scope.activity.decisions for scope in scopes] == [1, 2, 3, 4, 5]
    assert [len(scope.agents) for scope in scopes] == [2, 2, 1, 2, 2]


def test_the_cache_drops_the_scope_that_was_used_longest_ago(router, monkeypatch):
    monkeypatch.setattr("margin_agents.store.cache.MOST_SCOPES", 2)
    for scope in "abaca":
        World(a=0.9).play(router, 1, scope=scope)
    assert [router._store._cache.last_known(scope) is not None for scope in "abc"] == [True, False, True]
    assert counts(router, "b") == {"a": 1}
