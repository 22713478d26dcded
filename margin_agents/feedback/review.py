"""Which ungraded decisions are most worth a person's time."""

from random import Random

from margin_agents.errors import InputError
from margin_agents.learning import estimates
from margin_agents.learning.agents import dawid_skene
from margin_agents.store import Store, StoredDecision, views

CANDIDATES = 2000
"""How many of a scope's latest ungraded decisions are weighed."""


def to_review(store: Store, count: int, scope: str | None, random: Random) -> list[StoredDecision]:
    if not (type(count) is int and count >= 0):
        raise InputError(f"Say how many decisions to review with a whole number, not {count!r}.")
    ids, worths = [], []
    for name in store.scopes(scope):
        learner, fitted = store.learner(name), dawid_skene.fit(store.observations(name, dawid_skene.WINDOW))
        for one in views.waiting(store, name, max(CANDIDATES, count)):
            ids.append(one.id)
            worths.append(learner.predict(fitted.rescored(one.observation)).information())
    return [one for index in estimates.picks(worths, count, random) for one in store.find("id", ids[index])]
