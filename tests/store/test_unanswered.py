"""Asks that got no answer are kept for a while, under the same rules as decisions."""

import time

import pytest

from margin_agents import NoAnswerError, Router
from margin_agents.store import upkeep, views
from tests.support.agents import Puppet, pool


def fail(router, task, **options):
    with pytest.raises(NoAnswerError):
        router.ask(task, **options)


def kept(router):
    return list(views.newest_unanswered(router._store, "text", None, 2))


def failing(address, **options):
    return Router(pool(Puppet("a", ValueError("Secret error"))), store=address, **options)


def test_their_text_is_kept_only_on_request(tmp_path):
    fail(router := failing(tmp_path / "margin.db"), "Secret task", key="k")
    assert [(ask.key, ask.task, ask.failures[0].cause) for ask in kept(router)] == [("k", None, "error")]
    assert not any(b"Secret" in path.read_bytes() for path in tmp_path.glob("margin.db*"))


def test_they_are_bounded_forgotten_and_pruned(address, monkeypatch):
    monkeypatch.setattr("margin_agents.store.store.MOST_UNANSWERED", 3)
    router = failing(address, store_text=True)
    for name in "abcd":
        fail(router, f"Task {name}", key=name, user=name)
    assert [ask.task for ask in kept(router)] == ["Task d", "Task c", "Task b"]
    router.forget(user="d")
    router.forget(key="b")
    assert [ask.task for ask in kept(router)] == ["Task c"]
    upkeep.prune(router._store, "text", time.time())
    assert kept(router) == []
