"""Ungraded decisions: which are most worth a person's time, and what the pool would make of them now."""

from collections.abc import Callable
from functools import cache
from random import Random

from margin_agents.answers import Kind
from margin_agents.errors import InputError
from margin_agents.learning import estimates, peers
from margin_agents.router.async_store import AsyncStore
from margin_agents.router.deciding import PendingDecision
from margin_agents.router.options import RouterOptions
from margin_agents.store import DecisionRecord, Store, StoredDecision, views

CANDIDATES = 2000
"""How many of a scope's latest ungraded decisions are weighed."""


def to_review(store: Store, count: int, scope: str | None, random: Random) -> list[StoredDecision]:
    if not (type(count) is int and count >= 0):
        raise InputError(f"Say how many decisions to review with a whole number, not {count!r}.")
    ids, worths = [], []
    for name in store.scopes(scope):
        learner, fitted = store.learner(name), peers.fit(store.observations(name, peers.WINDOW))
        for one in views.waiting(store, name, max(CANDIDATES, count)):
            ids.append(one.id)
            worths.append(estimates.information(learner, fitted.rescored(one.observation)))
    return [one for index in estimates.picks(worths, count, random) for one in store.find("id", ids[index])]


def revoted(store: Store, options: RouterOptions, kind: Kind) -> Callable[[DecisionRecord], DecisionRecord]:
    """Votes anew on a decision's stored answers, with what its scope knows at the first call."""
    standing = cache(AsyncStore(store, options | {"explore": False}).standing)

    def vote(record: DecisionRecord) -> DecisionRecord:
        old = record.decision
        pending = PendingDecision(
            record.task or "", kind, old.scope, old.key, None, options, old.audit, record.digest
        )
        return pending.revote(record, standing(old.scope))

    return vote
