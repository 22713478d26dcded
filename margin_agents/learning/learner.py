"""All that one scope has learned. Predicting never changes it; only `learn` and `forget` do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from margin_agents.learning import cascade, probability
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agent_state import AgentState
from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.features import VoteFeatures, summed_confidence, winner
from margin_agents.learning.logit import Array, BayesianLogit, softmax
from margin_agents.learning.observation import ANY_VERSION, Grades, Observation, Vote
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.vote import MOST_AGENTS, LearnedVote

States = list[tuple[int, AgentState]]


class Prediction(NamedTuple):
    winner: int
    """The index of the vote that speaks for the winning answer."""
    probability: float
    abstained: bool
    calibrated: list[float]
    lead: float
    """The winning answer's score in the learned vote, less that of its best rival."""


class Reports(NamedTuple):
    """The latest run of outcomes that no audit asked for, and the share of right winners among them."""

    outcomes: int = 0
    right: float = 0.0

    def after(self, grade: float) -> Reports:
        return Reports(self.outcomes + 1, self.right + (grade - self.right) / min(self.outcomes + 1, 200))


@dataclass
class Learner:
    settings: Settings = field(default_factory=Settings)
    agents: dict[int, AgentState] = field(default_factory=dict)
    vote: LearnedVote = field(default_factory=LearnedVote)
    probability_model: BayesianLogit = probability.PRIOR
    budget: ErrorBudget = field(default_factory=ErrorBudget)
    outcomes: int = 0
    reports: Reports = field(default_factory=Reports)

    def predict(self, observation: Observation, rule: VoteRule = "learned") -> Prediction:
        votes, unheard, max_error = observation.votes, observation.unheard, observation.max_error
        features = self._features(votes, self._states_of(votes))
        scores = self.vote.scores(features)
        ranking = scores.tolist() if rule == "learned" else summed_confidence(features)
        won = winner(features, ranking, [vote.agent for vote in votes])
        group = votes[won].group
        sure = probability.probability(
            self.probability_model, probability.features_of(features, group, softmax(scores)[group], unheard)
        )
        abstained = max_error is not None and not self.budget.allows(sure, max_error)
        rival = max((score for other, score in enumerate(scores[:-1]) if other != group), default=0)
        lead = float(scores[group] - rival)
        return Prediction(won, sure, abstained, [one.calibrated for one in features], lead)

    def learn(self, observation: Observation, grades: Grades) -> None:
        if observation.drawn is False or not grades.known:
            return
        votes, states = observation.votes, self._states_of(observation.votes)
        features = self._features(votes, states)
        scores = self.vote.scores(features)
        chances, by_group = softmax(scores), _group_grades(votes, grades.known)
        won = observation.winner
        if won is None:
            won = winner(features, scores.tolist(), [vote.agent for vote in votes])
        group = votes[won].group
        if group in by_group:
            of_winner = probability.features_of(features, group, chances[group], observation.unheard)
            self._learn_winner(observation, of_winner, by_group[group])
        # Room for the pool twice over, since who answers varies. A smaller ask doesn't take it away.
        room = max(MOST_AGENTS, len(self.vote.agents), 2 * (len(votes) + observation.unheard))
        self.vote = self.vote.after(features, by_group)
        self.outcomes += 1
        inferred = _posterior(chances, by_group) if grades.winner_only and observation.exclusive else {}
        for vote, (index, state) in zip(votes, states, strict=True):
            if (grade := grades.known.get(vote.agent, inferred.get(vote.group))) is not None:
                state = state.after(vote, grade, self.settings, self.outcomes)
            self.agents[index] = state
        if len(self.vote.agents) > room:
            longest_silent = sorted(self.vote.agents, key=lambda index: self.agents[index].last_outcome)
            self.vote = self.vote.without(longest_silent[:-room])

    def forget(self, agent: str) -> None:
        self.vote = self.vote.without([index for index, state in self.agents.items() if state.agent == agent])
        self.agents = {index: state for index, state in self.agents.items() if state.agent != agent}

    def candidates(self, costs: Mapping[str, float]) -> list[cascade.Candidate]:
        """The agents in the order in which a cascade asks them, each judged by its latest record."""
        oldest_first = sorted(self.agents, key=lambda index: self.agents[index].last_outcome)
        latest = {self.agents[index].agent: index for index in oldest_first}
        candidates = []
        for agent, cost in costs.items():
            index = latest.get(agent, -1)
            accuracy = self.agents[index].trust.overall.accuracy if agent in latest else 0.5
            candidates.append(cascade.Candidate(agent, *self.vote.strength(index, accuracy), cost))
        return cascade.in_order(candidates)

    def copy(self) -> Learner:
        return replace(self, agents=dict(self.agents))

    def _learn_winner(self, observation: Observation, features: Array, grade: float) -> None:
        if (stated := observation.probability) is None:
            stated = probability.probability(self.probability_model, features)
        self.budget = self.budget.after(stated, grade, observation.max_error, observation.abstained)
        self.probability_model = probability.learned(self.probability_model, features, grade)
        volunteered = observation.drawn is None and observation.probability is not None
        self.reports = self.reports.after(grade) if volunteered else Reports()

    def _states_of(self, votes: Sequence[Vote]) -> States:
        """Each vote's state and its index. A new version starts anew, unless it inherits a recording."""
        indexes = {(state.agent, state.version, state.source): index for index, state in self.agents.items()}
        free, states = max(self.agents, default=-1) + 1, []
        for vote in votes:
            index = indexes.get((vote.agent, vote.version, vote.source))
            if index is not None:
                states.append((index, self.agents[index]))
                continue
            kin = [
                (index, state if vote.version == ANY_VERSION else state._replace(version=vote.version))
                for index, state in self.agents.items()
                if (state.agent, state.source) == (vote.agent, vote.source)
                and ANY_VERSION in (state.version, vote.version)
            ]
            stranger = AgentState(vote.agent, vote.version, vote.source, Trust.new(self.settings))
            states.append(kin[-1] if kin else (free + len(states), stranger))
        return states

    def _features(self, votes: Sequence[Vote], states: States) -> list[VoteFeatures]:
        features = []
        for vote, (index, state) in zip(votes, states, strict=True):
            stated = vote.confidence
            calibrated = state.calibrate(stated, self.settings, self.agents.values())
            features.append(VoteFeatures(index, vote.group, calibrated, stated, state.centered_logit(stated)))
        return features


def _group_grades(votes: Sequence[Vote], known: Mapping[str, float]) -> dict[int, float]:
    grades: dict[int, list[float]] = {}
    for vote in votes:
        if vote.agent in known:
            grades.setdefault(vote.group, []).append(known[vote.agent])
    return {group: fmean(own) for group, own in grades.items()}


def _posterior(chances: Array, graded: Mapping[int, float]) -> dict[int, float]:
    """The chance of each answer, given the grades of some. Leaving dissenters out would bias their record."""
    rest = {group: float(chance) for group, chance in enumerate(chances) if group not in graded}
    scale = (1 - max(graded.values())) / max(sum(rest.values()), 1e-300)
    return {group: min(chance * scale, 1.0) for group, chance in rest.items()} | dict(graded)
