"""Slow work holds no lock. Each test stops such work halfway, and does other work meanwhile."""

import asyncio
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from margin_agents import Agent, FeedbackConflictError, Kind, Router, StoreError, UnknownDecisionError
from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.calibration import Settings
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import ANY_VERSION, Observation
from margin_agents.router.shadows import add_late
from margin_agents.store import database, rollups, shortcut, upkeep
from margin_agents.store.cache import LearnerCache
from margin_agents.store.codec.learners import learner_text
from margin_agents.store.schema import checkpoints
from tests.store.test_rollups import check
from tests.support.postgres import pgbouncer
from tests.support.released import connected, everything
from tests.support.simulation import World, counts, responses

pytestmark = pytest.mark.usefixtures("short_checkpoints")
PATIENCE = 30


class Pause:
    """Stops the work that it runs, at the `nth` time that this calls it."""

    def __init__(self, nth=1):
        self._left, self._reached, self._over, self._thread = nth, threading.Event(), threading.Event(), None

    def __call__(self):
        if threading.current_thread() is self._thread:
            self._left -= 1
            if self._left == 0:
                self._reached.set()
                assert self._over.wait(PATIENCE), "the other work was held up"

    @contextmanager
    def during(self, work):
        def run():
            self._thread = threading.current_thread()
            return work()

        with ThreadPoolExecutor(1) as threads:
            result = threads.submit(run)
            try:
                assert self._reached.wait(PATIENCE)
                yield result
            finally:
                self._over.set()


@pytest.fixture
def learning(monkeypatch):
    """Makes a pause that comes at the nth lesson."""

    def make(nth):
        pause, learn = Pause(nth), Learner.learn
        monkeypatch.setattr(Learner, "learn", lambda *arguments: pause() or learn(*arguments))
        return pause

    return make


def thumbed(router, count):
    world, decisions = World(a=0.9, b=0.6, c=0.5), []
    for _ in range(count):
        decisions.append(router.decide(world.responses()))
        router.feedback(decisions[-1].id, correct=decisions[-1].answer == "right")
    return decisions


def assert_learned_as_logged(router):
    """Both the state and the checkpoints, from which a correction of the latest outcome starts."""
    store, [latest] = router._store, thumbed(router, 1)
    before = learner_text(store.learner("text"))
    router.feedback(latest.id, truth="other", replace=True)
    router.feedback(latest.id, correct=latest.answer == "right", replace=True)
    assert learner_text(store.learner("text")) == before
    upkeep.rebuild(store, "text")
    assert learner_text(store.learner("text")) == before


class Slow(Kind):
    name = "slow"

    def __init__(self):
        self.pause = Pause()

    def same(self, first, second):
        self.pause()
        return first == second


def test_a_slow_comparison_holds_up_nobody(router):
    decision = router.decide(responses(a="x"), kind=(kind := Slow()))
    with kind.pause.during(lambda: router.feedback(decision.id, truth="x")) as news:
        World(a=0.5).play(router, 2, scope="slow")
        World(a=0.5).play(router, 2, scope="other")
    assert (news.result(), counts(router, "slow")) == (1, {"a": 3})


def test_feedback_that_gets_in_during_a_comparison_is_not_overwritten(router):
    decision = router.decide(responses(a="x"), kind=(kind := Slow()))
    with kind.pause.during(lambda: router.feedback(decision.id, truth="x")) as news:
        router.feedback(decision.id, correct=False)
    assert isinstance(news.exception(), FeedbackConflictError)
    assert counts(router, "slow") == {"a": 1}


def test_a_decision_that_is_pruned_during_a_comparison_is_unknown(router):
    decision = router.decide(responses(a="x"), kind=(kind := Slow()))
    with kind.pause.during(lambda: router.feedback(decision.id, truth="x")) as news:
        assert upkeep.prune(router._store, "slow", time.time()) == 1
    assert isinstance(news.exception(), UnknownDecisionError)


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("work", "meanwhile"),
    [("correction", one) for one in ("outcomes", "older", "newer", "reset", "prune", "forget")]
    + [("rebuild", "older")],
)
def test_relearning_takes_in_all_that_happens_meanwhile(router, learning, work, meanwhile):
    store, early, cut = router._store, thumbed(router, 9), time.time()
    mine, *late = thumbed(router, 14)
    slow = {
        "correction": lambda: router.feedback(mine.id, truth="other", replace=True),
        "rebuild": lambda: upkeep.rebuild(store, "text"),
    }
    with learning(nth=12).during(slow[work]) as result:
        World(a=0.5).play(router, 1, scope="other")
        if meanwhile in ("older", "prune"):
            router.feedback(early[1].id, truth="other", replace=True)
        {
            "outcomes": lambda: thumbed(router, 16),
            "older": lambda: None,
            "newer": lambda: router.feedback(late[1].id, truth="other", replace=True),
            "reset": lambda: upkeep.reset(store, "text", "b"),
            "prune": lambda: upkeep.prune(store, "text", cut),
            "forget": lambda: router.forget(early[1].id),
        }[meanwhile]()
    assert result.result()
    assert counts(router)["a"] == {"outcomes": 39, "forget": 22}.get(meanwhile, 23)
    assert_learned_as_logged(router)


@pytest.mark.parametrize("work", ["correction", "prune"])
def test_work_that_began_at_a_wrong_checkpoint_does_not_undo_a_rebuild(router, learning, work):
    store, decisions, cut = router._store, thumbed(router, 10), time.time()
    with store.database.transaction() as connection:
        wrong = {"learner": learner_text(Learner(Roster(Settings(), {}, 1000)))}
        # A prune's first step has something to learn only if the checkpoint lies before that step's end.
        wrong["number"] = 1 if work == "prune" else 7
        connection.execute(checkpoints.update().where(checkpoints.c.number == 7).values(wrong))
    store._cache = LearnerCache()  # Otherwise a correction would begin at a recent learner.
    slow = {
        "correction": lambda: router.feedback(decisions[-1].id, truth="other", replace=True),
        "prune": lambda: upkeep.prune(store, "text", cut),
    }
    with learning(nth=2).during(slow[work]) as result:
        upkeep.rebuild(store, "text")
    assert result.result()
    assert store.learner("text").outcomes == 10
    assert_learned_as_logged(router)


def test_feedback_that_comes_while_its_decision_is_being_forgotten_teaches_nothing(router, learning):
    thumbed(router, 5)
    waiting = router.decide(responses(a="x"), user="ann")
    with learning(nth=2).during(lambda: router.forget(user="ann")) as erased:
        assert router.feedback(waiting.id, correct=True) == 1
        thumbed(router, 3)
    assert (erased.result(), counts(router)["a"]) == (1, 8)
    assert_learned_as_logged(router)


@pytest.mark.parametrize("address", ["postgresql"], indirect=True)
@pytest.mark.parametrize("meanwhile", ["outcome", "late answer", "prune", "newer format"])
def test_an_outcome_that_was_learned_without_a_lock_is_not_saved_over_a_change(
    router, address, learning, meanwhile, monkeypatch
):
    monkeypatch.setattr(rollups, "FOLD_EVERY", 10**9)
    thumbed(router, 1)
    decision, other = router.decide(responses(a="x")), Router(store=address)
    with learning(nth=1).during(lambda: router.feedback(decision.id, correct=True)) as news:
        if meanwhile == "outcome":
            thumbed(other, 1)
        elif meanwhile == "late answer":
            add_late(other._store, other._store.find("id", decision.id)[0].record, *responses(b="x"), 0, {})
        elif meanwhile == "prune":
            upkeep.prune(other._store, "text", time.time())
        else:
            with connected(address) as connection:
                connection.exec_driver_sql("UPDATE margin_format SET version = version + 1")
    if error := {"prune": UnknownDecisionError, "newer format": StoreError}.get(meanwhile):
        assert isinstance(news.exception(), error)
        assert decision.id not in str(everything(address)["margin_events"])
    else:
        assert (news.result(), counts(router)["a"]) == (1, 3 if meanwhile == "outcome" else 2)
        check(router._store)
        assert_learned_as_logged(router)


@pytest.mark.parametrize("address", ["postgresql"], indirect=True)
@pytest.mark.parametrize("then", ["read", "prune", "forget"])
def test_a_streak_of_feedback_leaves_others_to_learn_its_end_from_the_log(router, address, then, monkeypatch):
    monkeypatch.setattr(rollups, "FOLD_EVERY", 10**9)
    monkeypatch.setattr(shortcut, "STREAK_SECONDS", 1000)
    monkeypatch.setattr(shortcut, "SAVE_EVERY", 4)
    *_, last = thumbed(router, 14)
    with connected(address) as connection:
        assert connection.exec_driver_sql("SELECT unlearned FROM margin_scopes").scalar() > 0
    learned, other = learner_text(router._store.learner("text")), Router(store=address)
    if then == "forget":
        other.forget(last.id)
    else:
        assert then == "read" or upkeep.prune(other._store, "text", time.time()) == 14
        assert learner_text(Router(store=address)._store.learner("text")) == learned
    assert counts(router)["a"] == (13 if then == "forget" else 14)
    assert_learned_as_logged(other)


@pytest.mark.parametrize("address", ["postgresql"], indirect=True)
def test_a_first_outcome_takes_two_trips_to_postgresql(router, monkeypatch):
    monkeypatch.setattr(rollups, "FOLD_EVERY", 10**9)
    monkeypatch.setattr("margin_agents.store.engines.TRUSTED_SECONDS", 1000)
    thumbed(router, 25)  # The first outcomes, and then one in several, also fit who reports.
    decision, sent, execute = router.decide(responses(a="x")), [], psycopg.Cursor.execute
    monkeypatch.setattr(psycopg.Cursor, "execute", lambda *given: sent.append(given) or execute(*given))
    assert (router.feedback(decision.id, truth="x"), len(sent)) == (1, 2)


def test_a_decision_that_is_pruned_during_its_correction_is_unknown(router, learning):
    first, *_ = thumbed(router, 10)
    with learning(nth=3).during(lambda: router.feedback(first.id, truth="other", replace=True)) as news:
        upkeep.prune(router._store, "text", time.time())
    assert isinstance(news.exception(), UnknownDecisionError)
    assert_learned_as_logged(router)


@pytest.mark.parametrize("busy", [False, True])
def test_an_import_is_learned_before_it_takes_the_lock(router, learning, busy):
    trace = [(Observation((Vote("a", 0, 0.8, version=ANY_VERSION),)), Grades({"a": 1}))] * 10
    with learning(nth=5).during(lambda: router._store.warm_start("text", trace)):
        World(a=0.5).play(router, 2, scope="text" if busy else "other")
    assert counts(router) == {"a": 10 + 2 * busy}
    assert_learned_as_logged(router)


def test_threads_that_correct_and_grade_at_once_leave_what_the_log_says(router):
    decisions = thumbed(router, 16)

    def work(seed):
        for decision in random.Random(seed).sample(decisions, 3):
            router.feedback(decision.id, truth=str(seed), replace=True)
            thumbed(router, 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert counts(router)["a"] == 28
    assert_learned_as_logged(router)


async def test_feedback_that_waits_for_one_scope_holds_up_no_ask_and_no_other_scope(postgres):
    address = postgres.new_database()
    router = Router([Agent(lambda messages: "Answer: x", name="a")], store=address)
    ids = [router.decide(responses(a="x"), scope="locked").id for _ in range(40)]
    with connected(address) as other_worker:
        other_worker.exec_driver_sql("SELECT * FROM margin_scopes FOR UPDATE")
        waiting = asyncio.gather(*(router.afeedback(one, correct=True) for one in ids))
        await asyncio.sleep(0.3)
        async with asyncio.timeout(PATIENCE):
            await router.aask("?", scope="locked")
            assert await router.afeedback((await router.aask("?")).id, correct=True) == 1
        assert not waiting.done()
    assert await waiting == [1] * 40


def test_it_works_behind_pgbouncers_transaction_pooling(postgres, tmp_path):
    with pgbouncer(postgres.new_database()) as address:
        routers = [Router(store=address) for _ in range(2)]
        for router in routers * 2:
            decisions = thumbed(router, 8)
            router.feedback(decisions[0].id, truth="other", replace=True)
        assert counts(routers[0])["a"] == 32


def test_a_locked_file_is_not_taken_for_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    router = Router(store=tmp_path / "margin.db")
    with closing(sqlite3.connect(tmp_path / "margin.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="keeps a transaction open"):
            router.decide(responses(a="x"))
