"""Which agent is worth its cost. The cascade and the route both go by this. See docs/method.md."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.exploration import thompson_draw
from margin_agents.learning.linear.logit import Array, identity
from margin_agents.learning.routing.cost_controller import WORTH_A_CALL

SHARED_DIFFICULTY = 0.6
"""Of the doubt about one agent's answer, in log-odds, this much is doubt about the next one's too."""
SWING = 0.8
"""Where voting helps, another answer moves the chance of being right this far, in units of p(1 - p)."""
UNPROVEN = 0.5
"""An agent of which nothing is known may be this much less accurate than the user's first choice."""
WORTH_KNOWING = 6.0
"""A better agent is taken to pay on this many tasks for each exploring call."""


@dataclass(frozen=True, eq=False)
class Utilities:
    """What is known of the pool before anyone is asked. The arrays go by agent."""

    agents: Sequence[str]
    accuracy: Array
    covariance: Array
    states: Sequence[AgentState | None]
    helpfulness: float
    """This says, from 0 to 1, how far voting has beaten the best of the voters."""
    cost: Array
    price: float
    """A cost of 1 must buy this much accuracy."""

    @cached_property
    def resolution(self) -> Array:
        return np.array([state.resolution if state else 0 for state in self.states])

    @cached_property
    def utility(self) -> Array:
        return self.accuracy - self.price * self.cost

    @cached_property
    def utility_as_first(self) -> Array:
        """This includes what a second agent would add, where the first is less sure than usual or more."""
        sure = np.array([self.accuracy - self.resolution, self.accuracy + self.resolution])
        net = self._gains(sure[:, :, None], self._odds[:, None]) - self.price * self.cost
        added: Array = (net * (1 - identity(len(self.agents)))).max(axis=2).sum(axis=0) / 2
        return self.utility + added

    @cached_property
    def passes_per_cost(self) -> Array:
        """With a verifier, agents go in this order. Doubt counts for an agent, so newcomers get a turn."""
        hoped = self.accuracy + np.sqrt(self.covariance.diagonal())
        passes: Array = hoped.clip(0.01) / self.cost
        return passes

    def cautious(self, trusted: Collection[str]) -> Array:
        """Mark down the utility of all but the `trusted` agents, until a few outcomes vouch for them."""
        outcomes = np.array([state.outcomes if state else 0 for state in self.states])
        is_unproven = np.array([agent not in trusted for agent in self.agents])
        lowered: Array = self.utility - is_unproven * UNPROVEN * np.exp(-outcomes / 4)
        return lowered

    def best(self, merits: Array, among: Sequence[str]) -> str:
        """Pick the agent of the highest merit. A tie goes to the earlier one."""
        by_name = dict(zip(self.agents, merits.round(9).tolist(), strict=True))
        return max(among, key=by_name.__getitem__)

    def gains(self, heard: Collection[str], probability: float, advantage: float = 0) -> Array:
        """Estimate what each agent's answer would add to the `probability` of the leading one.

        That is usually right more often than the best of the `heard` agents, by the `advantage`.
        """
        top = _bounded(self.accuracy.take(list(map(self.agents.index, heard))).max() + advantage)
        return self._gains(np.array(probability), top / (1 - top))

    def challengers(self, leader: str, allowance: float, draw: float) -> list[str]:
        """Pick agents to try beside the leader, in case they are better, at a mean cost of `allowance`."""
        first = self.agents.index(leader)
        apart = self.covariance[first, first] + self.covariance.diagonal() - 2 * self.covariance[first]
        improvement = _positive_part(self.utility - self.utility[first], np.sqrt(np.maximum(apart, 0)))
        wanted = WORTH_KNOWING * improvement / max(self.price, WORTH_A_CALL)
        chances = np.minimum(wanted / np.maximum(self.cost, 0.5), 1)
        chances[first] = 0
        chances *= min(allowance / max(float(chances @ self.cost), 1e-9), 1)
        return [agent for agent, chance in zip(self.agents, chances.tolist(), strict=True) if draw < chance]

    def drawn(self, boldness: float, draw: float) -> str:
        """Pick an agent to try in the leader's place, by Thompson sampling."""
        random = np.random.default_rng(int(draw * 2**53))
        return self.best(thompson_draw(self.utility, self.covariance, random, boldness), self.agents)

    @cached_property
    def _odds(self) -> Array:
        accuracy = _bounded(self.accuracy)
        return accuracy / (1 - accuracy)

    def _gains(self, sure: Array, top: Array) -> Array:
        """`top` has the odds that the best agent so far is right."""
        sure = _bounded(sure)
        doubt = 1 - sure
        theirs = self._odds * (sure / (doubt * top)) ** SHARED_DIFFICULTY
        sway = np.minimum(self._odds / top, 1)  # A weaker vote overturns less.
        return _positive_part(theirs / (1 + theirs) - sure, sway * (self.helpfulness * SWING * sure * doubt))


def _positive_part(mean: Array, spread: Array) -> Array:
    """Approximate the mean of max(x, 0), for a normal x."""
    scale = 0.55 * spread + 1e-9
    smoothing: Array = scale * np.log1p(np.exp(-np.abs(mean) / scale))
    return np.maximum(mean, 0) + smoothing


def _bounded(chances: Array) -> Array:
    return np.minimum(np.maximum(chances, 0.02), 0.995)
