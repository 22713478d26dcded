"""Recorded prose replies, with every reply graded and with thumbs alone. recorded.py has the files' shape.

python -m benchmarks.prose FILE [FILE ...]
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.recorded import auroc, pools, responses
from margin_agents import Router
from margin_agents.evaluation.metrics import ece


def play(pool, tasks, kind, thumbs):
    """Each decision's probability, and whether it was right."""
    router, played = Router(store=":memory:", seed=0), []
    for task in tasks:
        decision = router.decide(responses(task, pool), kind=kind, task=task["text"])
        right = {one.agent: bool(task["replies"][one.agent]["correct"]) for one in decision.responses}
        router.feedback(decision.id, **{"correct": right[decision.agent]} if thumbs else {"outcomes": right})
        played.append((decision.probability, right[decision.agent]))
    return np.array(played).T


def report(path, streams, kind, feedbacks):
    best = [
        max(np.mean([bool(task["replies"][agent]["correct"]) for task in tasks]) for agent in pool)
        for pool, tasks in streams
    ]
    print(f"{Path(path).name}: the best agent is right in {100 * np.mean(best):.1f}")
    for feedback in feedbacks:
        runs = [play(pool, tasks, kind, feedback == "thumbs") for pool, tasks in streams]
        print(
            f"  {feedback}: right in {100 * np.mean([right.mean() for _, right in runs]):.1f}, "
            f"AUROC {np.mean([auroc(*run) for run in runs]):.0f}, ECE {ece(*np.hstack(runs)):.1f}"
        )


if __name__ == "__main__":
    for path in sys.argv[1:]:
        report(path, list(pools(path)), "open", ["every reply graded", "thumbs"])
