"""One task's way from "whom to ask" to a winner. A router adds live replies, and a replay recorded ones."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, Literal, TypeVar

from margin_agents.learning.agents.dawid_skene import Peers
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import PASS_MARK, Observation, Vote
from margin_agents.learning.policy import Policy
from margin_agents.learning.predictor import Prediction
from margin_agents.learning.routing.cost_controller import Pace
from margin_agents.learning.routing.strategies import STRATEGIES, Step
from margin_agents.learning.routing.utilities import Outlook

Answer = TypeVar("Answer")
Spared = Literal["verified", "route", "deadline", "cascade"]


@dataclass
class Round(Generic[Answer]):
    """Do what `step` says and `add` what comes of it, until there is no step. Then `close`."""

    learner: Learner
    policy: Policy
    costs: Mapping[str, float]
    """Each agent of the pool, with its cost relative to the others."""
    votes_in: Callable[[Sequence[Answer]], tuple[Vote, ...]]
    """Says which answers agree. That can be slow, so it is called only when a prediction is needed."""
    luck: float = 0.0
    """A draw from 0 to 1, for exploring."""
    may_explore: bool = False
    """Another reply than the top one may be shown."""
    peers: Peers = field(default_factory=Peers)
    pace: Pace = field(default_factory=Pace)
    graded_share: float = 0.0
    """Of the recent decisions. Calls that only explore are wasted on the others."""
    has_verifier: bool = False
    absent: Collection[str] = ()
    """Those of the pool that can't be asked."""
    streams: bool = False
    """The first agent's reply is shown as it is written, so no other can win beside it."""
    hurried: bool = False
    """Half of the deadline has passed."""
    verified: dict[str, float] = field(default_factory=dict)
    """A verifier's grades, by agent."""
    pending: set[str] = field(default_factory=set)
    asked: dict[str, Answer | None] = field(default_factory=dict)
    _explored: bool = False
    _follow_ups: set[str] = field(default_factory=set)
    _predicted: tuple[Observation, Prediction] | None = None

    def step(self) -> Step | None:
        step = STRATEGIES[self.policy["strategy"]](self)
        if step:
            self.asked |= dict.fromkeys(step.ask)
            self.pending.update(step.ask)
            self._explored |= step.explored
            self._follow_ups.update(step.ask if step.ask and self.answers else ())
        return step

    def add(self, agent: str, answer: Answer | None) -> None:
        """`None` if the agent failed."""
        self.pending.discard(agent)
        if answer is not None or self.asked.get(agent) is not None:
            self._predicted = None
        self.asked[agent] = answer

    @property
    def answers(self) -> list[Answer]:
        """In the order of asking, so that nothing depends on who was quick."""
        return [answer for answer in self.asked.values() if answer is not None]

    @property
    def unasked(self) -> list[str]:
        return [agent for agent in self.costs if agent not in self.asked and agent not in self.absent]

    @property
    def spared(self) -> Spared | None:
        """Why it stopped with some agents unasked."""
        if not self.unasked:
            return None
        if any(grade >= PASS_MARK for grade in self.verified.values()):
            return "verified"
        return "route" if self.policy["strategy"] == "route" else "deadline" if self.hurried else "cascade"

    @property
    def heard(self) -> list[str]:
        return [agent for agent, answer in self.asked.items() if answer is not None]

    @property
    def votes(self) -> tuple[Vote, ...]:
        return self.predict()[0].votes

    @property
    def hears_out_the_late(self) -> bool:
        """Now and then, so that a slow agent isn't written off. More often at first."""
        return self.luck * 1000 % 1 < 0.1 + 0.2 * math.exp(
            -self.learner.outcomes / 100
        )  # apart from other draws

    @cached_property
    def outlook(self) -> Outlook:
        costs = {agent: cost for agent, cost in self.costs.items() if agent not in self.absent}
        return self.learner.outlook(costs, self.pace.price)

    def predict(self) -> tuple[Observation, Prediction]:
        """The vote on the answers so far, of which there must be one."""
        if self._predicted is None:
            votes = self.peers.scored(self.votes_in(self.answers))
            seen = Observation(
                votes, unheard=len(self.costs) - len(votes), max_error=self.policy["max_error"]
            )
            self._predicted = seen, self.learner.predict(seen, self.policy["vote"])
        return self._predicted

    def close(self, *, exclusive: bool, audited: bool) -> tuple[Observation, Prediction]:
        """What to learn from when the outcome comes, and what to tell the caller now."""
        seen, voted = self.predict()
        teaches = audited or self.policy["audit"] is None
        if self.may_explore and teaches and self.policy["vote"] == "learned" and not self.verified:
            voted = self.learner.explore(seen, voted, self.luck)
        if self._explored and voted.winner == 0 and next(iter(self.asked)) in self.heard:
            voted = voted._replace(explored=True)
        observation = replace(
            seen,
            votes=tuple(
                one._replace(follow_up=True) if one.agent in self._follow_ups else one for one in seen.votes
            ),
            exclusive=exclusive,
            winner=voted.winner,
            probability=voted.probability,
            max_error=None if self.verified else seen.max_error,
            abstained=voted.abstained,
            pace=self.pace if self.policy["cost_target"] else None,
            # A verifier grades right and wrong alike, so its outcomes need no audit.
            drawn=None if self.policy["audit"] is None else audited or bool(self.verified),
        )
        return observation, _after_verification(seen, voted, self.verified) if self.verified else voted


def _after_verification(seen: Observation, voted: Prediction, verified: Mapping[str, float]) -> Prediction:
    """A pass outranks the vote, and an answer without a grade outranks one that failed."""
    votes, calibrated, eligible = seen.votes, voted.calibrated, seen.eligible
    grades = {index: verified[vote.agent] for index, vote in enumerate(votes) if vote.agent in verified}
    ranked = sorted(
        range(len(votes)),
        key=lambda i: (-grades.get(i, 0), i not in eligible, -calibrated[i], votes[i].agent),
    )
    ungraded = [index for index in ranked if index not in grades]
    if (best := max(grades.values())) >= PASS_MARK:
        winner, probability = ranked[0], best
    elif voted.winner in ungraded:
        winner, probability = voted.winner, voted.probability
    elif ungraded:
        winner, probability = ungraded[0], calibrated[ungraded[0]]
    else:
        winner, probability = voted.winner if grades[voted.winner] == best else ranked[0], best
    abstained = seen.max_error is not None and 1 - probability > seen.max_error
    return voted._replace(winner=winner, probability=probability, abstained=abstained)
