"""A run of the learner that `Router` uses, with no store: decide first, learn afterwards."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.trace import Entry, Flags, Floats, Ints, Trace, ballot_of, grades_of
from margin_agents.learning import cascade
from margin_agents.learning.features import Voice, summed_confidence, winner
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Ballot, Grades
from margin_agents.router.inputs import Policy


class Run(NamedTuple):
    chosen: dict[str, Ints]
    """By vote, the row that won, per place in the run."""
    probability: Floats
    abstained: Flags
    calibrated: Floats
    """Per row of the trace. NaN where the agent was not asked."""


def play(trace: Trace, order: Order, policy: Policy, tick: Callable[[], None] = lambda: None) -> Run:
    learner, costs = Learner(trace.settings), cascade.relative_costs(trace.prices)
    waiting: deque[tuple[Ballot, Grades]] = deque()
    chosen: dict[str, list[int]] = {"margin": [], "learned": []}
    verdicts, calibrated = [], np.full(len(trace.rows), np.nan)
    for task, taught, luck in zip(order.tasks.tolist(), order.taught.tolist(), order.luck, strict=True):
        entries, votes = trace.tasks[task], trace.votes[task]
        asked: Sequence[int] = range(len(entries))
        if policy.strategy == "cascade" and luck >= cascade.share_asking_everyone(learner.outcomes):
            asked = ask_in_turn(entries, learner, policy, costs)
            votes = ballot_of([entries[index] for index in asked])
        unheard, rows = len(entries) - len(votes), [trace.starts[task] + index for index in asked]
        verdict = learner.judge(votes, policy.vote, unheard=unheard, max_error=policy.max_error)
        verdicts.append(verdict._replace(calibrated=[]))
        calibrated[rows] = verdict.calibrated
        chosen[policy.vote].append(rows[verdict.winner])
        if policy.vote == "margin":
            chosen["learned"].append(rows[learner.judge(votes, unheard=unheard).winner])
        else:  # Eq. 8 needs nothing but the calibrated confidences, which spares a second judgement
            voices = [
                Voice(0, vote.group, sure) for vote, sure in zip(votes, verdict.calibrated, strict=True)
            ]
            chosen["margin"].append(rows[winner(voices, summed_confidence(voices), [v.agent for v in votes])])
        ballot = Ballot(
            votes,
            exclusive=trace.exclusive,
            unheard=unheard,
            winner=verdict.winner,
            probability=verdict.probability,
            max_error=policy.max_error,
            abstained=verdict.abstained,
            drawn=None if policy.audit is None else taught,
        )
        waiting.append((ballot, grades_of([entries[index] for index in asked])))
        if len(waiting) > order.delay:
            learner.learn(*waiting.popleft())
        tick()
    return Run(
        {vote: np.array(rows) for vote, rows in chosen.items()},
        np.array([verdict.probability for verdict in verdicts]),
        np.array([verdict.abstained for verdict in verdicts]),
        calibrated,
    )


def ask_in_turn(
    entries: Sequence[Entry], learner: Learner, policy: Policy, costs: Mapping[str, float]
) -> list[int]:
    """The pool of a task is the agents whose answer to it is on record."""
    places = {entry.agent: index for index, entry in enumerate(entries)}
    waiting = learner.prospects({agent: costs[agent] for agent in places})
    asked: list[int] = []
    while waiting:
        asked.append(places[waiting.pop(0).agent])
        votes = ballot_of([entries[index] for index in asked])
        verdict = learner.judge(votes, policy.vote, unheard=len(waiting), max_error=policy.max_error)
        if waiting and verdict.settles(waiting):
            break
    return asked
