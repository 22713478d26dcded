"""How outcomes change what a scope has learned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from margin_agents.learning.features import VoteFeatures, winner
from margin_agents.learning.linear.logit import softmax
from margin_agents.learning.linear.weights import MOST_AGENTS
from margin_agents.learning.observation import Grades, Observation, Vote
from margin_agents.learning.predictor import Predictor, options_of, top_reply
from margin_agents.learning.scorers import probability
from margin_agents.learning.scorers.fields.model import from_outcomes
from margin_agents.learning.scorers.replies import Replies
from margin_agents.learning.scorers.vote import group_grades, posterior
from margin_agents.learning.shadows import shadow_grade


class Reports(NamedTuple):
    """The latest run of outcomes that no audit asked for, and the share of right winners among them."""

    outcomes: int = 0
    right: float = 0.0

    def after(self, grade: float) -> Reports:
        return Reports(self.outcomes + 1, self.right + (grade - self.right) / min(self.outcomes + 1, 200))


@dataclass
class Learner(Predictor):
    reports: Reports = field(default_factory=Reports)

    def learn(self, observation: Observation, grades: Grades) -> None:
        if observation.drawn is False or grades.is_empty:
            return
        if grades.thumb is not None or any(vote.agent in grades.known for vote in observation.votes):
            self._learn_votes(observation, grades)
        for vote in observation.shadows[: observation.shadows_before_outcome]:
            self.learn_shadow(vote, observation, grades)

    def learn_shadow(self, vote: Vote, observation: Observation, grades: Grades) -> None:
        [(index, state)] = self.states_of([vote])
        grade = shadow_grade(vote, observation, grades, state.trust.calibrate(vote.confidence, self.settings))
        if grade is not None and observation.drawn is not False:
            state = state if index in self.agents else state._replace(shadow=True)
            self.agents[index] = state.after(vote, grade, self.settings, self.outcomes)
            if index in self.skills.accuracies.agents:
                self.skills = self.skills.after({index: grade})

    def _learn_votes(self, observation: Observation, grades: Grades) -> None:
        votes, states = observation.votes, self.states_of(observation.votes)
        features = self._features(votes, states)
        # Room for the pool twice over, since who answers varies. A smaller ask doesn't take it away.
        room = max(MOST_AGENTS, len(self._weighted()), 2 * (len(votes) + observation.unheard))
        inferred: dict[str, float] = {}
        if observation.unit == "reply":
            self._learn_replies(observation, self._replies(observation, features, states), grades)
        elif observation.unit == "field":
            inferred = self._learn_fields(observation, features, grades)
        else:
            inferred = self._learn_vote(observation, features, grades)
        self.outcomes, self.unit = self.outcomes + 1, observation.unit
        skills, by_agent, by_index = (
            self._skills_of(index for index, _ in states),
            inferred | grades.known,
            {},
        )
        for vote, (index, state) in zip(votes, states, strict=True):
            if vote.agent in by_agent:
                by_index[index] = by_agent[vote.agent]
                state = state.after(vote, by_agent[vote.agent], self.settings, self.outcomes)
            self.agents[index] = state._replace(shadow=False) if state.shadow else state
        follow_ups = [index for vote, (index, _) in zip(votes, states, strict=True) if vote.follow_up]
        self.skills = skills.after(by_index, _grade_of_winner(observation, grades), follow_ups)
        if len(weighted := self._weighted()) > room:
            self._drop(sorted(weighted, key=lambda index: self.agents[index].last_outcome)[:-room])

    def forget(self, agent: str) -> None:
        self._drop([index for index, state in self.agents.items() if state.agent == agent])
        self.agents = {index: state for index, state in self.agents.items() if state.agent != agent}

    def copy(self) -> Learner:
        return replace(self, agents=dict(self.agents))

    def _learn_vote(
        self, observation: Observation, features: Sequence[VoteFeatures], grades: Grades
    ) -> dict[str, float]:
        """Returns the grades that can be inferred."""
        votes, scores = observation.votes, self.vote.scores(features)
        chances, by_group = softmax(scores), group_grades(votes, grades.known)
        won = observation.winner
        if won is None:
            won = winner(features, scores.tolist(), [vote.agent for vote in votes])
        if (group := votes[won].group) in by_group:
            of_winner = probability.features_of(features, group, chances[group], observation.unheard)
            self._learn_winner(
                observation, probability.probability(self.probability_model, of_winner), by_group[group]
            )
            self.probability_model = probability.learned(self.probability_model, of_winner, by_group[group])
        self.vote = self.vote.after(features, by_group)
        if not (grades.winner_only and observation.exclusive):
            return {}
        inferred = posterior(chances, by_group)
        return {vote.agent: inferred[vote.group] for vote in votes}

    def _learn_fields(
        self, observation: Observation, features: Sequence[VoteFeatures], grades: Grades
    ) -> dict[str, float]:
        options = options_of(observation, features)
        names = [vote.agent for vote in observation.votes]
        shown = observation.shown or self.fields.predict(options, names, None, by_eq_8=False).column(
            options.slots
        )
        marks, thumb = grades.marks, grades.thumb
        if marks is None and thumb is None:
            marks, thumb = from_outcomes(
                options.columns, [grades.known.get(v.agent) for v in observation.votes], shown
            )
        self.fields, shares = self.fields.after(options, shown, marks, thumb, self.outcomes)
        inferred = zip(observation.votes, shares, strict=False) if grades.thumb is False else ()
        return {vote.agent: share for vote, share in inferred}

    def _learn_replies(self, observation: Observation, replies: Replies, grades: Grades) -> None:
        names, scores = [vote.agent for vote in observation.votes], self.replies.scores(replies)
        by_index = {index: grades.known[name] for index, name in enumerate(names) if name in grades.known}
        won = top_reply(scores, observation) if observation.winner is None else observation.winner
        if won in by_index:
            self._learn_winner(observation, scores.probability(won), by_index[won])
        self.replies = self.replies.after(replies, by_index)
        self.blind_spots = self.blind_spots.after(observation.votes, grades)

    def _learn_winner(self, observation: Observation, predicted: float, grade: float) -> None:
        """`predicted` stands in where nobody was told a probability, as in a trace."""
        stated = predicted if observation.probability is None else observation.probability
        self.budget = self.budget.after(stated, grade, observation.max_error, observation.abstained)
        volunteered = observation.drawn is None and observation.probability is not None
        self.reports = self.reports.after(grade) if volunteered else Reports()

    def _weighted(self) -> list[int]:
        return list(dict.fromkeys(self.vote.agents + self.replies.agents + self.fields.vote.agents))

    def _drop(self, gone: Sequence[int]) -> None:
        self.vote, self.replies = self.vote.without(gone), self.replies.without(gone)
        self.fields, self.skills = self.fields.without(gone), self.skills.without(gone)


def _grade_of_winner(observation: Observation, grades: Grades) -> float | None:
    if observation.shown:
        return grades.marks and grades.marks.share(observation.shown)
    return (
        None if observation.winner is None else grades.known.get(observation.votes[observation.winner].agent)
    )
