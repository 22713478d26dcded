"""Each strategy is a pure step, from what a round has heard so far to: ask these agents, wait, or stop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from margin_agents.learning import cascade
from margin_agents.learning.observation import PASS_MARK
from margin_agents.learning.policy import StrategyName

if TYPE_CHECKING:
    from margin_agents.learning.round import Round


class Step(NamedTuple):
    """Ask these agents, then wait for the next reply from anyone. A strategy stops by returning `None`."""

    ask: Sequence[str] = ()
    stop_early: bool = False
    """Their consistency sampling may end once more samples can't change the answer."""


WAIT = Step()


def ask_all(round_: Round[Any]) -> Step | None:
    return WAIT if round_.pending else Step(round_.unasked) if round_.unasked else None


def ask_in_turn(round_: Round[Any]) -> Step | None:
    if round_.luck < cascade.share_asking_everyone(round_.learner.outcomes):
        return ask_all(round_)
    unasked = set(round_.unasked)
    waiting = [one for one in round_.candidates if one.agent in unasked]
    if not waiting or _is_settled(round_, waiting):
        return None
    return Step([waiting[0].agent], stop_early=True)


def _is_settled(round_: Round[Any], waiting: Sequence[cascade.Candidate]) -> bool:
    """With a verifier's grades to go by, that is at the first pass."""
    if round_.verified:
        return max(round_.verified.values()) >= PASS_MARK
    if not round_.answers:
        return False
    seen, voted = round_.predict()
    if all(vote.column and not vote.column.fits for vote in seen.votes):  # there may be no valid record yet
        return False
    return not (voted.abstained or cascade.worth_asking(waiting, voted.lead, voted.probability))


STRATEGIES: dict[StrategyName, Callable[[Round[Any]], Step | None]] = {"all": ask_all, "cascade": ask_in_turn}
