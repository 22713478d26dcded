"""Each strategy is a pure step, from what a round has heard so far to: ask these agents, wait, or stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from margin_agents.learning.observation import PASS_MARK
from margin_agents.learning.policy import StrategyName
from margin_agents.learning.routing.cost_controller import WORTH_A_CALL

if TYPE_CHECKING:
    from margin_agents.learning.routing.round import Round

WORTH_WAITING = 0.006
"""A race waits while there is this much chance that the rest put a wrong answer right."""
ROUTE_EXPLORING, CASCADE_EXPLORING = (3, 0.07), (1.5, 0.01)
"""The most relative cost that a task may add for exploring: at first, and for good."""


class Step(NamedTuple):
    """Ask these agents, then wait for the next reply from anyone. A strategy stops by returning `None`."""

    ask: Sequence[str] = ()
    stop_early: bool = False
    """Their consistency sampling may end once more samples can't change the answer."""
    explored: bool = False
    """They are asked in the place of an agent that looks better."""


WAIT = Step()


def ask_all(round_: Round[Any]) -> Step | None:
    return WAIT if round_.pending else Step(round_.unasked) if round_.unasked else None


def race(round_: Round[Any]) -> Step | None:
    if round_.unasked:
        return Step(round_.unasked, stop_early=True)
    return WAIT if round_.pending and (_is_open(round_) or _may_overturn(round_)) else None


def route(round_: Round[Any]) -> Step | None:
    if round_.asked:
        return _in_turn(round_, lambda: None)
    outlook, learner = round_.outlook, round_.learner
    leader = outlook.best(outlook.utility, round_.unasked)
    # The less an answer beside the leader's would be graded, the more others must take its place.
    graded = 0 if round_.streams or learner.blind_spots.call_for_exploring else round_.graded_share
    if round_.may_explore and graded < 0.9 and (tried := outlook.drawn(1 - graded, round_.luck)) != leader:
        return Step([tried], stop_early=True, explored=True)
    return _with_challengers(round_, leader, graded, ROUTE_EXPLORING)


def cascade(round_: Round[Any]) -> Step | None:
    outlook = round_.outlook
    if not round_.asked:
        merits = outlook.passes_per_cost if round_.has_verifier else outlook.utility_as_first
        return _with_challengers(
            round_, outlook.best(merits, round_.unasked), round_.graded_share, CASCADE_EXPLORING
        )

    def worth_its_cost() -> str | None:
        net = outlook.gains(round_.heard, _chance_of_being_right(round_)) - outlook.price * outlook.cost
        agent = outlook.best(net, round_.unasked)
        return agent if round_.predict()[1].abstained or net[outlook.agents.index(agent)] > 0 else None

    return _in_turn(round_, worth_its_cost)


def _with_challengers(round_: Round[Any], leader: str, graded: float, exploring: tuple[float, float]) -> Step:
    """Most exploring comes early, when it has longest to pay."""
    at_first, for_good = exploring
    allowance = graded * (at_first * math.exp(-round_.learner.outcomes / 100) + for_good)
    others = round_.outlook.challengers(leader, allowance, round_.luck) if allowance else []
    return Step([leader, *(agent for agent in others if agent in round_.unasked)], stop_early=True)


def _in_turn(round_: Round[Any], another: Callable[[], str | None]) -> Step | None:
    """Fall back on the next agent until there is an answer. Then ask `another`, as long as it names one."""
    outlook, waiting = round_.outlook, round_.unasked
    if round_.pending and not round_.hurried:
        return WAIT
    if not waiting:
        agent = None
    elif _is_open(round_):
        agent = outlook.best(outlook.passes_per_cost if round_.has_verifier else outlook.utility, waiting)
    else:
        agent = None if round_.verified or round_.hurried else another()
    if agent and len(round_.pending) < 2:
        return Step([agent], stop_early=True)
    return WAIT if round_.pending and _is_open(round_) else None


def _is_open(round_: Round[Any]) -> bool:
    """There is no answer yet that could be returned. With a verifier's grades to go by, that takes a pass."""
    if round_.verified:
        return max(round_.verified.values()) < PASS_MARK
    if not round_.answers:
        return True
    return all(
        (one.column and not one.column.fits) or (one.likeness and one.likeness.faults) for one in round_.votes
    )


def _may_overturn(round_: Round[Any]) -> bool:
    if round_.verified:
        return False
    (seen, voted), sure = round_.predict(), _chance_of_being_right(round_)
    if voted.abstained:
        return True
    if seen.unit == "reply":  # the others add no votes, and win only by being better
        gains = round_.outlook.gains(round_.heard, sure)
        waited_for = [agent in round_.pending for agent in round_.outlook.agents]
        return len(seen.votes) < 2 or gains[waited_for].max() > 2 * WORTH_A_CALL
    # If the leader is wrong, each further vote is about as likely to go for it as against it.
    strengths = round_.learner.strengths(round_.pending)
    swing = math.hypot(*(max(strength, 0) + doubt for strength, doubt in strengths))
    # Doubt hints at a task that is hard for all, but may be the leader's alone, hence the floor.
    return (1 - sure) * max(sure, 0.5) * (1 - NormalDist(0, swing).cdf(voted.lead)) > WORTH_WAITING


def _chance_of_being_right(round_: Round[Any]) -> float:
    """For a record, that of its usual field, since agents are graded by their share of fields."""
    seen, voted = round_.predict()
    if voted.fields:
        return fmean(voted.fields.chances or [1])
    if seen.unit == "reply" and len(seen.votes) == 1:  # the scores have learned from few that stood alone
        outlook = round_.outlook
        best_case = (outlook.accuracy + outlook.resolution)[outlook.agents.index(seen.votes[0].agent)]
        return min(voted.probability, float(best_case))
    return voted.probability


STRATEGIES: dict[StrategyName, Callable[[Round[Any]], Step | None]] = {
    "all": ask_all,
    "cascade": cascade,
    "race": race,
    "route": route,
}
