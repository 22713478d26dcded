"""All that a scope has learned, and how outcomes change it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, Grades, Vote
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.accuracy import AccuracyTracker
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Settings
from margin_agents.learning.exploration import BlindSpots
from margin_agents.learning.grades import grade_of_choice, implied_grades
from margin_agents.learning.linear.weights import MOST_AGENTS
from margin_agents.learning.observation import Observation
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
    taught: Mapping[str, int] = field(default_factory=dict)
    """Each scorer has had this many outcomes."""
    accuracy: AccuracyTracker = field(default_factory=AccuracyTracker)
    blind_spots: BlindSpots = field(default_factory=BlindSpots)
    budget: ErrorBudget = field(default_factory=ErrorBudget)
    reports: Reports = field(default_factory=Reports)
    tracks_accuracy: bool = True
    """Only a replay can know that nobody will ask whom to ask, and spare that work."""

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
        return self.scorers[max(reversed(list(self.scorers)), key=lambda name: self.taught.get(name, 0))]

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
        accuracy = self._accuracy_with(indexes)
        return Utilities(
            list(costs),
            *accuracy.accuracies.of(indexes),
            states=list(map(self.agents.get, indexes)),
            helpfulness=accuracy.lead.helpfulness,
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
            scores.observation = observation  # The votes are the same, and now it has the result too.
            self._learn_votes(scores, grades)
        for vote in observation.shadows[: observation.shadows_before_outcome]:
            self.learn_shadow(vote, observation, grades)

    def learn_shadow(self, vote: Vote, observation: Observation, grades: Grades) -> None:
        [(index, state)] = self.roster.states_of([vote])
        chance = state.trust.calibrate(vote.confidence, self.settings)
        grade = implied_grades(observation, grades, {vote.agent: chance}).get(vote.agent)
        if grade is None or observation.drawn is False:
            return
        if index in self.accuracy.accuracies.places:
            self.accuracy = self.accuracy.after(
                {index: grade}, {index: self.outcomes - state.last_outcome}, None
            )
        state = state if index in self.agents else state._replace(shadow=True)
        state = state.after(vote.confidence, grade, self.settings, self.outcomes)
        self.roster = replace(self.roster, states={**self.agents, index: state})

    def forget(self, agent: str) -> None:
        self._drop_weights([index for index, state in self.agents.items() if state.agent == agent])
        kept = {index: state for index, state in self.agents.items() if state.agent != agent}
        self.roster = replace(self.roster, states=kept)

    def copy(self) -> Learner:
        return replace(self)

    def _learn_votes(self, scores: Scores, grades: Grades) -> None:
        observation = scores.observation
        votes, scorer = observation.votes, self.scorer(observation.votes)
        weighted_before = self._weighted() if len(self.agents) > MOST_AGENTS else ()
        has_gaps = any(vote.agent not in grades.known for vote in votes)
        chances = dict(zip(scores.names, scores.chances(grades), strict=True)) if has_gaps else {}
        self._learn_choice(scores, grades)
        implied = implied_grades(observation, grades, chances)
        self._learn_agents(scores, implied, grade_of_choice(observation, grades))
        self.scorers = {**self.scorers, scorer.name: scorer.learn(scores, grades)}
        self.taught = {**self.taught, scorer.name: self.taught.get(scorer.name, 0) + 1}
        self.blind_spots = self.blind_spots.after(votes, grades)
        # There is room for the pool twice over, since who answers varies. A smaller ask takes none away.
        room = max(MOST_AGENTS, len(weighted_before), 2 * (len(votes) + observation.unheard))
        if len(self.agents) > room and len(weighted := self._weighted()) > room:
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

    def _learn_agents(self, scores: Scores, by_agent: Mapping[str, float], of_winner: float | None) -> None:
        settings, states, now = self.settings, dict(self.agents), self.outcomes + 1
        grades, waits = {}, {}
        for vote, (index, state) in zip(scores.observation.votes, scores.states, strict=True):
            if vote.agent in by_agent:
                grades[index] = by_agent[vote.agent]
                if not vote.follow_up:
                    waits[index] = now - state.last_outcome
                state = state.after(vote.confidence, grades[index], settings, now)
            states[index] = state._replace(shadow=False) if state.shadow else state
        if self.tracks_accuracy:
            self.accuracy = self._accuracy_with(grades).after(grades, waits, of_winner)
        self.roster = Roster(settings, states, now)

    def _accuracy_with(self, indexes: Iterable[int]) -> AccuracyTracker:
        accuracy, known = self.accuracy, self.accuracy.accuracies.places
        for index in indexes:
            if index not in known and index in self.agents and self.agents[index].outcomes:
                accuracy = accuracy.with_record(index, self.roster.recent_accuracy(index))
        return accuracy

    def _weighted(self) -> set[int]:
        return {agent for scorer in self.scorers.values() for agent in scorer.agents}

    def _drop_weights(self, gone: Sequence[int]) -> None:
        self.scorers = {name: scorer.without(gone) for name, scorer in self.scorers.items()}
        self.accuracy = self.accuracy.without(gone)
