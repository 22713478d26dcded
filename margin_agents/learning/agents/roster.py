"""All the agents that a scope knows, at one moment, and how their votes look to a scorer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from margin_agents.learning.agents.state import AgentState, pool_factor, usual_accuracy
from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.features import VoteFeatures
from margin_agents.learning.observation import ANY_VERSION, Vote


@dataclass(frozen=True)
class Roster:
    settings: Settings
    states: Mapping[int, AgentState]
    outcomes: int
    """The scope has had this many outcomes. They are its clock."""

    def states_of(self, votes: Sequence[Vote]) -> list[tuple[int, AgentState]]:
        """Find each vote's index and state. A new version starts anew, unless it inherits a recording."""
        found = []
        for place, vote in enumerate(votes):
            index = self._indexes.get((vote.agent, vote.version, vote.source))
            found.append(self._newcomer(vote, place) if index is None else (index, self.states[index]))
        return found

    def latest(self, agents: Iterable[str]) -> list[int | None]:
        """Find the index of the record that each agent has added to most lately."""
        oldest_first = sorted(self.states, key=lambda index: self.states[index].last_outcome)
        return list(map({self.states[index].agent: index for index in oldest_first}.get, agents))

    def features(self, votes: Sequence[Vote]) -> list[VoteFeatures]:
        factors = {source: self.pool_factor(source) for source in {vote.source for vote in votes}}
        faded = peer_weight(self.outcomes)
        return [
            VoteFeatures(
                index,
                vote.group,
                state.calibrate(vote.confidence, self.settings, self._voters),
                vote.confidence,
                state.centered_logit(vote.confidence),
                vote.peer_score * faded,
                factors[vote.source],
            )
            for vote, (index, state) in zip(votes, self.states_of(votes), strict=True)
        ]

    def state(self, index: int) -> AgentState:
        """An index that is not on record gets the state of a stranger."""
        return self.states.get(index) or AgentState("", "", "", Trust.new(self.settings))

    def recent_accuracy(self, index: int) -> float:
        return self.state(index).record(self.settings, self._usual_accuracy)

    def pool_factor(self, source: str) -> float:
        return pool_factor(self._voters, source, self.outcomes)

    @cached_property
    def _indexes(self) -> dict[tuple[str, str, str], int]:
        return {(state.agent, state.version, state.source): index for index, state in self.states.items()}

    @cached_property
    def _voters(self) -> list[AgentState]:
        return [state for state in self.states.values() if not state.shadow]

    @cached_property
    def _usual_accuracy(self) -> float:
        return usual_accuracy(self._voters, self.settings)

    def _newcomer(self, vote: Vote, place: int) -> tuple[int, AgentState]:
        for index, state in reversed(list(self.states.items())):
            is_kin = (state.agent, state.source) == (vote.agent, vote.source)
            if is_kin and ANY_VERSION in (state.version, vote.version):
                return index, state if vote.version == ANY_VERSION else state._replace(version=vote.version)
        stranger = AgentState(vote.agent, vote.version, vote.source, Trust.new(self.settings))
        return max(self.states, default=-1) + 1 + place, stranger


def peer_weight(outcomes: int, last: int = 500) -> float:
    """Agreement with the other agents fades out of the vote, and is gone by the `last` real outcome."""
    return max(1 - outcomes / last, 0) ** 2
