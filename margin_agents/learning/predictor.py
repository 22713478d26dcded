"""What a scope predicts from all that it has learned. Nothing here changes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.accuracy import Change, Skills
from margin_agents.learning.agents.dawid_skene import fade
from margin_agents.learning.agents.state import AgentState, pool_factor, usual_accuracy
from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.exploration import BlindSpots, challenger
from margin_agents.learning.features import VoteFeatures, summed_confidence, winner
from margin_agents.learning.linear.logit import BayesianLogit, softmax
from margin_agents.learning.observation import ANY_VERSION, Observation, Unit, Vote
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.routing.utilities import Outlook
from margin_agents.learning.scorers import probability
from margin_agents.learning.scorers.fields.model import FieldModel, FieldPrediction, in_doubt
from margin_agents.learning.scorers.fields.options import Options
from margin_agents.learning.scorers.replies import Replies, ReplyScores, Scores, replies_of
from margin_agents.learning.scorers.vote import LearnedVote

States = list[tuple[int, AgentState]]


class Prediction(NamedTuple):
    winner: int
    """The index of the vote that speaks for the winning answer."""
    probability: float
    abstained: bool
    calibrated: list[float]
    lead: float
    """The winning answer's score in the learned vote, less that of its best rival."""
    explored: bool = False
    fields: FieldPrediction | None = None
    """With them, `winner` gave the most fields, and to abstain is to have some field in doubt."""


@dataclass
class Predictor:
    settings: Settings = field(default_factory=Settings)
    agents: dict[int, AgentState] = field(default_factory=dict)
    vote: LearnedVote = field(default_factory=LearnedVote.new)
    probability_model: BayesianLogit = probability.PRIOR
    replies: ReplyScores = field(default_factory=ReplyScores.new)
    fields: FieldModel = field(default_factory=FieldModel)
    skills: Skills = field(default_factory=Skills)
    unit: Unit = "answer"
    """That of the latest outcome. It says which of the three models agents are judged by."""
    blind_spots: BlindSpots = field(default_factory=BlindSpots)
    budget: ErrorBudget = field(default_factory=ErrorBudget)
    outcomes: int = 0

    def predict(self, observation: Observation, rule: VoteRule = "learned") -> Prediction:
        votes, states = observation.votes, self.states_of(observation.votes)
        features, names = self._features(votes, states), [vote.agent for vote in votes]
        if observation.unit == "field":
            return self._predict_fields(observation, features, rule)
        won = winner(features, summed_confidence(features), names) if rule == "margin" else None
        proven = 1.0
        if observation.unit == "reply":
            own = self.replies.scores(self._replies(observation, features, states))
            won = won if won is not None and won in observation.eligible else top_reply(own, observation)
            sure, lead = own.probability(won), float(own.mean[won])
        else:
            scores = self.vote.scores(features)
            won = winner(features, scores.tolist(), names) if won is None else won
            group = votes[won].group
            rival = max((score for other, score in enumerate(scores[:-1]) if other != group), default=0)
            sure, lead = self._probability(observation, features, group), float(scores[group] - rival)
            if observation.max_error is not None and any(one.peer_score for one in features):
                # Only outcomes stand behind the promise of `max_error`.
                proven = self._probability(
                    observation, [one._replace(peer_score=0) for one in features], group
                )
        abstained = self._abstains(observation, min(sure, proven))
        return Prediction(won, sure, abstained, [one.calibrated for one in features], lead)

    def weights(self, observation: Observation, made: Prediction, rule: VoteRule) -> list[float]:
        """What each vote counted for: its part of a score, or how far it is likely to be right."""
        if rule == "margin":
            return made.calibrated
        if made.fields:
            return made.fields.expected
        if observation.unit == "reply":
            return list(map(self.reply_scores(observation).probability, range(len(observation.votes))))
        return list(self.vote.shares(self.features(observation.votes)).tolist())

    def explore(self, observation: Observation, top: Prediction, luck: float) -> Prediction:
        """`top`, or now and then another reply. It never turns an answer into an abstention."""
        if not (observation.unit == "reply" and self.blind_spots.call_for_exploring):
            return top
        scores = self.reply_scores(observation)
        shown = challenger(observation.votes, scores, top.winner, luck)
        sure = scores.probability(shown)
        abstained = self._abstains(observation, sure)
        # A pool that abstains must explore too, or it never finds the agent that would let it answer.
        if shown == top.winner or shown not in observation.eligible or (abstained and not top.abstained):
            return top
        return top._replace(winner=shown, probability=sure, abstained=abstained, explored=True)

    def features(self, votes: Sequence[Vote]) -> list[VoteFeatures]:
        return self._features(votes, self.states_of(votes))

    def reply_scores(self, observation: Observation) -> Scores:
        states = self.states_of(observation.votes)
        return self.replies.scores(
            self._replies(observation, self._features(observation.votes, states), states)
        )

    def strength(self, index: int | None) -> tuple[float, float]:
        """What an agent's usual answer counts for, and the doubt about that. `None` is a stranger."""
        state = AgentState("", "", "", Trust.new(self.settings)) if index is None else self.agents[index]
        index = -1 if index is None else index
        if self.unit == "answer":
            return self.vote.strength(index, state.trust.overall.accuracy / self._pool_factor(state.source))
        if self.unit == "field":
            return self.fields.vote.strength(index, state.trust.overall.accuracy)
        usual = usual_accuracy(self._voters(), self.settings)
        return self.replies.strength(index, state.record(self.settings, usual), state.mean_logit)

    def strengths(self, agents: Iterable[str]) -> list[tuple[float, float]]:
        return list(map(self.strength, self._latest(agents)))

    def outlook(self, costs: Mapping[str, float], price: float) -> Outlook:
        indexes = [-1 - place if one is None else one for place, one in enumerate(self._latest(costs))]
        skills = self._skills_of(indexes)
        return Outlook(
            list(costs),
            *skills.accuracies.of(indexes),
            resolution=np.array([self.agents[one].resolution if one >= 0 else 0 for one in indexes]),
            risen=np.array([skills.changes.get(one, Change()).risen for one in indexes]),
            helpfulness=skills.helpfulness,
            cost=np.array(list(costs.values()), dtype=float),
            price=price,
        )

    def _probability(self, observation: Observation, features: Sequence[VoteFeatures], group: int) -> float:
        chance = softmax(self.vote.scores(features))[group]
        of_group = probability.features_of(features, group, chance, observation.unheard)
        return probability.probability(self.probability_model, of_group)

    def _predict_fields(
        self, observation: Observation, features: Sequence[VoteFeatures], rule: VoteRule
    ) -> Prediction:
        names, options = [vote.agent for vote in observation.votes], options_of(observation, features)
        fields = self.fields.predict(options, names, observation.shown, by_eq_8=rule == "margin")
        won = min(range(len(names)), key=lambda n: (-fields.shares[n], -features[n].calibrated, names[n]))
        doubts = observation.max_error is not None and bool(
            in_doubt(options.slots, fields, observation.max_error)
        )
        return Prediction(
            won, fields.record, doubts, [one.calibrated for one in features], fields.lead, fields=fields
        )

    def _abstains(self, observation: Observation, sure: float) -> bool:
        return observation.max_error is not None and not self.budget.allows(sure, observation.max_error)

    def _latest(self, agents: Iterable[str]) -> list[int | None]:
        """Each agent is judged by the record that it has added to most lately."""
        oldest_first = sorted(self.agents, key=lambda index: self.agents[index].last_outcome)
        return list(map({self.agents[index].agent: index for index in oldest_first}.get, agents))

    def _skills_of(self, indexes: Iterable[int]) -> Skills:
        skills = self.skills
        for index in indexes:
            if index not in skills.accuracies.agents and (state := self.agents.get(index)) and state.outcomes:
                usual = usual_accuracy(self._voters(), self.settings)
                skills = skills.with_record(index, state.record(self.settings, usual))
        return skills

    def _voters(self) -> list[AgentState]:
        return [state for state in self.agents.values() if not state.shadow]

    def _pool_factor(self, source: str) -> float:
        return pool_factor(self._voters(), source, self.outcomes)

    def _replies(self, observation: Observation, features: Sequence[VoteFeatures], states: States) -> Replies:
        usual = usual_accuracy(self._voters(), self.settings)
        return replies_of(observation, features, [state.record(self.settings, usual) for _, state in states])

    def states_of(self, votes: Sequence[Vote]) -> States:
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
        features, voters = [], self._voters()
        factors = {source: self._pool_factor(source) for source in {vote.source for vote in votes}}
        for vote, (index, state) in zip(votes, states, strict=True):
            stated = vote.confidence
            calibrated = state.calibrate(stated, self.settings, voters)
            centered, peer_score = state.centered_logit(stated), vote.peer_score * fade(self.outcomes)
            features.append(
                VoteFeatures(
                    index, vote.group, calibrated, stated, centered, peer_score, factors[vote.source]
                )
            )
        return features


def options_of(observation: Observation, features: Sequence[VoteFeatures]) -> Options:
    return Options([vote.column for vote in observation.votes if vote.column], features, observation.unheard)


def top_reply(scores: Scores, observation: Observation) -> int:
    """Ties go by name, never by order."""
    means = scores.mean.round(9).tolist()
    return min(observation.eligible, key=lambda index: (-means[index], observation.votes[index].agent))
