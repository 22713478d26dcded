"""What every scorer offers: numbers go in, and probabilities come out."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, FieldChances, Grades, Vote
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.features import summed_confidence
from margin_agents.learning.grades import grade_of_choice
from margin_agents.learning.linear.logit import Array
from margin_agents.learning.observation import Observation
from margin_agents.learning.policy import VoteRule

_candidate = cache(Candidate)


class Scores(ABC):
    """A scorer's view of one task. The methods here suit answers that one vote gives whole."""

    is_exclusive = False
    """What speaks for one answer speaks against the others."""
    advantage = 0.0
    """What the scorer knows beside the votes has lately added this much to the accuracy."""

    def __init__(self, observation: Observation, roster: Roster) -> None:
        self.observation, self.roster = observation, roster
        self.states = roster.states_of(observation.votes)
        self.features = roster.features(observation.votes, self.states)
        self.agents = [index for index, _ in self.states]
        self.calibrated = [vote.calibrated for vote in self.features]
        self.names = [vote.agent for vote in observation.votes]

    @abstractmethod
    def candidates(self, rule: VoteRule) -> list[Candidate]:
        """List the answers that could be returned, best first. Ties go by name, and never by order."""

    @abstractmethod
    def probability(self, candidate: Candidate) -> float:
        """Give the probability that this answer is right."""

    @abstractmethod
    def weights(self) -> list[float]:
        """Say what each vote counted for."""

    @abstractmethod
    def chances(self, grades: Grades) -> list[float]:
        """Give each vote's expected grade, in the light of any thumb."""

    @abstractmethod
    def information(self) -> float:
        """Estimate how much the outcome would narrow the belief about the weights."""

    def speaker(self, candidate: Candidate) -> int:
        """Find the vote that speaks for this answer."""
        assert candidate.vote is not None
        return candidate.vote

    def lead(self, candidate: Candidate) -> float | None:
        """Say how far this answer is ahead, in log-odds, or `None` if votes don't add up behind answers."""
        return None

    def expected_grade(self, candidate: Candidate) -> float:
        """Say how this answer is likely to be graded, on the scale of an agent's accuracy."""
        return self.probability(candidate)

    def priors(self, candidates: Sequence[Candidate]) -> list[float]:
        """Give the probabilities that checks start from. Those of losers matter as much as the winner's."""
        return list(map(self.probability, candidates))

    def is_doubtful(
        self, candidate: Candidate, probability: float, max_error: float, budget: ErrorBudget
    ) -> bool:
        return not budget.allows(probability, max_error)

    def proven(self, candidate: Candidate) -> float:
        """Give the part of the probability that the promise of `max_error` may rest on."""
        return self.probability(candidate)

    def challenger(self, candidates: Sequence[Candidate], draw: float) -> Candidate | None:
        """Name an answer to show in place of the first, if that is the only way to learn of it."""
        return None

    def fields(self, candidate: Candidate, *, abstained: bool) -> FieldChances | None:
        """Give the probabilities of a record's fields."""
        return None

    def grade_of_vote(self, grades: Grades) -> float | None:
        """Grade what the agents' votes chose. Its lead over the best of them shows whether voting helps."""
        return grade_of_choice(self.observation, grades)

    def unsaid(self) -> int | None:
        """Name a label that no vote gave, if it is likelier than all that they gave."""
        return None

    def probabilities(self, known: Sequence[tuple[Candidate, float]]) -> list[float]:
        """Give each of the task's labels its probability, where the last one `known` must keep its own."""
        return []

    def _ranked(
        self, rule: VoteRule, learned: Sequence[float], last: Collection[int] = ()
    ) -> list[Candidate]:
        """Order the votes by their `learned` scores or by Eq. 8, then by trust, and then by name."""
        scores = summed_confidence(self.features) if rule == "margin" else learned
        votes = range(len(self.names))
        ranks = [(n in last, -round(scores[n], 9), -self.calibrated[n], self.names[n]) for n in votes]
        return list(map(_candidate, sorted(votes, key=ranks.__getitem__)))


OwnScores = TypeVar("OwnScores", bound=Scores)


class Scorer(ABC, Generic[OwnScores]):
    """What has been learned about one sort of work. It never changes: learning makes a new one."""

    name: ClassVar[str]
    goes_by_groups: ClassVar[bool] = False
    """The votes' groups tell all that is known of how they agree."""

    @staticmethod
    @abstractmethod
    def takes(votes: Sequence[Vote]) -> bool:
        """Say whether these votes carry what this scorer goes by."""

    @staticmethod
    def agreement(votes: Sequence[Vote]) -> Array:
        """Measure how far each two votes agree."""
        groups = np.array([vote.group for vote in votes])
        alike: Array = (groups[:, None] == groups[None]) * 1.0
        return alike

    @abstractmethod
    def predict(self, observation: Observation, roster: Roster) -> OwnScores: ...

    @abstractmethod
    def learn(self, scores: OwnScores, grades: Grades) -> Self:
        """Learn from the outcome of a task that this scorer has just scored."""

    @abstractmethod
    def strength(self, agent: int, roster: Roster) -> tuple[float, float]:
        """Say what an agent's usual answer counts for, as a mean and a standard deviation."""

    @property
    @abstractmethod
    def agents(self) -> Sequence[int]:
        """These agents have weights of their own."""

    @abstractmethod
    def without(self, gone: Collection[int]) -> Self: ...

    def field_accuracies(self, agent: int) -> Mapping[str, tuple[int, float]]:
        """Give an agent's count of outcomes and its accuracy, by the name of each field."""
        return {}

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Return the state as plain data, under keys that no other scorer uses."""

    @classmethod
    @abstractmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        """Take the state back out of a learner's data. What is missing starts from its prior."""
