"""All that one scope has learned. Judging never changes it; only `learn` and `forget` do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal, NamedTuple

from margin_agents.learning import cascade, probability
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agent_state import Voter
from margin_agents.learning.calibration import Settings, Trust
from margin_agents.learning.features import Voice, summed_confidence, winner
from margin_agents.learning.logit import Array, Belief, softmax
from margin_agents.learning.observation import ANY_VERSION, Ballot, Grades, Vote
from margin_agents.learning.vote import MOST_VOTERS, LearnedVote

VoteRule = Literal["learned", "margin"]


class Verdict(NamedTuple):
    winner: int
    """The index of the vote that speaks for the winning answer."""
    probability: float
    abstained: bool
    calibrated: list[float]
    lead: float
    """The winning answer's score in the learned vote, less that of its best rival."""

    def settles(self, waiting: Sequence[cascade.Prospect]) -> bool:
        """Can a cascade stop here, with these agents not yet asked?"""
        return not (self.abstained or cascade.worth_asking(waiting, self.lead, self.probability))


class Reports(NamedTuple):
    """The latest run of outcomes that no audit asked for, and the share of right winners among them."""

    outcomes: int = 0
    right: float = 0.0

    def after(self, grade: float) -> Reports:
        return Reports(self.outcomes + 1, self.right + (grade - self.right) / min(self.outcomes + 1, 200))


@dataclass
class Learner:
    settings: Settings = field(default_factory=Settings)
    voters: dict[int, Voter] = field(default_factory=dict)
    vote: LearnedVote = field(default_factory=LearnedVote)
    sureness: Belief = probability.PRIOR
    budget: ErrorBudget = field(default_factory=ErrorBudget)
    outcomes: int = 0
    reports: Reports = field(default_factory=Reports)

    def judge(
        self,
        votes: Sequence[Vote],
        rule: VoteRule = "learned",
        *,
        unheard: int = 0,
        max_error: float | None = None,
    ) -> Verdict:
        voices = self._voices(votes, self._seated(votes))
        scores = self.vote.scores(voices)
        ranking = scores.tolist() if rule == "learned" else summed_confidence(voices)
        index = winner(voices, ranking, [vote.agent for vote in votes])
        group = votes[index].group
        sure = probability.probability(
            self.sureness, probability.signs(voices, group, softmax(scores)[group], unheard)
        )
        abstained = max_error is not None and not self.budget.allows(sure, max_error)
        rival = max((score for other, score in enumerate(scores[:-1]) if other != group), default=0)
        return Verdict(index, sure, abstained, [v.calibrated for v in voices], float(scores[group] - rival))

    def learn(self, ballot: Ballot, grades: Grades) -> None:
        if ballot.drawn is False or not grades.known:
            return
        votes, seated = ballot.votes, self._seated(ballot.votes)
        voices = self._voices(votes, seated)
        scores = self.vote.scores(voices)
        chances, by_group = softmax(scores), _group_grades(votes, grades.known)
        index = ballot.winner
        if index is None:
            index = winner(voices, scores.tolist(), [vote.agent for vote in votes])
        group = votes[index].group
        if group in by_group:
            self._learn_winner(
                ballot, probability.signs(voices, group, chances[group], ballot.unheard), by_group[group]
            )
        self.vote = self.vote.after(voices, by_group)
        self.outcomes += 1
        inferred = _posterior(chances, by_group) if grades.winner_only and ballot.exclusive else {}
        for vote, (seat, voter) in zip(votes, seated, strict=True):
            grade = grades.known.get(vote.agent, inferred.get(vote.group))
            self.voters[seat] = (
                voter if grade is None else voter.after(vote, grade, self.settings, self.outcomes)
            )
        if len(self.vote.voters) > MOST_VOTERS:
            longest_silent = sorted(self.vote.voters, key=lambda seat: self.voters[seat].last_heard)
            self.vote = self.vote.without(longest_silent[:-MOST_VOTERS])

    def forget(self, agent: str) -> None:
        self.vote = self.vote.without([seat for seat, voter in self.voters.items() if voter.agent == agent])
        self.voters = {seat: voter for seat, voter in self.voters.items() if voter.agent != agent}

    def prospects(self, costs: Mapping[str, float]) -> list[cascade.Prospect]:
        """The agents in the order in which a cascade asks them, each judged by its latest record."""
        latest = {
            voter.agent: seat for seat, voter in sorted(self.voters.items(), key=lambda s: s[1].last_heard)
        }
        prospects = []
        for agent, cost in costs.items():
            seat = latest.get(agent, -1)
            accuracy = self.voters[seat].trust.overall.accuracy if agent in latest else 0.5
            prospects.append(cascade.Prospect(agent, *self.vote.strength(seat, accuracy), cost))
        return cascade.in_order(prospects)

    def copy(self) -> Learner:
        return replace(self, voters=dict(self.voters))

    def to_data(self) -> dict[str, Any]:
        return {
            **vars(self),
            "settings": vars(self.settings),
            "voters": list(self.voters.items()),
            "vote": {"voters": self.vote.voters, **self.vote.belief.to_data()},
            "sureness": self.sureness.to_data(),
            "budget": vars(self.budget),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Learner:
        parts: dict[str, Any] = {
            "settings": Settings(**data["settings"]),
            "voters": {seat: Voter.from_data(voter) for seat, voter in data["voters"]},
            "vote": LearnedVote(tuple(data["vote"]["voters"]), Belief.from_data(data["vote"])),
            "reports": Reports(*data["reports"]),
            "sureness": Belief.from_data(data["sureness"]),
            "budget": ErrorBudget(tuple(data["budget"]["recent"]), data["budget"]["debts"]),
        }
        return cls(**(data | parts))

    def _learn_winner(self, ballot: Ballot, signs: Array, grade: float) -> None:
        stated = (
            probability.probability(self.sureness, signs)
            if ballot.probability is None
            else ballot.probability
        )
        self.budget = self.budget.after(stated, grade, ballot.max_error, ballot.abstained)
        self.sureness = probability.learned(self.sureness, signs, grade)
        volunteered = ballot.drawn is None and ballot.probability is not None
        self.reports = self.reports.after(grade) if volunteered else Reports()

    def _seated(self, votes: Sequence[Vote]) -> list[tuple[int, Voter]]:
        """Each vote's voter and its number. A new version is a new voter, unless it inherits a recording."""
        seats = {(voter.agent, voter.version, voter.source): seat for seat, voter in self.voters.items()}
        free, seated = max(self.voters, default=-1) + 1, []
        for vote in votes:
            seat = seats.get((vote.agent, vote.version, vote.source))
            if seat is not None:
                seated.append((seat, self.voters[seat]))
                continue
            kin = [
                (seat, voter if vote.version == ANY_VERSION else voter._replace(version=vote.version))
                for seat, voter in self.voters.items()
                if (voter.agent, voter.source) == (vote.agent, vote.source)
                and ANY_VERSION in (voter.version, vote.version)
            ]
            stranger = Voter(vote.agent, vote.version, vote.source, Trust.new(self.settings))
            seated.append(kin[-1] if kin else (free + len(seated), stranger))
        return seated

    def _voices(self, votes: Sequence[Vote], seated: Sequence[tuple[int, Voter]]) -> list[Voice]:
        return [
            Voice(
                seat,
                vote.group,
                voter.calibrate(vote.confidence, self.settings, self.voters.values()),
                vote.confidence,
                voter.boldness(vote.confidence),
            )
            for vote, (seat, voter) in zip(votes, seated, strict=True)
        ]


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
