"""One task's way from "whom to ask" to a winner. A router adds live replies, and a replay recorded ones."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from margin_agents.answers.comparison.evidence import PASS_MARK, UNSTATED_CONFIDENCE, Candidate, Grades, Vote
from margin_agents.learning.agents.dawid_skene import PeerScores
from margin_agents.learning.checks import Weighed, weighed
from margin_agents.learning.choose import Choice, choose
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Check, Checked, CheckGrades, Observation
from margin_agents.learning.policy import Policy
from margin_agents.learning.routing.cost_controller import Pace
from margin_agents.learning.routing.strategies import Step, Strategy, strategy_of
from margin_agents.learning.routing.utilities import Utilities
from margin_agents.learning.scorers.base import Scores
from margin_agents.learning.student.student import Advice
from margin_agents.records import STUDENT

Answer = TypeVar("Answer")


class Labelling(NamedTuple, Generic[Answer]):
    """What a round needs where the answers come from a set of labels."""

    advice: Advice
    answer: Callable[[str], Answer]
    """This makes the student's answer from its label."""


class Closed(NamedTuple):
    observation: Observation
    """The learner goes by this when an outcome comes."""
    choice: Choice
    lesson: Grades | None
    """The checks teach this at once."""
    probabilities: Sequence[float] = ()
    """These go by label."""


@dataclass
class Round(Generic[Answer]):
    """Do what `step` says and `add` what comes of it, until there is no step. Then `close`."""

    learner: Learner
    policy: Policy
    costs: Mapping[str, float]
    """Each agent of the pool has a cost, relative to the others."""
    votes_in: Callable[[Sequence[Answer]], tuple[Vote, ...]]
    """This says which answers agree. That can be slow, so it is called only when a prediction is needed."""
    draw: float = 0.0
    """All of the round's chance comes from this number between 0 and 1."""
    may_explore: bool = False
    """Another reply than the top one may be shown."""
    peers: PeerScores = field(default_factory=PeerScores)
    pace: Pace = field(default_factory=Pace)
    graded_share: float = 0.0
    """This share of the recent decisions got feedback. Calls that only explore are wasted on the others."""
    has_verifier: bool = False
    """It has one that outranks the vote."""
    priors: Mapping[str, float] = field(default_factory=dict)
    """The user expects these agents to be right this often."""
    absent: Collection[str] = ()
    """These agents of the pool can't be asked."""
    streams: bool = False
    """The first agent's reply is shown as it is written, so no other can win beside it."""
    hurried: bool = False
    """Half of the deadline has passed."""
    labelling: Labelling[Answer] | None = None
    checks: dict[str | None, CheckGrades] = field(default_factory=dict)
    """These grades go by agent. Under `None` are those of an answer that no agent gave."""
    pending: set[str] = field(default_factory=set)
    asked: dict[str, Answer | None] = field(default_factory=dict)
    further_calls: dict[str, str] = field(default_factory=dict)
    """Where agents are asked in turn, this says why each one after the first was asked."""
    _is_left_to_student: bool = False
    _explored: bool = False
    _follow_ups: set[str] = field(default_factory=set)
    _scores: Scores | None = None
    _candidates: list[Candidate] | None = None

    @cached_property
    def strategy(self) -> Strategy:
        return strategy_of(self.policy)

    def step(self) -> Step | None:
        step = self.strategy.step(self)
        if step and step.ask:
            if self.heard:
                self._follow_ups.update(step.ask)
            if self.strategy.weighs_prices:
                self.further_calls |= dict.fromkeys(step.ask[not self.asked :], self._why_ask_on())
            self.asked |= dict.fromkeys(step.ask)
            self.pending.update(step.ask)
            self._explored |= step.explored
        self._is_left_to_student = bool(self.unasked) and not self.asked
        return step

    def _why_ask_on(self) -> str:
        if not self.asked:
            return "comparison"
        if self.pending or not self.heard:
            return "slow" if self.pending else "failure"
        return "rejected" if self.verified else "doubt"

    def add(self, agent: str, answer: Answer | None) -> None:
        """Take an agent's answer, or `None` if it failed."""
        self.pending.discard(agent)
        if answer is not None or self.asked.get(agent) is not None:
            self._scores = self._candidates = None
        self.asked[agent] = answer

    @property
    def answers(self) -> list[Answer]:
        """They come in the order of asking, so that nothing depends on who was quick.

        The student's comes last, if it has one.
        """
        if self.labelling is None or not (self.heard or self._is_left_to_student):
            return self._given
        labels, last = self.labelling.advice.labels.names, self.scores.observation.votes[-1]
        return (
            [*self._given, self.labelling.answer(labels[last.label or 0])]
            if last.is_students
            else self._given
        )

    @property
    def _given(self) -> list[Answer]:
        return [answer for answer in self.asked.values() if answer is not None]

    @property
    def student_has_answer(self) -> bool:
        """It knows similar texts, so the round can be scored before anyone is asked."""
        return bool(self.labelling and self.labelling.advice.similar and self.policy["vote"] == "learned")

    @property
    def heard(self) -> list[str]:
        return [agent for agent, answer in self.asked.items() if answer is not None]

    @property
    def unasked(self) -> list[str]:
        return [agent for agent in self.costs if agent not in self.asked and agent not in self.absent]

    @property
    def verified(self) -> dict[str, float]:
        """These are the grades of a verifier that outranks the vote, by agent."""
        rulings = {agent: self.learner.worths.ruling(grades) for agent, grades in self.checks.items()}
        return {agent: grade for agent, grade in rulings.items() if agent and grade is not None}

    @property
    def spared(self) -> str | None:
        """This says why the round stopped with some agents unasked."""
        if not self.unasked:
            return None
        if self._is_left_to_student:
            return "student"
        if any(grade >= PASS_MARK for grade in self.verified.values()):
            return "verified"
        return self.strategy.why_spared(self)

    @property
    def hears_out_the_late(self) -> bool:
        """Now and then a late call runs on, so that a slow agent isn't written off. At first, more do."""
        fresh_draw = self.draw * 1000 % 1
        return fresh_draw < 0.1 + 0.2 * math.exp(-self.learner.outcomes / 100)

    @cached_property
    def utilities(self) -> Utilities:
        costs = {agent: cost for agent, cost in self.costs.items() if agent not in self.absent}
        return self.learner.utilities(costs, self.pace.price, self.priors)

    @property
    def scores(self) -> Scores:
        """This scores the answers so far. There must be one, unless the student has one."""
        if self._scores is None:
            votes = self.peers.scored(self.votes_in(self._given)) if self.heard else ()
            if self.priors:
                votes = tuple(vote._replace(prior=self.priors.get(vote.agent)) for vote in votes)
            unheard = len(self.costs) - len(votes)
            observation = Observation(votes, unheard=unheard, max_error=self.policy["max_error"])
            advice = self.labelling and self.labelling.advice
            self._scores = self._advised(observation, advice) if advice else self.learner.predict(observation)
        return self._scores

    def _advised(self, observation: Observation, advice: Advice) -> Scores:
        """Where a label that nobody gave is the likeliest, the student joins the vote to give it."""
        votes = observation.votes
        observation = replace(observation, shortlist=advice.shortlist(votes))
        if votes:
            scores = self.learner.predict(observation)
            if self.policy["vote"] != "learned" or (label := scores.unsaid()) is None:
                return scores
        else:
            label = int(advice.scores.argmax())
        own = Vote(STUDENT, len({vote.group for vote in votes}), UNSTATED_CONFIDENCE, "unstated", label=label)
        return self.learner.predict(replace(observation, votes=(*votes, own)))

    def candidates(self) -> list[Candidate]:
        if self._candidates is None:
            self._candidates = self.scores.candidates(self.policy["vote"])
        return self._candidates

    def leader(self) -> Choice:
        """Say what would be returned if no more answers came."""
        return choose(self.scores, self.candidates(), self.learner.budget, self._weighed(self.candidates()))

    def worth_judging(self, candidates: Sequence[Candidate], judges: Collection[Check]) -> list[Candidate]:
        """Pick the answers on which these judges, who cost money, could change the result."""
        worths, budget = self.learner.worths, self.learner.budget
        checked = weighed(self.scores, candidates, self.checks, worths)
        best, swing = max(checked, key=lambda own: own.rank), sum(worths.of(own).widest_gap for own in judges)
        in_reach = [own for own in checked if own.ruling == best.ruling and best.merit - own.merit < swing]
        # One of the answers that agree stands for them all.
        rivals = {own.group: own.candidate for own in reversed(in_reach)}
        if len(rivals) > 1:
            return list(reversed(rivals.values()))

        def abstains(grade: float) -> bool:
            supposed = {**best.grades, **dict.fromkeys(judges, grade)}
            checks = self.checks | {self.giver(best.candidate): supposed}
            outlook = weighed(self.scores, candidates, checks, worths)
            return choose(self.scores, candidates, budget, outlook).abstained

        may_ask_on = self.strategy.asks_on and self.unasked and best.ruling is None
        return (
            [best.candidate]
            if (may_ask_on and worths.can_teach(judges)) or abstains(0) != abstains(1)
            else []
        )

    def close(self, candidates: Sequence[Candidate], *, exclusive: bool, audited: bool) -> Closed:
        scores, learner, has_audit = self.scores, self.learner, self.policy["audit"] is not None
        checked = self._weighed(candidates)
        explores = self.may_explore and learner.blind_spots.call_for_exploring and not checked
        explores = explores and self.policy["vote"] == "learned" and (audited or not has_audit)
        voted = choose(scores, candidates, learner.budget, draw=self.draw if explores else None)
        chosen = choose(scores, candidates, learner.budget, checked) if checked else voted
        returned = scores.speaker(chosen.candidate)
        if self._explored and scores.names[returned] == next(iter(self.asked)):
            chosen = chosen._replace(reason="exploration")
        # The vote learns how its own choice did, but feedback on fields can only be about the shown record.
        winner = returned if chosen.candidate.column else scores.speaker(voted.candidate)
        best = next((own for own in checked if own.candidate is chosen.candidate), None)
        is_verified = best is not None and best.ruling is not None
        votes = scores.observation.votes
        if self._follow_ups:
            votes = tuple(vote._replace(follow_up=vote.agent in self._follow_ups) for vote in votes)
        distinct = {own.group: own for own in reversed(checked) if own.grades}
        observation = Observation(
            votes,
            unheard=scores.observation.unheard,
            exclusive=exclusive,
            winner=winner,
            preferred=None if returned == winner else returned,
            probability=chosen.probability,
            checked=tuple(Checked(own.candidate.vote, own.prior, own.grades) for own in distinct.values()),
            posterior=best.posterior if best and not is_verified else None,
            verified=is_verified,
            max_error=None if is_verified else self.policy["max_error"],
            abstained=chosen.abstained,
            shown=chosen.candidate.column,
            pace=self.pace if self.policy["cost_target"] else None,
            # A verifier grades right and wrong alike, so its outcomes need no audit.
            drawn=(audited or bool(self.verified)) if has_audit else None,
            shortlist=scores.observation.shortlist,
        )
        known = [(own.candidate, own.probability) for own in checked]
        known.append((chosen.candidate, chosen.probability))
        return Closed(observation, chosen, self._lesson(checked, chosen), scores.probabilities(known))

    def _weighed(self, candidates: Sequence[Candidate]) -> list[Weighed]:
        is_checked = any(self.checks.values())
        return weighed(self.scores, candidates, self.checks, self.learner.worths) if is_checked else []

    def giver(self, candidate: Candidate) -> str | None:
        return None if candidate.vote is None else self.scores.names[candidate.vote]

    def _lesson(self, checked: Sequence[Weighed], chosen: Choice) -> Grades | None:
        """A verifier's grades are outcomes. What judges say teaches as far as it moves the probabilities."""
        if verified := self.verified:
            return Grades(verified, source="verifier", by_verifier=tuple(verified))
        if not self.learner.worths.can_teach(check for own in checked for check in own.grades):
            return None
        if chosen.candidate.column:
            return Grades(thumb=chosen.probability, source="judge")
        told = (own for own in checked if own.evidence or self.scores.is_exclusive)
        chances = {
            self.scores.names[self.scores.speaker(own.candidate)]: own.posterior.chance for own in told
        }
        return Grades(chances, source="judge")
