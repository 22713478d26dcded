"""Made-up agents that read invoices, each with its own weak field."""

import json
import random

from margin_agents import Response
from margin_agents.feedback.corrected import corrected_record


def replies(**records):
    return [Response(agent=agent, answer=json.dumps(record)) for agent, record in records.items()]


def as_corrected(router, decision):
    (stored,) = router._store.find("id", decision.id)
    return corrected_record(stored.record, stored.grades).value


def invoices(count, seed=0, **errors):
    """Yields a truth and the responses. `errors` has each agent's chance of getting each field wrong."""
    rng = random.Random(seed)
    for _ in range(count):
        truth = {name: rng.randrange(10**6) for name in ("number", "date", "total")}
        records = {
            agent: {
                name: rng.random() if rng.random() < own.get(name, 0.1) else truth[name] for name in truth
            }
            for agent, own in errors.items()
        }
        yield truth, replies(**records)


def taught(router, count, **errors):
    """Each decision, with its truth."""
    played = []
    for truth, responses in invoices(count, **errors):
        played.append((router.decide(responses, per_field=True), truth))
        router.feedback(played[-1][0].id, truth=truth)
    return played
