"""Each strategy is a pure step, from what a round has heard so far to: ask these agents, wait, or stop."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from margin_agents.answers.comparison.evidence import PASS_MARK
from margin_agents.errors import InputError
from margin_agents.learning.choose import Choice
from margin_agents.learning.features import logit
from margin_agents.learning.linear.logit import sigmoid
from margin_agents.learning.policy import Policy, StrategyName
from margin_agents.learning.routing.cost_controller import WORTH_A_CALL

if TYPE_CHECKING:
    from margin_agents.learning.routing.round import Round


class Step(NamedTuple):
    """Ask these agents, then wait for the next reply from anyone. A strategy stops by returning `None`."""

    ask: Sequence[str] = ()
    stop_early: bool = False
    """Their consistency sampling may end once more samples can't change the answer."""
    explored: bool = False
    """They are asked in the place of an agent that looks better."""


WAIT = Step()
MENDED_SHARE = 0.25
"""Asking is taken to mend this share of the mistakes that the student makes when it is fairly sure."""
HONEST_SHARE = 0.05


class Strategy(ABC):
    """A strategy says what it needs, so that nobody has to ask for its name."""

    name: ClassVar[StrategyName]
    weighs_prices: ClassVar[bool] = False
    """It picks agents by what they cost, and so doesn't ask them all."""
    needs_accuracies: ClassVar[bool] = True
    """It goes by how often each agent is right."""
    leaves_calls_behind: ClassVar[bool] = False
    """It may stop while calls are running, so it matters when each answer comes."""
    asks_one: ClassVar[bool] = False
    """The first agent's reply is meant to be the answer. It can stream, and exploring must pick the agent."""
    asks_on: ClassVar[bool] = False
    """It asks further agents while the answer is in doubt, so even a lone answer is worth judging."""

    @abstractmethod
    def step(self, round_: Round[Any]) -> Step | None: ...

    def why_spared(self, round_: Round[Any]) -> str:
        return "deadline" if round_.hurried else self.name


class AskAll(Strategy):
    name = "all"
    needs_accuracies = False

    def step(self, round_: Round[Any]) -> Step | None:
        if round_.pending:
            return WAIT
        return Step(round_.unasked) if round_.unasked else None


@dataclass(frozen=True)
class Race(Strategy):
    """Asks everyone at once, and stops when the rest are unlikely to change the decision."""

    name = "race"
    leaves_calls_behind = True

    worth_waiting: float = 0.006
    """It waits while there is this much chance that the rest put a wrong answer right."""

    def step(self, round_: Round[Any]) -> Step | None:
        if round_.unasked:
            return Step(round_.unasked, stop_early=True)
        return WAIT if round_.pending and (_is_open(round_) or self._may_overturn(round_)) else None

    def _may_overturn(self, round_: Round[Any]) -> bool:
        if round_.verified:
            return False
        if (leader := round_.leader()).abstained:
            return True
        sure, lead = _expected_grade(round_, leader), round_.scores.lead(leader.candidate)
        if lead is None:  # The others add no votes, and win only by being better.
            gains = round_.utilities.gains(round_.heard, sure)
            waited_for = [agent in round_.pending for agent in round_.utilities.agents]
            return len(round_.heard) < 2 or gains[waited_for].max() > 2 * WORTH_A_CALL
        # If the leader is wrong, each further vote is about as likely to go for it as against it.
        strengths = round_.learner.strengths(round_.pending, round_.scores.observation.votes)
        swing = math.hypot(*(max(strength, 0) + doubt for strength, doubt in strengths))
        # Doubt hints at a task that is hard for all, but may be the leader's alone, hence the floor.
        return (1 - sure) * max(sure, 0.5) * (1 - NormalDist(0, swing).cdf(lead)) > self.worth_waiting


@dataclass(frozen=True)
class InTurn(Strategy):
    """Asks a first agent, and falls back on the next until there is an answer."""

    weighs_prices = True

    exploring_at_first: float
    exploring_for_good: float
    """A task may add this much relative cost for exploring. Most comes early, when it has longest to pay."""

    def step(self, round_: Round[Any]) -> Step | None:
        if not round_.asked:
            first = self._first(round_)
            return None if self._student_suffices(round_, first.ask[0]) else first
        if round_.pending and not round_.hurried:
            return WAIT
        if len(round_.pending) < 2 and (agent := self._next(round_)):
            return Step([agent], stop_early=True)
        return WAIT if round_.pending and _is_open(round_) else None

    @abstractmethod
    def _first(self, round_: Round[Any]) -> Step: ...

    def _second_opinion(self, round_: Round[Any]) -> str | None:
        return None

    def _student_suffices(self, round_: Round[Any], first: str) -> bool:
        """The student is free. A small share of the tasks that it is sure of keeps it honest."""
        if not round_.student_has_answer or round_.has_verifier or round_.draw * 10_000 % 1 < HONEST_SHARE:
            return False
        leader = round_.leader()
        gain = MENDED_SHARE * (1 - leader.probability)
        return not leader.abstained and gain < round_.pace.price * min(round_.costs[first], 1)

    def _next(self, round_: Round[Any]) -> str | None:
        if not round_.unasked:
            return None
        if not _is_open(round_):
            return None if round_.verified or round_.hurried else self._second_opinion(round_)
        utilities = round_.utilities
        merits = utilities.passes_per_cost if round_.has_verifier else utilities.utility
        return utilities.best(merits, round_.unasked)

    def _with_challengers(self, round_: Round[Any], leader: str, graded_share: float) -> Step:
        early = self.exploring_at_first * math.exp(-round_.learner.outcomes / 100)
        allowance = graded_share * (early + self.exploring_for_good)
        others = round_.utilities.challengers(leader, allowance, round_.draw) if allowance else []
        return Step([leader, *(agent for agent in others if agent in round_.unasked)], stop_early=True)


@dataclass(frozen=True)
class Route(InTurn):
    """Asks the one agent that gives most for its cost."""

    name = "route"
    asks_one = True

    exploring_at_first: float = 3
    exploring_for_good: float = 0.07

    def why_spared(self, round_: Round[Any]) -> str:
        return self.name

    def _first(self, round_: Round[Any]) -> Step:
        utilities = round_.utilities
        leader = utilities.best(utilities.cautious({round_.unasked[0], *round_.priors}), round_.unasked)
        # The less an answer beside the leader's would be graded, the more others must take its place.
        graded = 0 if round_.streams or round_.learner.blind_spots.call_for_exploring else round_.graded_share
        if (
            round_.may_explore
            and graded < 0.9
            and (tried := utilities.drawn(1 - graded, round_.draw)) != leader
        ):
            return Step([tried], stop_early=True, explored=True)
        return self._with_challengers(round_, leader, graded)


@dataclass(frozen=True)
class Cascade(InTurn):
    """Asks on while another agent is expected to add more than it costs."""

    name = "cascade"
    asks_on = True

    exploring_at_first: float = 1.5
    exploring_for_good: float = 0.01

    def _first(self, round_: Round[Any]) -> Step:
        utilities = round_.utilities
        merits = utilities.passes_per_cost if round_.has_verifier else utilities.utility_as_first
        return self._with_challengers(round_, utilities.best(merits, round_.unasked), round_.graded_share)

    def _second_opinion(self, round_: Round[Any]) -> str | None:
        utilities, leader = round_.utilities, round_.leader()
        gains = utilities.gains(round_.heard, _expected_grade(round_, leader), round_.scores.advantage)
        net = gains - utilities.price * utilities.cost
        agent = utilities.best(net, round_.unasked)
        return agent if leader.abstained or net[utilities.agents.index(agent)] > 0 else None


STRATEGIES = {strategy.name: strategy for strategy in (AskAll(), Race(), Cascade(), Route())}


def strategy_of(policy: Policy) -> Strategy:
    """Return the policy's strategy, which must be able to do what the policy asks."""
    strategy = STRATEGIES[policy["strategy"]]
    if policy["cost_target"] and not strategy.weighs_prices:
        raise InputError(
            f"cost_target can't steer strategy={strategy.name!r}, which asks every agent. "
            "Set the strategy to 'cascade' or 'route'."
        )
    return strategy


def _is_open(round_: Round[Any]) -> bool:
    """Say whether no answer could be returned yet. With a verifier's grades to go by, that takes a pass."""
    if round_.verified:
        return max(round_.verified.values()) < PASS_MARK
    return not round_.heard or all(vote.is_faulty for vote in round_.scores.observation.votes)


def _expected_grade(round_: Round[Any], leader: Choice) -> float:
    expected = round_.scores.expected_grade(leader.candidate)
    if len(round_.heard) == 1 and round_.scores.lead(leader.candidate) is None:
        # Replies are scored beside each other, and the scorer has learned from few that stood alone.
        utilities = round_.utilities
        best_case = (utilities.accuracy + utilities.resolution)[utilities.agents.index(round_.heard[0])]
        expected = min(expected, float(best_case))
    return float(sigmoid(logit(expected, 1e-6) + leader.evidence)) if leader.evidence else expected
