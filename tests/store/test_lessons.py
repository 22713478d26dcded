"""Hints and verdicts in the log: the learner follows from them, whatever happens to the store."""

import time

import pytest

from margin_agents import Router
from margin_agents.learning.learner import Learner
from margin_agents.router import store_of
from margin_agents.store import upkeep
from margin_agents.store.codec.learners import learner_text
from tests.support.released import connected, write_format
from tests.support.simulation import World, responses
from tests.support.teaching import KINDS, POOL, learner_of, with_thumbs


def state(router):
    return learner_text(learner_of(router))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_live_learner_is_the_one_that_the_log_gives(tmp_path, short_checkpoints, kind):
    router = Router(store=tmp_path / "m.db")
    KINDS[kind](router, 75)
    live, status = state(router), router.status()
    assert learner_of(router).hints or kind == "runs"
    assert state(Router(store=tmp_path / "m.db")) == live
    upkeep.rebuild(store_of(router), "text")
    assert (state(router), router.status()) == (live, status)
    upkeep.prune(store_of(router), "text", time.time(), pause=0)
    upkeep.rebuild(store_of(router), "text")
    assert state(router) == live


@pytest.mark.slow
def test_forgetting_takes_hints_and_verdicts_along(router):
    KINDS["a judge and complaints"](router, 60, user="ann")
    assert learner_of(router).hints.keys() == {"judge", "silence"}
    assert router.forget(user="ann") == 60
    learner, [scope] = learner_of(router), router.status().scopes
    assert (learner.outcomes, learner.hints, learner.agents, scope.checks) == (0, {}, {}, [])
    assert (scope.activity.graded, scope.activity.presumed, scope.activity.accuracy) == (0, 0, None)


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
def test_no_event_holds_a_judged_reply(router, address):
    given = responses(a="A secret reply.", b="Another one.")
    router.feedback(router.decide(given, kind="open", judges=[lambda task, answer: True]).id, correct=False)
    with connected(address) as connection:
        events = connection.exec_driver_sql("SELECT * FROM margin_events ORDER BY number").all()
    assert [event.type for event in events] == ["hint", "outcome", "verdict"] and "secret" not in str(events)


def test_contradicting_a_verifier_learns_only_the_latest_events_again(monkeypatch):
    router = Router(verifier=lambda task, answer: answer == "right")
    last = with_thumbs(router, 40)[-1]
    learned, learn = [], Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *args: (learned.append(args), learn(*args)))
    router.feedback(last.id, correct=False)
    assert len(learned) == 1


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
def test_a_recent_learner_is_not_used_after_another_process_corrected_its_past(router, address):
    decisions = World(**POOL).play(router, 10)
    Router(store=address).feedback(decisions[2].id, truth="wrong", replace=True)
    router.feedback(decisions[8].id, truth="wrong", replace=True)
    live = state(router)
    upkeep.rebuild(store_of(router), "text")
    assert state(router) == live


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_a_person_outranks_a_verifier_in_a_store_of_the_first_release(address):
    write_format(1, address)
    router = Router(store=address)
    before = router.status("choice").scopes[0].outcomes
    assert router.feedback(key="verified", correct=False) == 1
    assert router.decisions("verified")[0].winner.grade == 0
    assert router.status("choice").scopes[0].outcomes == before
    router.close()
