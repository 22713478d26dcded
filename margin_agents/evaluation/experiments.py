"""The paper's evaluation: selection and convergence (section 7), and shift (section 6)."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, TypeVar, Unpack

import numpy as np

from margin_agents._util.options import completed, listing
from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.evaluation import calibrators, choices
from margin_agents.evaluation.files import read_trace
from margin_agents.evaluation.metrics import Bootstrap, ece
from margin_agents.evaluation.orders import Order, Schedule
from margin_agents.evaluation.picking import picked
from margin_agents.evaluation.prequential import Run, play
from margin_agents.evaluation.report import text
from margin_agents.evaluation.results import Coverage, Kept, Replay, Shift, Spending
from margin_agents.evaluation.scoring import Scoreboard, binned, comparison, reliability
from margin_agents.evaluation.trace import Flags, Floats, Trace
from margin_agents.learning.policy import Policy, StrategyName
from margin_agents.learning.routing.strategies import STRATEGIES, strategy_of

Progress = Callable[[float], object]
"""It is told the share of the work that is done."""
AnyResult = TypeVar("AnyResult", Replay, Shift, Kept)

SHUFFLES, SHIFT_SHUFFLES = 3, 10
MANY_ROWS = 20_000
"""From here on, order matters little and a run of the learner takes long, so the default is one shuffle."""
CHECKPOINTS = (10, 30, 50, 100)
COLD_STARTS = 20


@listing(Policy)
def replay(
    trace: Trace | StrPath,
    *,
    agents: Collection[str] = (),
    shuffles: int | None = None,
    delay: int = 0,
    seed: int = 0,
    progress: Progress | None = None,
    **policy: Unpack[Policy],
) -> Replay:
    """Play a trace from a cold start, to see whether the pool beats its best agent.

    The arguments are the command's options, and `progress` is a function that is told how far it is. The
    result's `model_dump()` is what `--json` prints. See docs/replay.md.
    """
    policy = completed(Policy, policy)
    vote, strategy, max_error = policy["vote"], policy["strategy"], policy["max_error"]
    trace, schedule = prepared(trace, agents, shuffles, delay, policy["audit"], seed)
    count, everyone = len(trace.tasks), policy | {"strategy": "all", "cost_target": None}
    strategies = _strategies(trace, policy)
    orders = schedule.orders(range(count))
    restarts = replace(schedule, shuffles=schedule.shuffles and max(schedule.shuffles, COLD_STARTS))
    openings = [order.first(CHECKPOINTS[-1]) for order in restarts.orders(range(count))]
    passes = len(orders) * (1 + len(strategies))
    tick = ticker(progress, passes * count + sum(len(order.tasks) for order in openings))
    bootstrap, chosen = Bootstrap(count, seed), choices.baselines(trace)
    convergence = _convergence(
        trace, openings, [play(trace, opening, everyone, tick) for opening in openings], chosen
    )
    board, runs = Scoreboard(trace, bootstrap, count // 2, count // 2), []
    for order in orders:
        runs.append(play(trace, order, everyone, tick))
        board.add(order, runs[-1].calibrated)
    chosen |= {rule: choices.of_runs(trace, runs, rule) for rule in runs[0].chosen}
    pool: str = vote
    best = choices.best_agent(trace)
    of_best = trace.seconds[trace.agent == trace.agents.index(best)].mean()
    alone = Spending(calls=1, cost=trace.prices[best], seconds=None if np.isnan(of_best) else of_best)
    spent = {"best_agent": alone, pool: spending(trace, runs)}
    for name in strategies:
        options: Policy = policy if name == strategy else {**everyone, "strategy": name}
        played = [play(trace, order, options, tick) for order in orders]
        chosen[name], spent[name] = choices.of_runs(trace, played, vote), spending(trace, played)
        if name == strategy:
            pool, runs = name, played
    chosen["oracle"] = chosen.pop("oracle")
    fields = board.fields(
        accuracy={name: choices.accuracy(trace, bootstrap, choice) for name, choice in chosen.items()}
    )
    right = np.array([run.right[vote] for run in runs])
    sure, known = (
        np.array([run.probability for run in runs]),
        ~np.isnan([trace.correct[run.chosen[vote]] for run in runs]),
    )
    answered, by_run = ~np.array([run.abstained for run in runs]), 100 * np.nan_to_num(right).mean(axis=1)
    # A merged record's probability is that all of it is right.
    right = np.where([trace.by_field[order.tasks] for order in orders], np.floor(right), right)
    fields["reliability"]["pool"] = reliability(binned(sure[known], right[known]))
    result = Replay(
        **described(trace, schedule),
        **fields,
        pool=pool,
        needed=picked(trace),
        against_best=comparison(best, *choices.lead(trace, bootstrap, chosen[pool], chosen["best_agent"])),
        spending=spent,
        probability_ece=_mean_ece(sure, np.where(known, right, np.nan)),
        order_effect=(by_run.min(), by_run.max()),
        convergence=convergence,
        coverage=_coverage_curve(sure.ravel(), right.ravel()),
        max_error=max_error,
        abstention=None if max_error is None else _coverage(right, answered),
    )
    return with_verdict(result)


def shift(
    trace: Trace | StrPath,
    before: str,
    after: str,
    *,
    agents: Collection[str] = (),
    shuffles: int | None = None,
    delay: int = 0,
    audit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Shift:
    """Learn on the group of tasks `before`, and score each calibrator on the group `after`."""
    trace, schedule = prepared(trace, agents, shuffles, delay, audit, seed, SHIFT_SHUFFLES)
    if before == after:
        raise InputError("A shift needs two different groups: the one before, and the one after.")
    trace, start = in_phases(trace, before, after)
    orders = schedule.orders(range(start), range(start, len(trace.tasks)))
    board = Scoreboard(trace, Bootstrap(len(trace.tasks), seed), start // 2, start)
    tick = ticker(progress, len(orders))
    for order in orders:
        split = list(calibrators.streams(trace, order, 0, 0))
        board.add(order, calibrators.calibrated(trace, split, calibrators.margin(trace.settings)))
        tick()
    by_run = board.runs("ece", "margin")
    result = Shift(
        **described(trace, schedule),
        **board.fields(),
        groups=(before, after),
        shift_at=start,
        order_effect=(min(by_run), max(by_run)),
    )
    return with_verdict(result)


def in_phases(trace: Trace, before: str, after: str) -> tuple[Trace, int]:
    """Give the tasks of two groups, and where the second begins."""
    first, second = trace.in_group(before), trace.in_group(after)
    return replace(trace, tasks=first + second), len(first)


def prepared(
    trace: Trace | StrPath,
    agents: Collection[str],
    shuffles: int | None,
    delay: int,
    audit: float | None,
    seed: int,
    usual_shuffles: int | None = None,
) -> tuple[Trace, Schedule]:
    trace = trace if isinstance(trace, Trace) else read_trace(trace)
    if agents:
        trace = trace.of_agents([agents] if isinstance(agents, str) else agents)
    if shuffles is None:
        usual_shuffles = usual_shuffles or (SHUFFLES if len(trace.rows) < MANY_ROWS else 1)
        shuffles = 0 if trace.chronological else usual_shuffles
    return trace, Schedule(shuffles, delay, audit, seed)


def described(trace: Trace, schedule: Schedule) -> dict[str, Any]:
    return {
        "trace": trace.name,
        "tasks": len(trace.tasks),
        "shuffles": schedule.shuffles,
        "delay": schedule.delay,
        "audit": schedule.audit,
        "comparable": trace.comparable,
    }


def with_verdict(result: AnyResult) -> AnyResult:
    return result.model_copy(update={"verdict": text.verdict(result)})


def ticker(progress: Progress | None, steps: int) -> Callable[[], None]:
    done = itertools.count(1)

    def tick() -> None:
        if progress:
            progress(next(done) / steps)

    return tick


def spending(trace: Trace, runs: Sequence[Run]) -> Spending:
    """Each call counts at its agent's mean cost. One agent without a cost leaves the sum unknown."""
    asked = np.mean([run.asked for run in runs], axis=0)
    cost = asked @ np.array(list(trace.prices.values()), dtype=float)[trace.agent] / len(trace.tasks)
    seconds = None if np.isnan(trace.seconds).any() else fmean(run.seconds for run in runs) / len(trace.tasks)
    return Spending(
        calls=asked.sum() / len(trace.tasks), cost=None if np.isnan(cost) else cost, seconds=seconds
    )


def _strategies(trace: Trace, policy: Policy) -> list[StrategyName]:
    """List the strategies to compare with asking everyone."""
    wanted = strategy_of(policy)
    if policy["cost_target"] and None in trace.prices.values():
        raise InputError(f"cost_target needs every agent's price. Fill in the column `cost` of {trace.name}.")
    timed = not np.isnan(trace.seconds).any()
    if wanted.leaves_calls_behind and not timed:
        raise InputError(f"A race needs each answer's time. Fill in the column `seconds` of {trace.name}.")
    return [
        name
        for name, strategy in STRATEGIES.items()
        if strategy.weighs_prices or (strategy.leaves_calls_behind and timed)
        if len(trace.agents) > 1 or strategy is wanted
    ]


def _convergence(
    trace: Trace, orders: Sequence[Order], runs: Sequence[Run], chosen: dict[str, choices.Choice]
) -> dict[int, dict[str, float]]:
    correct, tasks = np.nan_to_num(trace.grade), np.array([order.tasks for order in orders])
    right = {name: trace.per_task(chosen[name].weights * correct)[tasks] for name in ("best_agent", "raw")}
    right |= {rule: np.nan_to_num([run.right[rule] for run in runs]) for rule in runs[0].chosen}
    # All are scored on the same tasks.
    shared = trace.per_task(chosen["best_agent"].weights)[tasks] > 0
    return {
        seen: {name: 100 * grades[:, :seen][shared[:, :seen]].mean() for name, grades in right.items()}
        for seen in CHECKPOINTS
        if seen <= len(trace.tasks) and shared[:, :seen].any()
    }


def _mean_ece(sure: Floats, right: Floats) -> float | None:
    known = ~np.isnan(right)
    errors = [ece(sure[run, rows], right[run, rows]) for run, rows in enumerate(known) if rows.any()]
    return float(np.mean(errors)) if errors else None


def _coverage(right: Floats, answered: Flags) -> Coverage:
    error = 100 * (1 - np.nan_to_num(right[answered]).mean()) if answered.any() else None
    return Coverage(answered=100 * answered.mean(), error=error)


def _coverage_curve(sure: Floats, right: Floats) -> list[Coverage]:
    thresholds = np.unique(np.quantile(sure, np.arange(20) / 20, method="lower"))
    return [_coverage(right, sure >= threshold) for threshold in thresholds[::-1]]
