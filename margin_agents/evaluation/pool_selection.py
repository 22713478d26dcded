"""Which few agents are worth paying for: picked on half of the tasks, and judged on the other half."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from margin_agents._util.options import completed
from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.evaluation import calibrators
from margin_agents.evaluation.experiments import Progress, described, prepared, ticker, with_verdict
from margin_agents.evaluation.metrics import Bootstrap, Estimate, points
from margin_agents.evaluation.orders import Schedule
from margin_agents.evaluation.prequential import play
from margin_agents.evaluation.results import Kept, Spending
from margin_agents.evaluation.scoring import comparison, figures, notes_on
from margin_agents.evaluation.trace import Floats, Ints, Trace
from margin_agents.learning.policy import Policy, VoteRule

NEWTON_STEPS = 8
NEAR_ACCURACY, NEAR_GAIN = 0.01, 0.25
"""A cheaper agent is preferred within a point of the best, or if it adds all but this share as much."""


def keep(
    trace: Trace | StrPath,
    count: int,
    *,
    agents: Collection[str] = (),
    shuffles: int | None = None,
    delay: int = 0,
    vote: VoteRule = "learned",
    audit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Kept:
    """Pick the `count` agents that do best together, and see what that gives up against the whole pool."""
    policy = completed(Policy, {"vote": vote, "audit": audit})
    trace, schedule = prepared(trace, agents, shuffles, delay, audit, seed)
    trace = replace(
        trace, tasks=[trace.tasks[task] for task in schedule.orders(range(len(trace.tasks)))[0].tasks]
    )
    half = len(trace.tasks) // 2
    if not half:
        raise InputError(f"{trace.name} has one task, and picking and judging need some each. Record more.")
    picking = replace(trace, tasks=trace.tasks[:half])
    if not (type(count) is int and 1 <= count <= len(picking.agents)):
        raise InputError(f"Keep from 1 to {len(picking.agents)} agents, not {count!r}.")
    kept = picked(picking, count)
    pools = {"kept": kept, "all": trace.agents, "best_agent": kept[:1]}
    tick = ticker(progress, len(pools) * max(schedule.shuffles, 1) * len(trace.tasks))
    right, spent = {}, {}
    for name, members in pools.items():
        pool, places = trace.of_agents(members), _answered(trace, members)
        start = int(np.searchsorted(places, half))
        right[name] = np.zeros(len(trace.tasks))  # a task that none of them answered counts as wrong
        orders = schedule.orders(range(start), range(start, len(places)))
        for order in orders:
            grades = play(pool, order, policy, tick).right[vote]
            right[name][places[order.tasks]] += np.nan_to_num(grades) / len(orders)
        prices = [trace.prices[agent] for agent in members]
        spent[name] = Spending(calls=len(members), cost=None if None in prices else sum(filter(None, prices)))
    judged = len(trace.tasks) - half
    bootstrap = Bootstrap(judged, seed)
    draws = {name: points(bootstrap.sums(one[half:]), np.array(judged)) for name, one in right.items()}
    leads = {name: Estimate.of((draws["kept"] - draws[name]).round(9)) for name in ("all", "best_agent")}
    result = Kept(
        **described(replace(trace, tasks=trace.tasks[half:]), schedule),
        **figures({"accuracy": {name: Estimate.of(one) for name, one in draws.items()}}),
        kept=kept,
        best_agent=kept[0],
        pool_size=len(trace.agents),
        picked_on=half,
        spending=spent,
        kept_against={name: comparison(name, lead, judged) for name, lead in leads.items()},
        notes=notes_on(trace),
    )
    return with_verdict(result)


def picked(trace: Trace, count: int) -> list[str]:
    """Start from the agent that is right most often, then add the one that tells most, given the others.

    A run of the learned vote per candidate would take minutes, so one fit of a like model stands in.
    Accuracy is a poor guide: a second agent seldom changes a winner, so a clone would do as well as any.
    """
    correct = np.nan_to_num(trace.grade)
    _, first, answer = np.unique(trace.answer, return_index=True, return_inverse=True)
    support = np.zeros((len(first), len(trace.agents)))
    support[answer, trace.agent] = _fixed_weights(trace)

    def fit(agents: list[int]) -> float:
        return _fit(support[:, agents], trace.task[first], correct[first])

    right = dict(enumerate(np.bincount(trace.agent, correct).tolist()))
    kept = [_cheapest_of_the_best(trace, right, NEAR_ACCURACY * len(trace.tasks))]
    while len(kept) < count:
        so_far = fit(kept)
        gains = {new: fit([*kept, new]) - so_far for new in right if new not in kept}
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
    """How well weighted support tells a task's right answers from the rest, by a conditional logit."""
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
    """By how seldom the agent is wrong at that confidence, which puts stated confidences on one scale."""
    (order,) = Schedule(0).orders(range(len(trace.tasks)))
    split = [
        (rows, stream._replace(held_out=len(stream.stated)))
        for rows, stream in calibrators.streams(trace, order, 0, 0)
    ]
    weights: Floats = -np.log1p(-calibrators.calibrated(trace, split, calibrators.histogram).clip(0.01, 0.99))
    return weights


def _answered(trace: Trace, agents: Sequence[str]) -> Ints:
    return np.unique(trace.task[np.isin(trace.agent, [trace.agents.index(agent) for agent in agents])])
