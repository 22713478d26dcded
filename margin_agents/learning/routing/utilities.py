"""Which agent is worth its cost. The cascade and the route both go by this. See docs/method.md."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from margin_agents.learning.exploration import thompson_draw
from margin_agents.learning.linear.logit import Array, sigmoid
from margin_agents.learning.routing.cost_controller import WORTH_A_CALL

SHARED_DIFFICULTY = 0.6
"""Of the doubt about one agent's answer, in log-odds, this much is doubt about the next one's too."""
SWING = 0.8
"""How far another answer moves the chance of being right, in units of p(1 - p), where voting helps."""
WORTH_KNOWING = 6.0
"""On how many tasks, per exploring call, a better agent is taken to pay."""
WATCHFULNESS = 0.25
"""An agent is tried with this share of the chance that it has become the best."""


@dataclass(frozen=True, eq=False)
class Utilities:
    """What is known of the pool before anyone is asked. The arrays go by agent."""

    agents: Sequence[str]
    accuracy: Array
    covariance: Array
    resolution: Array
    """How far its stated confidence moves the chance that it is right."""
    risen: Array
    """The chance that it has lately become far better."""
    helpfulness: float
    """From 0 to 1: how far voting has beaten the best of the voters."""
    cost: Array
    price: float
    """The accuracy that a cost of 1 must buy."""

    @cached_property
    def utility(self) -> Array:
        return self.accuracy - self.price * self.cost

    @cached_property
    def utility_as_first(self) -> Array:
        """With what a second agent would add, where the first is less sure than usual or more."""
        sure = self.accuracy + np.array([[-1], [1]]) * self.resolution
        net = self._gains(sure[:, :, None], self.accuracy[:, None]) - self.price * self.cost
        added: Array = (net * (1 - np.eye(len(self.agents)))).max(axis=2).mean(axis=0)
        return self.utility + added

    @cached_property
    def passes_per_cost(self) -> Array:
        """The order for a verifier. Doubt counts in an agent's favour, so that newcomers get their turn."""
        hoped = self.accuracy + np.sqrt(self.covariance.diagonal())
        passes: Array = hoped.clip(0.01) / self.cost
        return passes

    def best(self, merits: Array, among: Collection[str]) -> str:
        """Ties go to the earlier in the pool."""
        by_name = dict(zip(self.agents, merits.round(9).tolist(), strict=True))
        return max((agent for agent in self.agents if agent in among), key=by_name.__getitem__)

    def gains(self, heard: Collection[str], probability: float) -> Array:
        """How much each agent's answer would add to the `probability` of the leading one."""
        top = max(one for agent, one in zip(self.agents, self.accuracy, strict=True) if agent in heard)
        return self._gains(np.array(probability), np.array(top))

    def challengers(self, leader: str, allowance: float, draw: float) -> list[str]:
        """Those to ask beside the leader, to learn whether they are better, at a mean cost of `allowance`."""
        first = self.agents.index(leader)
        apart = self.covariance[first, first] + self.covariance.diagonal() - 2 * self.covariance[first]
        improvement = _positive_part(self.utility - self.utility[first], np.sqrt(apart.clip(0)))
        wanted = WORTH_KNOWING * improvement / max(self.price, WORTH_A_CALL) + WATCHFULNESS * self.risen
        chances = np.minimum(wanted / self.cost.clip(0.5), 1)
        chances[first] = 0
        chances *= min(allowance / max(chances @ self.cost, 1e-9), 1)
        return [agent for agent, chance in zip(self.agents, chances, strict=True) if draw < chance]

    def drawn(self, boldness: float, draw: float) -> str:
        """The agent to try in the leader's place: by Thompson sampling, or because it may have changed."""
        random = np.random.default_rng(int(draw * 2**53))
        suspects = random.random(len(self.agents)) < boldness * WATCHFULNESS * self.risen / self.cost.clip(1)
        if suspects.any():
            return self.agents[int(np.argmax(suspects * self.risen))]
        return self.best(thompson_draw(self.utility, self.covariance, random, boldness), self.agents)

    def _gains(self, sure: Array, top: Array) -> Array:
        """`top` is the accuracy of the best agent so far."""
        sure = sure.clip(0.02, 0.995)
        theirs = sigmoid(_logit(self.accuracy) + SHARED_DIFFICULTY * (_logit(sure) - _logit(top)))
        sway = np.exp(np.minimum(_logit(self.accuracy) - _logit(top), 0))  # a weaker vote overturns less
        return _positive_part(theirs - sure, self.helpfulness * SWING * sway * sure * (1 - sure))


def _positive_part(mean: Array, spread: Array) -> Array:
    """About the mean of max(x, 0), for a normal x."""
    scale = 0.55 * spread + 1e-9
    return scale * np.logaddexp(0, mean / scale)


def _logit(chances: Array) -> Array:
    chances = chances.clip(0.02, 0.995)
    return np.log(chances / (1 - chances))
