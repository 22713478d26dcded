"""Ways to choose an answer, and how often they are right.

A `Choice` has a weight per row: how much of the task goes to that row's answer. So a tie, a random pick and
the mean of several runs are all one thing. A task on which it has no weight is left out.
"""

from collections.abc import Iterable

import numpy as np

from margin_agents.evaluation.metrics import Bootstrap, Estimate, points
from margin_agents.evaluation.trace import Flags, Floats, Ints, Trace
from margin_agents.learning.observation import PASS_MARK

Choice = Floats


def baselines(trace: Trace) -> dict[str, Choice]:
    return {
        "random": _highest(trace, np.zeros(len(trace.rows))),
        "best_agent": of_agent(trace, best_agent(trace)),
        "majority": weighted_vote(trace, np.ones(len(trace.rows))),
        "raw": weighted_vote(trace, trace.confidence),
        "oracle": _highest(trace, np.nan_to_num(trace.correct, nan=PASS_MARK)),
    }


def best_agent(trace: Trace) -> str:
    """In hindsight, on the tasks that it answered. An agent that was seldom there could top that by luck."""
    answered = np.bincount(trace.agent)
    accuracy = np.bincount(trace.agent, np.nan_to_num(trace.correct)) / answered
    return trace.agents[int(np.argmax(np.where(answered >= answered.max() / 2, accuracy, -1)))]


def of_agent(trace: Trace, agent: str) -> Choice:
    chosen: Floats = (trace.agent == trace.agents.index(agent)) * 1.0
    return chosen


def of_runs(trace: Trace, runs: Iterable[Ints]) -> Choice:
    """From the rows that won in each run."""
    return _shared(trace, np.bincount(np.concatenate(list(runs)), minlength=len(trace.rows)).astype(float))


def weighted_vote(trace: Trace, weights: Floats) -> Choice:
    """Equal scores share the task equally, which is what a random tie-break comes to."""
    scores, voices = np.bincount(trace.answer, weights).astype(float).round(9), np.bincount(trace.answer)
    return _shared(trace, _highest(trace, scores[trace.answer]) / voices[trace.answer])


def accuracy(trace: Trace, bootstrap: Bootstrap, choice: Choice) -> Estimate:
    return _mean(trace, bootstrap, choice, trace.per_task(choice) > 0)


def lead(trace: Trace, bootstrap: Bootstrap, choice: Choice, rival: Choice) -> tuple[Estimate, int]:
    """The difference in accuracy on the tasks that both answered, and how many those are."""
    both = (trace.per_task(choice) > 0) & (trace.per_task(rival) > 0)
    return _mean(trace, bootstrap, (choice - rival) * both[trace.task], both), int(both.sum())


def _mean(trace: Trace, bootstrap: Bootstrap, weights: Floats, counted: Flags) -> Estimate:
    """An unknown outcome counts as wrong, and the interval allows for it to go either way."""
    known = trace.per_task(weights * np.nan_to_num(trace.correct))
    # Answers that agree are right or wrong together, so their weights cancel.
    unknown = np.bincount(trace.answer, weights * np.isnan(trace.correct), len(trace.rows))
    lowest, highest = (known + trace.per_task(side(unknown, 0)) for side in (np.minimum, np.maximum))
    tasks, *sums = bootstrap.sums(np.column_stack([counted, known, lowest, highest]).round(12)).T
    return Estimate.of(*(points(one, tasks) for one in sums))


def _highest(trace: Trace, scores: Floats) -> Choice:
    return _shared(trace, (scores == np.maximum.reduceat(scores, trace.starts)[trace.task]) * 1.0)


def _shared(trace: Trace, weights: Floats) -> Choice:
    shares: Floats = weights / np.maximum(trace.per_task(weights), 1e-300)[trace.task]
    return shares
