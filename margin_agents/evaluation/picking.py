"""Which agents tell most together, picked one by one."""

from collections.abc import Mapping

import numpy as np

from margin_agents.evaluation import calibrators
from margin_agents.evaluation.orders import Schedule
from margin_agents.evaluation.trace import Floats, Ints, Trace

NEWTON_STEPS = 8
NEAR_ACCURACY, NEAR_GAIN = 0.01, 0.25
"""A cheaper agent is preferred within a point of the best, or if it adds all but this share as much."""
WORTH_KEEPING, LUCK = 0.01, 3.0
"""An agent must add this much log-likelihood a task, beyond what luck could add in all."""


def picked(trace: Trace, count: int | None = None) -> list[str]:
    """Start from the agent that is right most often, then add the one that tells most, given the others.

    A run of the learned vote per candidate would take minutes, so one fit of a like model stands in.
    Accuracy is a poor guide: a second agent seldom changes a winner, so a clone would do as well as any.
    Without a `count`, it stops when no agent adds enough.
    """
    correct = np.nan_to_num(trace.grade)
    _, first, answer = np.unique(trace.answer, return_index=True, return_inverse=True)
    support = np.zeros((len(first), len(trace.agents)))
    support[answer, trace.agent] = _fixed_weights(trace)

    def fit(agents: list[int]) -> float:
        return _fit(support[:, agents], trace.task[first], correct[first])

    right = dict(enumerate(np.bincount(trace.agent, correct).tolist()))
    kept = [_cheapest_of_the_best(trace, right, NEAR_ACCURACY * len(trace.tasks))]
    while len(kept) < (count or len(trace.agents)):
        so_far = fit(kept)
        gains = {new: fit([*kept, new]) - so_far for new in right if new not in kept}
        if count is None and max(gains.values()) < LUCK + WORTH_KEEPING * len(trace.tasks):
            break
        kept.append(_cheapest_of_the_best(trace, gains, max(NEAR_GAIN * max(gains.values()), 1)))
    return [trace.agents[agent] for agent in kept]


def _cheapest_of_the_best(trace: Trace, merits: Mapping[int, float], margin: float) -> int:
    near = {
        agent: trace.prices[trace.agents[agent]]
        for agent in merits
        if merits[agent] >= max(merits.values()) - margin
    }
    priced = None not in near.values()
    return min(near, key=lambda agent: (near[agent] if priced else 0, -merits[agent]))


def _fit(support: Floats, task: Ints, right: Floats) -> float:
    """Say how well weighted support tells a task's right answers from the rest, by a conditional logit."""
    starts = np.flatnonzero(np.diff(task, prepend=-1))
    totals = np.add.reduceat(right, starts)[task]
    wanted, counted = right / np.maximum(totals, 1e-300), totals > 0
    weights = np.zeros(support.shape[1])
    for _ in range(NEWTON_STEPS):
        odds = np.exp((support @ weights).clip(-300, 300))
        chances = odds / np.add.reduceat(odds, starts)[task]
        expected = support * (chances * counted)[:, None]
        means = np.add.reduceat(expected, starts)
        curvature = support.T @ expected - means.T @ means + np.eye(len(weights))
        weights += np.linalg.solve(curvature, support.T @ wanted - means.sum(axis=0) - weights)
    return float(wanted @ np.log(chances))


def _fixed_weights(trace: Trace) -> Floats:
    """Weigh a vote by how seldom its agent is wrong at that confidence, which puts all on one scale."""
    (order,) = Schedule(0).orders(range(len(trace.tasks)))
    split = [
        (rows, stream._replace(held_out=len(stream.stated)))
        for rows, stream in calibrators.streams(trace, order, 0, 0)
    ]
    weights: Floats = -np.log1p(-calibrators.calibrated(trace, split, calibrators.histogram).clip(0.01, 0.99))
    return weights
