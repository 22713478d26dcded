"""All that a scope has learned, and how outcomes change it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, Grades, Vote
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.accuracy import AccuracyTracker
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Settings
from margin_agents.learning.checks import Worths
from margin_agents.learning.exploration import BlindSpots
from margin_agents.learning.features import logit
from margin_agents.learning.grades import (
    implied_grades,
    outcome_of_probability,
    outcomes_of_checked,
)
from margin_agents.learning.linear.logit import sigmoid
from margin_agents.learning.linear.weights import MOST_AGENTS
from margin_agents.learning.observation import Observation
from margin_agents.learning.routing.utilities import Utilities
from margin_agents.learning.scorers import SCORERS, scorer_for
from margin_agents.learning.scorers.base import Scorer, Scores
from margin_agents.learning.silence import ReportRates, Reports

THUMB = 0.25
"""A thumb says little about the losers, so it counts as this much of an outcome when agreement fades out."""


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
    worths: Worths = field(default_factory=Worths)
    hints: Mapping[str, int] = field(default_factory=dict)
    """So many of the outcomes came from a judge, and so many from silence."""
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

    @property
    def evidence(self) -> int:
        """This counts the outcomes that a person or a verifier gave."""
        return self.outcomes - sum(self.hints.values())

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

    def utilities(self, costs: Mapping[str, float], price: float, priors: Mapping[str, float]) -> Utilities:
        latest = self.roster.latest(costs)
        indexes = [-1 - place if index is None else index for place, index in enumerate(latest)]
        accuracy = self._accuracy_with(dict(zip(indexes, map(priors.get, costs), strict=True)))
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
            self._learn_votes(scores, _rebased(grades, scores))
        if grades.source == "judge":
            for checked in observation.checked:
                self.worths = self.worths.after_judging(checked.grades)
        elif not observation.checked:
            self._count_report(observation, grades)
        for vote in observation.shadows[: observation.shadows_before_outcome]:
            self.learn_shadow(vote, observation, grades)

    def learn_event(
        self, type_: str, observation: Observation, grades: Grades, scores: Scores | None = None
    ) -> None:
        """Learn an outcome, a verdict on the checks, or a hint from judges or from silence."""
        if type_ != "verdict" and not (grades.is_hint and observation.verified):
            self.learn(observation, grades, scores)
        if type_ == "verdict" or (grades.source == "silence" and observation.checked):
            self._learn_checks(observation, grades)

    def learn_rates(self, rates: ReportRates) -> None:
        self.reports = self.reports._replace(rates=rates)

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
        state = state.after(vote.confidence, grade, self.settings, self.outcomes, grades.is_hint)
        self.roster = replace(self.roster, states={**self.agents, index: state})

    def forget(self, agent: str) -> None:
        self._drop_weights([index for index, state in self.agents.items() if state.agent == agent])
        kept = {index: state for index, state in self.agents.items() if state.agent != agent}
        self.roster, self.worths = replace(self.roster, states=kept), self.worths.without(agent)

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
        self._learn_agents(scores, implied, grades)
        self.scorers = {**self.scorers, scorer.name: scorer.learn(scores, grades)}
        self.taught = {**self.taught, scorer.name: self.taught.get(scorer.name, 0) + 1}
        if grades.is_hint:
            self.hints = {**self.hints, grades.source: self.hints.get(grades.source, 0) + 1}
        else:
            self.blind_spots = self.blind_spots.after(votes, grades)
        # There is room for the pool twice over, since who answers varies. A smaller ask takes none away.
        room = max(MOST_AGENTS, len(weighted_before), 2 * (len(votes) + observation.unheard))
        if len(self.agents) > room and len(weighted := self._weighted()) > room:
            self._drop_weights(sorted(weighted, key=lambda index: self.agents[index].last_outcome)[:-room])

    def _learn_choice(self, scores: Scores, grades: Grades) -> None:
        """Count the outcome of an answer that one vote gave whole. Nobody chose one in an imported trace."""
        observation = scores.observation
        if observation.shown or grades.source == "judge":  # Only outcomes stand behind `max_error`.
            return
        # Under a verifier, the budget is kept for the vote's own choice.
        vote = observation.winner if observation.verified else observation.returned
        top = scores.candidates("learned")[0] if vote is None else Candidate(vote)
        if top.vote is None or (grade := grades.known.get(scores.names[top.vote])) is None:
            return
        stated = None if observation.verified else observation.probability
        stated = scores.probability(top) if stated is None else stated
        self.budget = self.budget.after(stated, grade, observation.max_error, observation.abstained)

    def _learn_checks(self, observation: Observation, grades: Grades) -> None:
        """Learn what the checks are worth. That is apart, since a verifier's outcome comes first."""
        if grades.source != "verifier" and observation.drawn is not False:
            for checked, outcome in outcomes_of_checked(observation, grades.without_verifier):
                self.worths = self.worths.after_outcome(checked.prior, checked.grades, outcome)
            came_true = outcome_of_probability(observation, grades)
            if observation.posterior is not None and came_true is not None:
                self.worths = self.worths.after_returning(observation.posterior, came_true)
            self._count_report(observation, grades)

    def _count_report(self, observation: Observation, grades: Grades) -> None:
        outcome = outcome_of_probability(observation, grades)
        if outcome is not None and observation.probability is not None:
            self.reports = self.reports.after(outcome, observation.probability)
        self.reports = self.reports._replace(number=self.reports.number + (not grades.is_hint))

    def _learn_agents(self, scores: Scores, by_agent: Mapping[str, float], given: Grades) -> None:
        settings, states, now = self.settings, dict(self.agents), self.outcomes + 1
        grades, waits = {}, {}
        for vote, (index, state) in zip(scores.observation.votes, scores.states, strict=True):
            if vote.is_students:
                continue
            if vote.agent in by_agent:
                grades[index] = by_agent[vote.agent]
                if not vote.follow_up:
                    waits[index] = now - state.last_outcome
                state = state.after(vote.confidence, grades[index], settings, now, given.is_hint)
            states[index] = state._replace(shadow=False) if state.shadow else state
        if self.tracks_accuracy:
            accuracy = self._accuracy_with({index: states[index].prior for index in grades})
            self.accuracy = accuracy.after(grades, waits, scores.grade_of_vote(given))
        told = 0 if given.source == "silence" else THUMB if given.winner_only else 1
        self.roster = Roster(settings, states, now, self.roster.untold + 1 - told)

    def _accuracy_with(self, priors: Mapping[int, float | None]) -> AccuracyTracker:
        """Take in those of these agents that have a record or a prior, and that the tracker doesn't know."""
        accuracy, known = self.accuracy, self.accuracy.accuracies.places
        for index, prior in priors.items():
            if index not in known and (state := self.roster.state(index)).outcomes:
                accuracy = accuracy.with_record(index, self.roster.recent_accuracy(state))
            elif index not in known and prior is not None:
                accuracy = accuracy.with_record(index, prior)
        return accuracy

    def _weighted(self) -> set[int]:
        return {agent for scorer in self.scorers.values() for agent in scorer.agents}

    def _drop_weights(self, gone: Sequence[int]) -> None:
        self.scorers = {name: scorer.without(gone) for name, scorer in self.scorers.items()}
        self.accuracy = self.accuracy.without(gone)


def _rebased(grades: Grades, scores: Scores) -> Grades:
    """A failed run's blame was shared out by the stated probabilities, and the pool may know better now."""
    observation = scores.observation
    if not (grades.source == "run" and grades.is_guess) or observation.checked or observation.shown:
        return grades
    if observation.probability is None:
        return grades
    moved = logit(scores.probability(Candidate(observation.winner)), 1e-6)
    moved -= logit(observation.probability, 1e-6)
    known = {agent: float(sigmoid(logit(grade, 1e-6) + moved)) for agent, grade in grades.known.items()}
    return replace(grades, known=known)
