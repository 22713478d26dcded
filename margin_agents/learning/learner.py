"""All that a scope has learned, and how outcomes change it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.accuracy import Change, Skills
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Settings
from margin_agents.learning.exploration import BlindSpots
from margin_agents.learning.grades import grade_of_choice, implied_grades
from margin_agents.learning.linear.weights import MOST_AGENTS
from margin_agents.learning.observation import Grades, Observation, Vote
from margin_agents.learning.routing.utilities import Utilities
from margin_agents.learning.scorers import SCORERS, scorer_for
from margin_agents.learning.scorers.base import Scorer, Scores


class Reports(NamedTuple):
    """The latest run of outcomes that no audit asked for, and the share of right winners among them."""

    outcomes: int = 0
    right: float = 0.0

    def after(self, grade: float) -> Reports:
        return Reports(self.outcomes + 1, self.right + (grade - self.right) / min(self.outcomes + 1, 200))


@dataclass
class Learner:
    """Learning replaces its parts and never changes them, so a shallow copy is a whole one."""

    roster: Roster = field(default_factory=lambda: Roster(Settings(), {}, 0))
    scorers: Mapping[str, Scorer[Any]] = field(default_factory=lambda: {new.name: new() for new in SCORERS})
    taught: Counter[str] = field(default_factory=Counter)
    """Each scorer has had this many outcomes."""
    skills: Skills = field(default_factory=Skills)
    blind_spots: BlindSpots = field(default_factory=BlindSpots)
    budget: ErrorBudget = field(default_factory=ErrorBudget)
    reports: Reports = field(default_factory=Reports)

    @classmethod
    def new(cls, settings: Settings) -> Learner:
        return cls(Roster(settings, {}, 0))

    @property
    def settings(self) -> Settings:
        return self.roster.settings

    @property
    def agents(self) -> Mapping[int, AgentState]:
        return self.roster.states

    @property
    def outcomes(self) -> int:
        return self.roster.outcomes

    def scorer(self, votes: Sequence[Vote] = ()) -> Scorer[Any]:
        """Return the scorer of these votes or, without any, that of the scope's usual work."""
        if votes:
            return self.scorers[scorer_for(votes).name]
        return self.scorers[max(reversed(list(self.scorers)), key=self.taught.__getitem__)]

    def predict(self, observation: Observation) -> Scores:
        scores: Scores = self.scorer(observation.votes).predict(observation, self.roster)
        return scores

    def strengths(self, agents: Iterable[str], votes: Sequence[Vote] = ()) -> list[tuple[float, float]]:
        """Say what each agent's usual answer would count for beside these votes, and the doubt about that."""
        indexes = (-1 if index is None else index for index in self.roster.latest(agents))
        return [self.scorer(votes).strength(index, self.roster) for index in indexes]

    def utilities(self, costs: Mapping[str, float], price: float) -> Utilities:
        latest = self.roster.latest(costs)
        indexes = [-1 - place if index is None else index for place, index in enumerate(latest)]
        skills = self._skills_of(indexes)
        return Utilities(
            list(costs),
            *skills.accuracies.of(indexes),
            resolution=np.array([self.roster.state(index).resolution for index in indexes]),
            risen=np.array([skills.changes.get(index, Change()).risen for index in indexes]),
            helpfulness=skills.helpfulness,
            cost=np.array(list(costs.values()), dtype=float),
            price=price,
        )

    def learn(self, observation: Observation, grades: Grades, scores: Scores | None = None) -> None:
        """Learn from an outcome. The decision's own `scores` spare work if nothing was learned since."""
        if observation.drawn is False or grades.is_empty:
            return
        if grades.thumb is not None or any(vote.agent in grades.known for vote in observation.votes):
            if scores is None or scores.roster is not self.roster:
                scores = self.predict(observation)
            self._learn_votes(scores.about(observation), grades)
        for vote in observation.shadows[: observation.shadows_before_outcome]:
            self.learn_shadow(vote, observation, grades)

    def learn_shadow(self, vote: Vote, observation: Observation, grades: Grades) -> None:
        [(index, state)] = self.roster.states_of([vote])
        chance = state.trust.calibrate(vote.confidence, self.settings)
        grade = implied_grades(observation, grades, {vote.agent: chance}).get(vote.agent)
        if grade is None or observation.drawn is False:
            return
        state = state if index in self.agents else state._replace(shadow=True)
        state = state.after(vote, grade, self.settings, self.outcomes)
        self.roster = replace(self.roster, states={**self.agents, index: state})
        if index in self.skills.accuracies.agents:
            self.skills = self.skills.after({index: grade})

    def forget(self, agent: str) -> None:
        self._drop_weights([index for index, state in self.agents.items() if state.agent == agent])
        kept = {index: state for index, state in self.agents.items() if state.agent != agent}
        self.roster = replace(self.roster, states=kept)

    def copy(self) -> Learner:
        return replace(self)

    def _learn_votes(self, scores: Scores, grades: Grades) -> None:
        observation = scores.observation
        votes, scorer = observation.votes, self.scorer(observation.votes)
        # There is room for the pool twice over, since who answers varies. A smaller ask takes none away.
        room = max(MOST_AGENTS, len(self._weighted()), 2 * (len(votes) + observation.unheard))
        has_gaps = any(vote.agent not in grades.known for vote in votes)
        chances = dict(zip(scores.names, scores.chances(grades), strict=True)) if has_gaps else {}
        self._learn_choice(scores, grades)
        self._learn_agents(observation, implied_grades(observation, grades, chances), grades)
        self.scorers = {**self.scorers, scorer.name: scorer.learn(scores, grades)}
        self.taught = self.taught + Counter([scorer.name])
        self.blind_spots = self.blind_spots.after(votes, grades)
        if len(weighted := self._weighted()) > room:
            self._drop_weights(sorted(weighted, key=lambda index: self.agents[index].last_outcome)[:-room])

    def _learn_choice(self, scores: Scores, grades: Grades) -> None:
        """Count the outcome of an answer that one vote gave whole. Nobody chose one in an imported trace."""
        observation = scores.observation
        if observation.shown:
            return
        top = scores.candidates("learned")[0] if observation.winner is None else Candidate(observation.winner)
        if top.vote is None or (grade := grades.known.get(scores.names[top.vote])) is None:
            return
        stated = scores.probability(top) if observation.probability is None else observation.probability
        self.budget = self.budget.after(stated, grade, observation.max_error, observation.abstained)
        is_volunteered = observation.drawn is None and observation.probability is not None
        self.reports = self.reports.after(grade) if is_volunteered else Reports()

    def _learn_agents(self, observation: Observation, by_agent: Mapping[str, float], grades: Grades) -> None:
        found, now = self.roster.states_of(observation.votes), self.outcomes + 1
        skills, states = self._skills_of(index for index, _ in found), dict(self.agents)
        by_index, follow_ups = {}, []
        for vote, (index, state) in zip(observation.votes, found, strict=True):
            if vote.agent in by_agent:
                by_index[index] = by_agent[vote.agent]
                state = state.after(vote, by_agent[vote.agent], self.settings, now)
            if vote.follow_up:
                follow_ups.append(index)
            states[index] = state._replace(shadow=False) if state.shadow else state
        self.roster = Roster(self.settings, states, now)
        self.skills = skills.after(by_index, grade_of_choice(observation, grades), follow_ups)

    def _skills_of(self, indexes: Iterable[int]) -> Skills:
        skills = self.skills
        for index in indexes:
            if index not in skills.accuracies.agents and self.roster.state(index).outcomes:
                skills = skills.with_record(index, self.roster.recent_accuracy(index))
        return skills

    def _weighted(self) -> set[int]:
        return {agent for scorer in self.scorers.values() for agent in scorer.agents}

    def _drop_weights(self, gone: Sequence[int]) -> None:
        self.scorers = {name: scorer.without(gone) for name, scorer in self.scorers.items()}
        self.skills = self.skills.without(gone)
