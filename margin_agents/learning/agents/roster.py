"""All the agents that a scope knows, at one moment, and how their votes look to a scorer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.features import VoteFeatures, logit
from margin_agents.learning.observation import ANY_VERSION

USUAL_ACCURACY, PRIOR_WEIGHT = 0.7, 0.6
"""An agent's `prior` adds to its vote by how far it lies above the usual accuracy, in log-odds."""


@dataclass(frozen=True)
class Roster:
    settings: Settings
    states: Mapping[int, AgentState]
    outcomes: int
    """The scope has had this many outcomes. They are its clock."""
    untold: float = 0
    """So many of them don't count as told: those presumed from silence, and most of each thumb."""

    @property
    def told(self) -> float:
        return self.outcomes - self.untold

    def states_of(self, votes: Sequence[Vote]) -> list[tuple[int, AgentState]]:
        """Find each vote's index and state. A new version starts anew, unless it inherits a recording."""
        indexes, found = {state[:3]: index for index, state in self.states.items()}, []
        for place, vote in enumerate(votes):
            index = indexes.get((vote.agent, vote.version, vote.source))
            index, state = self._newcomer(vote, place) if index is None else (index, self.states[index])
            found.append((index, state if state.prior == vote.prior else state._replace(prior=vote.prior)))
        return found

    def latest(self, agents: Iterable[str]) -> list[int | None]:
        """Find the index of the record that each agent has added to most lately."""
        oldest_first = sorted(self.states, key=lambda index: self.states[index].last_outcome)
        return list(map({self.states[index].agent: index for index in oldest_first}.get, agents))

    def features(self, votes: Sequence[Vote], found: Sequence[tuple[int, AgentState]]) -> list[VoteFeatures]:
        factors = {source: self.pool_factor(source) for source in {vote.source for vote in votes}}
        faded = peer_weight(self.told)
        features = []
        for vote, (index, state) in zip(votes, found, strict=True):
            stated, calibrated = vote.confidence, state.trust.calibrate(vote.confidence, self.settings)
            peer_score = vote.peer_score * faded
            if vote.prior is not None:  # It stands in for the outcomes that the agent has yet to get.
                unlearned = self._unlearned(state)
                stated, calibrated = (own + unlearned * (vote.prior - own) for own in (stated, calibrated))
                peer_score += unlearned * PRIOR_WEIGHT * (logit(vote.prior) - logit(USUAL_ACCURACY))
            centered, factor = state.centered_logit(vote.confidence), factors[vote.source]
            features.append(
                VoteFeatures(
                    index, vote.group, calibrated, stated, centered, peer_score, factor, bool(vote.checksum)
                )
            )
        return features

    def state(self, index: int) -> AgentState:
        """An index that is not on record gets the state of a stranger."""
        return self.states.get(index) or AgentState("", "", "", Trust.new(self.settings))

    def recent_accuracy(self, state: AgentState) -> float:
        """Give the moving average, had it started from the pool's. From 0.5, the seldom graded look poor."""
        start = self._usual_accuracy if state.prior is None else state.prior
        return state.trust.overall.accuracy + self._unlearned(state) * (start - 0.5)

    def pool_factor(self, source: str, lately: int = 100) -> float:
        """Give MARGIN's overall factor for all the voters with this source that were graded `lately`."""
        accuracy = confidence = 0.01
        for state in self.states.values():
            if self.outcomes - state.last_outcome < lately and state.source == source and not state.shadow:
                accuracy += state.trust.overall.accuracy
                confidence += state.trust.overall.confidence
        return accuracy / confidence

    @cached_property
    def _usual_accuracy(self) -> float:
        """This is the voters' mean recent accuracy, in which each counts as far as it has been graded."""
        voters = [state for state in self.states.values() if not state.shadow]
        graded = sum(1 - self._unlearned(state) for state in voters)
        return 0.5 + sum(state.trust.overall.accuracy - 0.5 for state in voters) / (graded + 0.2)

    def _unlearned(self, state: AgentState) -> float:
        """Give the share of a moving average that is still its starting value."""
        return (1 - self.settings.alpha) ** state.outcomes

    def _newcomer(self, vote: Vote, place: int) -> tuple[int, AgentState]:
        for index, state in reversed(list(self.states.items())):
            is_kin = (state.agent, state.source) == (vote.agent, vote.source)
            if is_kin and ANY_VERSION in (state.version, vote.version):
                return index, state if vote.version == ANY_VERSION else state._replace(version=vote.version)
        stranger = AgentState(vote.agent, vote.version, vote.source, Trust.new(self.settings))
        return max(self.states, default=-1) + 1 + place, stranger


def peer_weight(outcomes: float, last: int = 500) -> float:
    """Agreement with the other agents fades out of the vote, and is gone once `last` outcomes are told."""
    return max(1 - outcomes / last, 0) ** 2
