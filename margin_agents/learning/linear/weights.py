"""Weights that all agents share, and on top of them some of each agent's own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from margin_agents.learning.linear.logit import BayesianLogit, Drift

MOST_AGENTS = 64
"""The update is quadratic in agents. Beyond this many, those graded longest ago lose their weights."""


@dataclass(frozen=True, eq=False)
class AgentWeights:
    SHARED: ClassVar[Mapping[str, tuple[float, float]]]
    """Each weight has a prior mean and variance, and is stored under its name."""
    OWN: ClassVar[Mapping[str, tuple[float, float]]]
    DRIFT: ClassVar = 0.0003

    agents: tuple[int, ...]
    model: BayesianLogit

    @classmethod
    def new(cls, agents: tuple[int, ...] = ()) -> Self:
        return cls(agents, cls._prior(len(agents)))

    @property
    def weights(self) -> list[str]:
        return [*self.SHARED, *(f"{agent}.{name}" for agent in self.agents for name in self.OWN)]

    def without(self, gone: Collection[int]) -> Self:
        agents = tuple(agent for agent in self.agents if agent not in gone)
        return type(self)(
            agents, self.model.marginal(np.flatnonzero(self._weights_of(self.agents, agents)).tolist())
        )

    def joined(self, present: Sequence[int]) -> Self:
        if not (new := tuple(agent for agent in present if agent not in self.agents)):
            return self
        own = BayesianLogit.new([*self.OWN.values()] * len(new))
        return type(self)(self.agents + new, self.model.joined(own))

    @property
    def places(self) -> Mapping[int, int]:
        """Each agent's own weights begin at this place."""
        return self._places(self.agents)

    def own(self, agent: int) -> slice:
        return slice(start := self.places[agent], start + len(self.OWN))

    def drifted(self, updated: BayesianLogit, present: Collection[int]) -> Self:
        """Let the updated model forget a little. An absent agent's own weights stay as they are."""
        return type(self)(self.agents, updated.drifted(self._drift(self.agents, frozenset(present))))

    def stored(self) -> dict[str, Any]:
        return {"agents": self.agents, **self.model.stored(self.weights)}

    @classmethod
    def restored(cls, data: Mapping[str, Any] | None) -> Self:
        if data is None:
            return cls.new()
        new = cls.new(tuple(data["agents"]))
        return cls(new.agents, new.model.restored(data, new.weights))

    @classmethod
    def _weights_of(cls, agents: Sequence[int], among: Collection[int]) -> list[bool]:
        return [True] * len(cls.SHARED) + [agent in among for agent in agents for _ in cls.OWN]

    @classmethod
    @lru_cache(maxsize=64)
    def _places(cls, agents: tuple[int, ...]) -> dict[int, int]:
        return {agent: len(cls.SHARED) + len(cls.OWN) * number for number, agent in enumerate(agents)}

    @classmethod
    @lru_cache(maxsize=32)
    def _drift(cls, agents: tuple[int, ...], present: frozenset[int]) -> Drift:
        rates = [cls.DRIFT if is_present else 0 for is_present in cls._weights_of(agents, present)]
        return Drift.toward(cls._prior(len(agents)), rates)

    @classmethod
    @cache
    def _prior(cls, agents: int) -> BayesianLogit:
        return BayesianLogit.new([*cls.SHARED.values()] + [*cls.OWN.values()] * agents)
