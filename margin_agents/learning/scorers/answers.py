"""The scorer for short answers, of which only one can be right. docs/method.md explains it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, Grades, Vote
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.features import VoteFeatures, logit
from margin_agents.learning.grades import group_grades
from margin_agents.learning.linear.logit import Array, BayesianLogit, Drift, softmax
from margin_agents.learning.observation import Observation
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.scorers.base import Scorer, Scores
from margin_agents.learning.scorers.vote import LearnedVote

WEIGHTS = {
    "constant": (0.4, 0.1),
    "chance": (0.5, 0.03),  # This is the answer's chance in the learned vote.
    "calibrated": (0.0, 0.01),  # This is the confidence of its most trusted vote.
    "stated": (0.35, 0.02),  # This is the mean confidence of its votes.
    "dissent": (-1.5, 1.0),  # This is the share of votes against it.
    "unheard": (0.0, 0.5),  # This is the share of the pool that failed or wasn't asked.
}
"""Each weight of the final probability has a prior mean and variance, and is stored under its name."""
PRIOR = BayesianLogit.new(WEIGHTS.values())
DRIFT = Drift.toward(PRIOR, [0.0075] + [0.0003] * (len(WEIGHTS) - 1))
"""Tasks get harder or easier sooner than anything else changes, so the constant moves fastest."""
UNFIT = -30.0
"""This score leaves an invalid answer no chance."""


class AnswerScores(Scores):
    is_exclusive = True

    def __init__(self, scorer: "AnswerScorer", observation: Observation, roster: Roster) -> None:
        super().__init__(observation, roster)
        self._scorer = scorer
        self.vote = scorer.vote.joined(self.agents)
        self.options = self.vote.options(self.features)
        self._unfit = {vote.group for vote in observation.votes if not vote.fits}
        self._scores = self._without_unfit(self.options.dot(self.vote.model.mean).tolist())
        self._signs: dict[int, Array] = {}

    @cached_property
    def top(self) -> int:
        return self.speaker(self.candidates("learned")[0])

    def candidates(self, rule: VoteRule) -> list[Candidate]:
        last = [place for place, vote in enumerate(self.features) if vote.group in self._unfit]
        return self._ranked(rule, [self._scores[vote.group] for vote in self.features], last)

    def probability(self, candidate: Candidate) -> float:
        return self._probability(self.signs_for(self._group(candidate)))

    def proven(self, candidate: Candidate) -> float:
        """Only outcomes stand behind the promise, so the agents' agreement with each other is left out."""
        if not any(vote.peer_score for vote in self.features):
            return self.probability(candidate)
        scores = self.vote.scores([vote._replace(peer_score=0) for vote in self.features])
        alone = self._probability(self._signs_by(self._without_unfit(scores), self._group(candidate)))
        return min(self.probability(candidate), alone)

    def priors(self, candidates: Sequence[Candidate]) -> list[float]:
        chances = self.chances(Grades())
        return [chances[self.speaker(candidate)] for candidate in candidates]

    def weights(self) -> list[float]:
        apart = [vote._replace(group=place) for place, vote in enumerate(self.features)]
        return self.vote.scores(apart)[:-1]

    def chances(self, grades: Grades) -> list[float]:
        top = Candidate(self.top)
        graded = group_grades(self.observation.votes, grades.known) if grades.winner_only else {}
        graded = graded or {self._group(top): self.probability(top)}
        chances = softmax(self._scores)
        rest = sum(chance for group, chance in enumerate(chances) if group not in graded)
        scale = (1 - max(graded.values())) / max(rest, 1e-300)
        return [graded.get(vote.group, min(chances[vote.group] * scale, 1.0)) for vote in self.features]

    def information(self) -> float:
        return self.vote.information(self.options)

    def lead(self, candidate: Candidate) -> float:
        *scores, _ = self._scores
        return scores.pop(self._group(candidate)) - max(scores, default=0)

    def signs_for(self, group: int) -> Array:
        """Give the features by which the final probability judges an answer, in the order of `WEIGHTS`."""
        if group not in self._signs:
            self._signs[group] = self._signs_by(self._scores, group)
        return self._signs[group]

    def _signs_by(self, scores: Sequence[float], group: int) -> Array:
        behind = [vote for vote in self.features if vote.group == group]
        return np.array(
            [
                1,
                logit(softmax(scores)[group], 0.001),
                logit(max(vote.relative for vote in behind), 0.05),
                logit(sum(vote.stated for vote in behind) / len(behind), 0.01),
                1 - len(behind) / (len(self.features) - len(self._unfit - {group})),
                self.observation.unheard_share,
            ]
        )

    def _without_unfit(self, scores: Sequence[float]) -> list[float]:
        return [UNFIT if group in self._unfit else score for group, score in enumerate(scores)]

    def _probability(self, signs: Array) -> float:
        return self._scorer.probability.probability(signs)

    def _group(self, candidate: Candidate) -> int:
        return self.features[self.speaker(candidate)].group


@dataclass(frozen=True)
class AnswerScorer(Scorer[AnswerScores]):
    """The vote's own chances assume one right answer and a full pool. A logistic model corrects them."""

    name = "answer"
    goes_by_groups = True

    vote: LearnedVote = field(default_factory=LearnedVote.new)
    probability: BayesianLogit = PRIOR

    @staticmethod
    def takes(votes: Sequence[Vote]) -> bool:
        return True

    def predict(self, observation: Observation, roster: Roster) -> AnswerScores:
        return AnswerScores(self, observation, roster)

    def learn(self, scores: AnswerScores, grades: Grades) -> Self:
        observation, probability = scores.observation, self.probability
        by_group = group_grades(observation.votes, grades.known)
        group = observation.votes[scores.top if observation.winner is None else observation.winner].group
        if group in by_group and grades.source != "judge":  # A judge's hints echo this very probability.
            probability = probability.updated_once(scores.signs_for(group), by_group[group])
            probability = probability.drifted(DRIFT)
        return type(self)(scores.vote.after(scores.agents, scores.options, by_group), probability)

    def strength(self, agent: int, roster: Roster) -> tuple[float, float]:
        state = roster.state(agent)
        usual = state.trust.overall.accuracy / roster.pool_factor(state.source)
        return self.vote.strength(VoteFeatures(agent, 0, usual))

    @property
    def agents(self) -> Sequence[int]:
        return self.vote.agents

    def without(self, gone: Collection[int]) -> Self:
        return type(self)(self.vote.without(gone), self.probability)

    def stored(self) -> dict[str, Any]:
        return {"vote": self.vote.stored(), "probability": self.probability.stored(list(WEIGHTS))}

    @classmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        return cls(LearnedVote.restored(data["vote"]), PRIOR.restored(data["probability"], list(WEIGHTS)))
