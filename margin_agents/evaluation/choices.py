"""Ways to choose an answer, and how often they are right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import PASS_MARK
from margin_agents.evaluation.metrics import Bootstrap, Estimate, points
from margin_agents.evaluation.prequential import Run
from margin_agents.evaluation.trace import Flags, Floats, Trace

DOUBT = 2.0
"""The odds of estimated grades may all be off by this factor."""


class Choice(NamedTuple):
    """A tie, a random pick and the mean of several runs are all one thing."""

    weights: Floats
    """So much of a task goes to each row's answer. A task with no weight is left out."""
    gain: Floats | float = 0.0
    """In each task, merging records adds this to the grade of those rows."""


def baselines(trace: Trace) -> dict[str, Choice]:
    return {
        "random": Choice(_highest(trace, np.zeros(len(trace.rows)))),
        "best_agent": of_agent(trace, best_agent(trace)),
        "majority": weighted_vote(trace, np.ones(len(trace.rows))),
        "raw": weighted_vote(trace, trace.confidence),
        "oracle": Choice(_highest(trace, np.nan_to_num(trace.grade, nan=PASS_MARK))),
    }


def best_agent(trace: Trace) -> str:
    """Go by the tasks that each answered. One that was seldom there could lead by luck, and is left out."""
    answered = np.bincount(trace.agent)
    accuracy = np.bincount(trace.agent, np.nan_to_num(trace.grade)) / answered
    return trace.agents[int(np.argmax(np.where(answered >= answered.max() / 2, accuracy, -1)))]


def of_agent(trace: Trace, agent: str) -> Choice:
    return Choice((trace.agent == trace.agents.index(agent)) * 1.0)


def of_runs(trace: Trace, runs: Sequence[Run], rule: str) -> Choice:
    rows = np.concatenate([run.chosen[rule] for run in runs])
    right = np.concatenate([run.right[rule] for run in runs])
    gain = np.bincount(trace.task[rows], np.nan_to_num(right - trace.grade[rows]), len(trace.tasks))
    return Choice(
        _shared(trace, np.bincount(rows, minlength=len(trace.rows)).astype(float)), gain / len(runs)
    )


def weighted_vote(trace: Trace, weights: Floats) -> Choice:
    """Equal scores share the task equally, which is what a random tie-break comes to."""
    scores, voices = np.bincount(trace.answer, weights).astype(float).round(9), np.bincount(trace.answer)
    return Choice(_shared(trace, _highest(trace, scores[trace.answer]) / voices[trace.answer]))


def accuracy(trace: Trace, bootstrap: Bootstrap, choice: Choice) -> Estimate:
    return _mean(trace, bootstrap, choice, trace.per_task(choice.weights) > 0)


def lead(trace: Trace, bootstrap: Bootstrap, choice: Choice, rival: Choice) -> tuple[Estimate, int]:
    """Give the difference in accuracy on the tasks that both answered, and how many those are."""
    both = (trace.per_task(choice.weights) > 0) & (trace.per_task(rival.weights) > 0)
    ahead = Choice(
        (choice.weights - rival.weights) * both[trace.task], np.where(both, choice.gain - rival.gain, 0)
    )
    return _mean(trace, bootstrap, ahead, both), int(both.sum())


def _mean(trace: Trace, bootstrap: Bootstrap, choice: Choice, counted: Flags) -> Estimate:
    """An unknown outcome counts as wrong. The interval allows for it, and for an estimate, to be off."""
    grade = np.nan_to_num(trace.grade)
    known = trace.per_task(choice.weights * grade) + choice.gain
    down, up = (np.where(trace.is_estimated, _moved(grade, by) - grade, 0) for by in (1 / DOUBT, DOUBT))
    # Answers that agree are right or wrong together, so their weights cancel.
    moves = [
        np.bincount(trace.answer, choice.weights * move, len(trace.rows))
        for move in (down, up + np.isnan(trace.grade))
    ]
    lowest, highest = (known + trace.per_task(side(*moves)) for side in (np.minimum, np.maximum))
    tasks, *sums = bootstrap.sums(np.column_stack([counted, known, lowest, highest]).round(12)).T
    return Estimate.of(*(points(right, tasks) for right in sums))


def _moved(chance: Floats, odds: float) -> Floats:
    return chance * odds / (1 + chance * (odds - 1))


def _highest(trace: Trace, scores: Floats) -> Floats:
    return _shared(trace, (scores == np.maximum.reduceat(scores, trace.starts)[trace.task]) * 1.0)


def _shared(trace: Trace, weights: Floats) -> Floats:
    shares: Floats = weights / np.maximum(trace.per_task(weights), 1e-300)[trace.task]
    return shares
