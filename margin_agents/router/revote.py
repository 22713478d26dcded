"""What the pool would make of a stored decision now."""

from collections.abc import Callable
from functools import cache

from margin_agents.answers import Kind
from margin_agents.router.decide import PendingDecision
from margin_agents.router.router import Router, scopes_of
from margin_agents.store import DecisionRecord


def revoted(router: Router, kind: Kind) -> Callable[[DecisionRecord, str], DecisionRecord]:
    """Make a function that votes anew on a decision's answers, by what its scope knew at the first call."""
    scopes, options = scopes_of(router), router.options
    state = cache(lambda scope: scopes.state(scope)._replace(may_explore=False))

    def vote(record: DecisionRecord, task: str) -> DecisionRecord:
        old = record.decision
        pending = PendingDecision(
            record.task or task,
            kind,
            old.scope,
            old.key,
            None,
            options,
            old.audit,
            record.digest,
            record.digests,
        )
        now = state(old.scope)
        pending.consult(scopes.students)
        return pending.revote(record, now)

    return vote
