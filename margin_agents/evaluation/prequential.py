"""A run of the learner that `Router` uses, with no store: decide first, learn afterwards."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.trace import Entry, Flags, Floats, Ints, Trace, grades_of, votes_in
from margin_agents.learning import cascade
from margin_agents.learning.features import VoteFeatures, summed_confidence, winner
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Grades, Observation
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
    waiting: deque[tuple[Observation, Grades]] = deque()
    chosen: dict[str, list[int]] = {"margin": [], "learned": []}
    predictions, calibrated = [], np.full(len(trace.rows), np.nan)
    for task, taught, luck in zip(order.tasks.tolist(), order.taught.tolist(), order.luck, strict=True):
        entries, votes = trace.tasks[task], trace.votes[task]
        asked: Sequence[int] = range(len(entries))
        if policy.strategy == "cascade" and luck >= cascade.share_asking_everyone(learner.outcomes):
            asked = ask_in_turn(entries, learner, policy, costs)
            votes = votes_in([entries[index] for index in asked])
        unheard, rows = len(entries) - len(votes), [trace.starts[task] + index for index in asked]
        prediction = learner.predict(votes, policy.vote, unheard=unheard, max_error=policy.max_error)
        predictions.append(prediction._replace(calibrated=[]))
        calibrated[rows] = prediction.calibrated
        chosen[policy.vote].append(rows[prediction.winner])
        if policy.vote == "margin":
            chosen["learned"].append(rows[learner.predict(votes, unheard=unheard).winner])
        else:  # Eq. 8 needs nothing but the calibrated confidences, which spares a second judgement
            features = [
                VoteFeatures(0, vote.group, sure)
                for vote, sure in zip(votes, prediction.calibrated, strict=True)
            ]
            chosen["margin"].append(
                rows[winner(features, summed_confidence(features), [v.agent for v in votes])]
            )
        observation = Observation(
            votes,
            exclusive=trace.exclusive,
            unheard=unheard,
            winner=prediction.winner,
            probability=prediction.probability,
            max_error=policy.max_error,
            abstained=prediction.abstained,
            drawn=None if policy.audit is None else taught,
        )
        waiting.append((observation, grades_of([entries[index] for index in asked])))
        if len(waiting) > order.delay:
            learner.learn(*waiting.popleft())
        tick()
    return Run(
        {vote: np.array(rows) for vote, rows in chosen.items()},
        np.array([prediction.probability for prediction in predictions]),
        np.array([prediction.abstained for prediction in predictions]),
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
        votes = votes_in([entries[index] for index in asked])
        prediction = learner.predict(votes, policy.vote, unheard=len(waiting), max_error=policy.max_error)
        if waiting and prediction.settles(waiting):
            break
    return asked
