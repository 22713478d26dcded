"""What the pool would make of a stored decision now."""

from collections.abc import Callable
from functools import cache

from margin_agents.answers import Kind
from margin_agents.router.decide import PendingDecision
from margin_agents.router.options import RouterOptions
from margin_agents.router.scopes import AsyncStore
from margin_agents.store import DecisionRecord, Store


def revoted(store: Store, options: RouterOptions, kind: Kind) -> Callable[[DecisionRecord], DecisionRecord]:
    """Votes anew on a decision's stored answers, with what its scope knows at the first call."""
    scopes = AsyncStore(store, options | {"explore": False})
    state = cache(scopes.state)

    def vote(record: DecisionRecord) -> DecisionRecord:
        old = record.decision
        pending = PendingDecision(
            record.task or "", kind, old.scope, old.key, None, options, old.audit, record.digest
        )
        now = state(old.scope)
        pending.consult(scopes.students)
        return pending.revote(record, now)

    return vote
