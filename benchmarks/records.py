"""Recorded extractions, merged field by field and voted on whole. recorded.py has the files' shape.

    python -m benchmarks.records FILE [FILE ...]

A field counts only at the truth's own place in a list, which is stricter than our grading.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.recorded import auroc, pools, responses
from margin_agents import NoAnswerError, Router
from margin_agents.answers.comparison.fields.values import leaves, spelling
from margin_agents.evaluation.metrics import ece


def marks(answer, truth):
    """By path, whether the answer has each of the truth's fields right."""
    given = {}
    with suppress(TypeError, ValueError):
        given = dict(leaves(json.loads(answer)))
    return {path: spelling(given.get(path)) == spelling(leaf) for path, leaf in leaves(truth)}


def share(answer, truth):
    return 100 * np.mean(list(marks(answer, truth).values()))


def play(pool, tasks, per_field):
    """The mean share of right fields, and probabilities beside outcomes for fields and for records."""
    router, shares, fields, records = Router(store=":memory:", seed=0), [], [], []
    for task in tasks:
        try:
            decision = router.decide(responses(task, pool), kind="json", per_field=per_field)
        except NoAnswerError:
            shares.append(0)
            continue
        right = marks(decision.answer, task["truth"])
        shares.append(share(decision.answer, task["truth"]))
        fields += [(one.probability, right[one.path]) for one in decision.fields if one.path in right]
        records.append((decision.probability, all(right.values())))
        router.feedback(decision.id, truth=task["truth"])
    return np.mean(shares), np.array(fields).T, np.array(records).T


def report(path):
    streams = list(pools(path))
    best = [
        max(
            np.mean([share(task["replies"][agent]["answer"], task["truth"]) for task in tasks])
            for agent in pool
        )
        for pool, tasks in streams
    ]
    whole = [play(*stream, per_field=False)[0] for stream in streams]
    shares, fields, records = zip(*(play(*stream, per_field=True) for stream in streams), strict=True)
    best, whole, merged = map(np.mean, (best, whole, shares))
    print(f"{path.name}: best agent {best:.1f}, whole {whole:.1f}, merged {merged:.1f}")
    for name, runs in (("a field", fields), ("the record", records)):
        print(
            f"  {name}: AUROC {np.mean([auroc(*run) for run in runs]):.0f}, ECE {ece(*np.hstack(runs)):.1f}"
        )


if __name__ == "__main__":
    for given in sys.argv[1:]:
        report(Path(given))
