"""Traces whose truth is known by construction."""

import random

from margin_agents.evaluation.trace import Entry, Trace


def made_up(accuracies, tasks=300, *, seed=0, group="", costs=None, wrong_answers=50):
    """Agents err independently, and state about 90% whatever their accuracy."""
    draw, made = random.Random(seed), []
    for task in range(tasks):
        entries = []
        for agent, accuracy in sorted(accuracies.items()):
            right = draw.random() < accuracy
            answer = "truth" if right else f"wrong{draw.randrange(wrong_answers)}"
            stated, cost = draw.choice([0.85, 0.9, 0.95]), costs and costs[agent]
            entries.append(Entry(f"{group}{task}", agent, stated, float(right), answer, group, cost=cost))
        made.append(entries)
    return Trace("made up", made)


def joined(*traces):
    return Trace("joined", [task for trace in traces for task in trace.tasks])
