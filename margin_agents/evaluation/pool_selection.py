"""Which few agents are worth paying for: picked on half of the tasks, and judged on the other half."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from margin_agents._util.options import completed
from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.evaluation.experiments import Progress, described, prepared, ticker, with_verdict
from margin_agents.evaluation.metrics import Bootstrap, Estimate, points
from margin_agents.evaluation.picking import picked
from margin_agents.evaluation.prequential import play
from margin_agents.evaluation.results import Kept, Spending
from margin_agents.evaluation.scoring import comparison, figures, notes_on
from margin_agents.evaluation.trace import Ints, Trace
from margin_agents.learning.policy import Policy, VoteRule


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
        right[name] = np.zeros(len(trace.tasks))  # A task that none of them answered counts as wrong.
        orders = schedule.orders(range(start), range(start, len(places)))
        for order in orders:
            grades = play(pool, order, policy, tick).right[vote]
            right[name][places[order.tasks]] += np.nan_to_num(grades) / len(orders)
        prices = [trace.prices[agent] for agent in members]
        spent[name] = Spending(calls=len(members), cost=None if None in prices else sum(filter(None, prices)))
    judged = len(trace.tasks) - half
    bootstrap = Bootstrap(judged, seed)
    draws = {name: points(bootstrap.sums(grades[half:]), np.array(judged)) for name, grades in right.items()}
    leads = {name: Estimate.of((draws["kept"] - draws[name]).round(9)) for name in ("all", "best_agent")}
    result = Kept(
        **described(replace(trace, tasks=trace.tasks[half:]), schedule),
        **figures({"accuracy": {name: Estimate.of(resampled) for name, resampled in draws.items()}}),
        kept=kept,
        best_agent=kept[0],
        pool_size=len(trace.agents),
        picked_on=half,
        spending=spent,
        kept_against={name: comparison(name, lead, judged) for name, lead in leads.items()},
        notes=notes_on(trace),
    )
    return with_verdict(result)


def _answered(trace: Trace, agents: Sequence[str]) -> Ints:
    return np.unique(trace.task[np.isin(trace.agent, [trace.agents.index(agent) for agent in agents])])
