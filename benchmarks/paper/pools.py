"""The three changing pools of section 9, with MARGIN's calibration and the paper's blend for newcomers.

Each run draws 11 agents and 1,000 tasks. An observation of the paper is read as one task.
"""

import random
from collections import defaultdict

import numpy as np

from margin_agents.evaluation.metrics import ece
from margin_agents.learning.calibration import Settings, Trust

RUNS, AGENTS, TASKS, FOUNDERS = 20, 11, 1000, 4
SEGMENT = 200
CHECKPOINTS = (10, 50, 200)
SETTINGS = Settings()
NEWCOMER_SHRINKAGE = 18
SENIORITY = 100
"""An agent is a newcomer for this many outcomes, beside agents that are at least this many ahead."""


def blended(trust, confidence, pool):
    """Calibrate with a newcomer's factor blended toward that of the established agents."""
    outcomes = trust.overall.outcomes
    seniors = [
        other.factor(confidence, SETTINGS) for other in pool if other.overall.outcomes >= outcomes + SENIORITY
    ]
    if outcomes >= SENIORITY or not seniors:
        return trust.calibrate(confidence, SETTINGS)
    own = outcomes / (outcomes + NEWCOMER_SHRINKAGE)
    return min((own * trust.factor(confidence, SETTINGS) + (1 - own) * np.mean(seniors)) * confidence, 1.0)


class ChangingPool:
    def __init__(self):
        self.agents = {}

    def meet(self, tasks, active):
        """Per active agent, an array of (calibrated, calibrated without the blend, outcome)."""
        seen = defaultdict(list)
        for task in tasks:
            before = dict(self.agents)
            for entry in task:
                if entry.agent in active and entry.correct is not None:
                    trust = before.get(entry.agent) or Trust.new(SETTINGS)
                    alone = trust.calibrate(entry.confidence, SETTINGS)
                    seen[entry.agent].append(
                        (blended(trust, entry.confidence, before.values()), alone, entry.correct)
                    )
                    self.agents[entry.agent] = trust.after(entry.confidence, entry.correct, SETTINGS)
        return {agent: np.array(rows) for agent, rows in seen.items()}


def fits(trace):
    return len(trace.tasks) >= TASKS and len(_regulars(trace)) >= AGENTS


def dropout(trace):
    """Pooled ECE over the 200 tasks before the two most observed agents leave, and the 200 after."""
    errors = []
    for agents, tasks in _runs(trace):
        pool, middle = ChangingPool(), TASKS // 2
        pool.meet(tasks[: middle - SEGMENT], agents)
        before = pool.meet(tasks[middle - SEGMENT : middle], agents)
        staying = sorted(agents, key=lambda agent: pool.agents[agent].overall.outcomes)[:-2]
        errors.append([_pooled(before), _pooled(pool.meet(tasks[middle : middle + SEGMENT], staying))])
    return np.mean(errors, axis=0)


def cold_start(trace):
    """Seven agents join four. By checkpoint and measure, a newcomer's mean (with the blend, without it)."""
    scores = {seen: {"ece": [], "brier": []} for seen in CHECKPOINTS}
    for agents, tasks in _runs(trace):
        pool, middle = ChangingPool(), TASKS // 2
        pool.meet(tasks[:middle], agents[:FOUNDERS])
        joined = pool.meet(tasks[middle : middle + CHECKPOINTS[-1]], agents)
        for agent in agents[FOUNDERS:]:
            for seen, by_measure in scores.items():
                *both, correct = joined[agent][:seen].T
                by_measure["ece"].append([ece(one, correct) for one in both])
                by_measure["brier"].append([100 * np.mean((one - correct) ** 2) for one in both])
    return {seen: {name: np.mean(all_, axis=0) for name, all_ in by.items()} for seen, by in scores.items()}


def rolling(trace):
    """Pooled ECE per 200 tasks. After each, the worst calibrated agent gives way to the longest benched."""
    errors = []
    for agents, tasks in _runs(trace):
        pool, active, benched = ChangingPool(), agents[:-2], agents[-2:]
        for start in range(0, TASKS, SEGMENT):
            seen = pool.meet(tasks[start : start + SEGMENT], active)
            errors.append(_pooled(seen))
            worst = max(seen, key=lambda agent, seen=seen: _pooled({agent: seen[agent]}))
            active[active.index(worst)] = benched.pop(0)
            benched.append(worst)
    return np.reshape(errors, (RUNS, -1)).mean(axis=0)


def _regulars(trace):
    counts = np.bincount(trace.agent)
    return [
        agent for agent, count in zip(trace.agents, counts, strict=True) if count >= 0.9 * len(trace.tasks)
    ]


def _runs(trace):
    for run in range(RUNS):
        draw = random.Random(run)
        yield draw.sample(_regulars(trace), AGENTS), draw.sample(trace.tasks, TASKS)


def _pooled(seen):
    calibrated, _, correct = np.concatenate(list(seen.values())).T
    return ece(calibrated, correct)
