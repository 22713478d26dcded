"""The rounds that a router plays, on recorded answers and with no store: decide first, learn afterwards."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np

from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.trace import Entry, Flags, Floats, Ints, Trace, grades_of, votes_in
from margin_agents.learning.cascade import relative_costs
from margin_agents.learning.features import VoteFeatures, summed_confidence, winner
from margin_agents.learning.learner import Learner, Prediction
from margin_agents.learning.observation import Grades, Observation
from margin_agents.learning.peers import WINDOW, LatestPeers
from margin_agents.learning.policy import Policy, VoteRule
from margin_agents.learning.round import Round


class Run(NamedTuple):
    chosen: dict[str, Ints]
    """By vote, the row that won, per place in the run."""
    right: dict[str, Floats]
    """Likewise, the grade of the pool's answer. That of a merged record is no row's."""
    probability: Floats
    abstained: Flags
    calibrated: Floats
    """Per row of the trace. NaN where the agent was not asked."""


def play(trace: Trace, order: Order, policy: Policy, tick: Callable[[], None] = lambda: None) -> Run:
    learner = Learner(trace.settings)
    scope = RecordedScope(learner, policy, relative_costs(trace.prices))
    waiting: deque[tuple[Observation, Grades]] = deque()
    chosen: dict[str, list[int]] = {rule: [] for rule in get_args(VoteRule)}
    right: dict[str, list[float]] = {rule: [] for rule in chosen}
    probability, abstained, calibrated = [], [], np.full(len(trace.rows), np.nan)
    for task, taught, luck in zip(order.tasks.tolist(), order.taught.tolist(), order.luck, strict=True):
        observation, prediction, entries = scope.decide(trace.tasks[task], luck, trace.exclusive, taught)
        row_of = {entry.agent: row for row, entry in enumerate(trace.tasks[task], trace.starts[task])}
        rows, grades = [row_of[vote.agent] for vote in observation.votes], grades_of(entries)
        probability.append(prediction.probability)
        abstained.append(prediction.abstained)
        calibrated[rows] = prediction.calibrated
        for rule in get_args(VoteRule):
            voted = prediction if rule == policy["vote"] else _by_rule(rule, learner, observation, prediction)
            chosen[rule].append(rows[voted.winner])
            if voted.fields and grades.marks and (column := observation.votes[0].column):
                right[rule].append(grades.marks.share(voted.fields.column(column.slots)))
            else:
                right[rule].append(trace.grade[rows[voted.winner]])
        waiting.append((observation, grades))
        if len(waiting) > order.delay:
            learner.learn(*waiting.popleft())
        tick()
    return Run(
        {rule: np.array(rows) for rule, rows in chosen.items()},
        {rule: np.array(own) for rule, own in right.items()},
        np.array(probability),
        np.array(abstained),
        calibrated,
    )


class RecordedScope:
    """Decides as a router does, from recorded entries."""

    def __init__(self, learner: Learner, policy: Policy, costs: Mapping[str, float]) -> None:
        self._learner, self._policy, self._costs = learner, policy, costs
        self._peers, self._latest = LatestPeers(), deque[Observation](maxlen=WINDOW)

    def decide(
        self, entries: Sequence[Entry], luck: float, exclusive: bool, audited: bool
    ) -> tuple[Observation, Prediction, list[Entry]]:
        """The pool is the agents whose answer is on record. Also returns the entries that were asked for."""
        recorded = {entry.agent: entry for entry in entries}
        costs = {agent: self._costs[agent] for agent in recorded}
        peers = self._peers.get(self._learner.outcomes, lambda: self._latest)
        round_ = Round(self._learner, self._policy, costs, votes_in, luck, peers=peers)
        while step := round_.step():
            for agent in step.ask:
                round_.add(agent, recorded[agent])
        observation, prediction = round_.close(exclusive=exclusive, audited=audited)
        self._latest.append(observation)
        self._peers.new_decisions += 1
        return observation, prediction, round_.answers


def _by_rule(rule: VoteRule, learner: Learner, observation: Observation, other: Prediction) -> Prediction:
    """Eq. 8 on whole answers needs only the calibrated confidences, which spares a second prediction."""
    if rule == "learned" or other.fields:
        return learner.predict(observation, rule)
    votes = observation.votes
    features = [VoteFeatures(0, vote.group, sure) for vote, sure in zip(votes, other.calibrated, strict=True)]
    return other._replace(
        winner=winner(features, summed_confidence(features), [vote.agent for vote in votes])
    )
