"""The rounds that a router plays, on recorded answers and with no store: decide first, learn afterwards."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.trace import Entry, Flags, Floats, Ints, Trace, grades_of, votes_in
from margin_agents.learning.cascade import relative_costs
from margin_agents.learning.features import VoteFeatures, summed_confidence, winner
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Grades, Observation, Vote
from margin_agents.learning.policy import Policy
from margin_agents.learning.round import Round


class Run(NamedTuple):
    chosen: dict[str, Ints]
    """By vote, the row that won, per place in the run."""
    probability: Floats
    abstained: Flags
    calibrated: Floats
    """Per row of the trace. NaN where the agent was not asked."""


def play(trace: Trace, order: Order, policy: Policy, tick: Callable[[], None] = lambda: None) -> Run:
    learner, costs = Learner(trace.settings), relative_costs(trace.prices)
    waiting: deque[tuple[Observation, Grades]] = deque()
    chosen: dict[str, list[int]] = {"margin": [], "learned": []}
    probability, abstained, calibrated = [], [], np.full(len(trace.rows), np.nan)
    for task, taught, luck in zip(order.tasks.tolist(), order.taught.tolist(), order.luck, strict=True):
        round_ = recorded_round(trace.tasks[task], learner, policy, costs, luck)
        observation, prediction = round_.close(exclusive=trace.exclusive, audited=taught)
        row_of = {entry.agent: row for row, entry in enumerate(trace.tasks[task], trace.starts[task])}
        rows = [row_of[vote.agent] for vote in observation.votes]
        probability.append(prediction.probability)
        abstained.append(prediction.abstained)
        calibrated[rows] = prediction.calibrated
        chosen[policy["vote"]].append(rows[prediction.winner])
        if policy["vote"] == "margin":
            chosen["learned"].append(rows[learner.predict(observation).winner])
        else:
            chosen["margin"].append(rows[_winner_by_eq_8(observation.votes, prediction.calibrated)])
        waiting.append((observation, grades_of(round_.answers)))
        if len(waiting) > order.delay:
            learner.learn(*waiting.popleft())
        tick()
    by_vote = {vote: np.array(rows) for vote, rows in chosen.items()}
    return Run(by_vote, np.array(probability), np.array(abstained), calibrated)


def recorded_round(
    entries: Sequence[Entry], learner: Learner, policy: Policy, costs: Mapping[str, float], luck: float
) -> Round[Entry]:
    """Played to its end. The pool of a task is the agents whose answer to it is on record."""
    recorded = {entry.agent: entry for entry in entries}
    round_ = Round(learner, policy, {agent: costs[agent] for agent in recorded}, votes_in, luck)
    while step := round_.step():
        for agent in step.ask:
            round_.add(agent, recorded[agent])
    return round_


def _winner_by_eq_8(votes: Sequence[Vote], calibrated: Sequence[float]) -> int:
    """It needs nothing but the calibrated confidences, which spares a second prediction."""
    features = [VoteFeatures(0, vote.group, sure) for vote, sure in zip(votes, calibrated, strict=True)]
    return winner(features, summed_confidence(features), [vote.agent for vote in votes])
