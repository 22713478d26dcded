"""Which ungraded decisions are most worth a person's time."""

from random import Random

from margin_agents.errors import InputError
from margin_agents.learning import estimates
from margin_agents.learning.agents import dawid_skene
from margin_agents.store import Store, StoredDecision, views

CANDIDATES = 2000
"""So many of a scope's latest ungraded decisions are weighed."""


def to_review(
    store: Store, count: int, scope: str | None, random: Random, *, needs_task: bool = False
) -> list[StoredDecision]:
    """A program can look a task up by its key. A person `needs_task` to be stored, or has nothing to read."""
    if not (type(count) is int and count >= 0):
        raise InputError(f"Say how many decisions to review with a whole number, not {count!r}.")
    ids, worths = [], []
    for name in store.scopes(scope):
        learner, fitted = store.learner(name), dawid_skene.fit(store.observations(name, dawid_skene.WINDOW))
        waiting = views.waiting(store, name, max(CANDIDATES, count))
        if needs_task:
            readable = views.with_a_task(store, [decision.id for decision in waiting])
            waiting = [decision for decision in waiting if decision.id in readable]
        for decision in waiting:
            ids.append(decision.id)
            worths.append(learner.predict(fitted.rescored(decision.observation)).information())
    return [
        found for index in estimates.picks(worths, count, random) for found in store.find("id", ids[index])
    ]


def any_waiting(store: Store, scope: str) -> bool:
    return bool(views.waiting(store, scope, 1))
