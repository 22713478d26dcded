"""Made-up agents whose accuracy is known."""

import random
from typing import NamedTuple

from margin_agents import Agent, Response
from margin_agents._util.options import completed
from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.learning.policy import Policy
from margin_agents.learning.routing.cost_controller import Pace, Pacer, relative_costs
from margin_agents.learning.routing.round import Round


def responses(**answers):
    """`a="x"` states 0.9, and `a=("x", 0.6)` states 0.6."""
    pairs = {agent: (one, 0.9) if isinstance(one, str) else one for agent, one in answers.items()}
    return [Response(agent=agent, answer=answer, confidence=sure) for agent, (answer, sure) in pairs.items()]


class World:
    """The truth is always "right". Agents err independently, and all on the same wrong answer.

    Like real models they state too much, each around a level of its own, and a little less when wrong.
    """

    def __init__(self, seed=0, **accuracy):
        self.accuracy, self.random, self.calls = accuracy, random.Random(seed), []

    def reply(self, agent):
        right = self.random.random() < self.accuracy[agent]
        usual = random.Random(agent).uniform(0.8, 0.9)
        stated = usual + self.random.uniform(-0.1, 0.1) - (0 if right else 0.02)
        return "right" if right else "wrong", round(stated, 2)

    def responses(self):
        return responses(**{agent: self.reply(agent) for agent in self.accuracy})

    def agent(self, name, **options):
        async def reply(messages):
            self.calls.append(name)
            return "Answer: {}\nConfidence: {:.0%}".format(*self.reply(name))

        return Agent(reply, name=name, **options)

    def play(self, router, tasks, **options):
        decisions = []
        for _ in range(tasks):
            decisions.append(
                router.ask("?", **options) if router.agents else router.decide(self.responses(), **options)
            )
            router.feedback(decisions[-1].id, truth="right")
        return decisions


class Played(NamedTuple):
    answer: str
    agent: str
    probability: float
    abstained: bool
    calibrated: list[float]
    responses: list[Response]
    observation: Observation


class Rounds:
    """A learner and its rounds with no router or store around them, for tests of thousands of tasks."""

    def __init__(self, prices=None, **policy):
        self.learner, self.policy, self.prices = Learner(), completed(Policy, policy), prices or {}
        self._random, self._pacer = random.Random(0), Pacer(Pace(), 0)

    def decide(self, given, silent=()):
        """The `silent` agents are of the pool, and fail."""
        replies = {one.agent: one for one in given} | dict.fromkeys(silent)
        prices, target = {agent: self.prices.get(agent, 1) for agent in replies}, self.policy["cost_target"]
        round_ = Round(
            self.learner,
            self.policy,
            relative_costs(prices, target),
            _by_spelling,
            self._random.random(),
            may_explore=self.policy["strategy"] == "route",
            pace=self._pacer.pace,
            graded_share=self._pacer.graded_share(self.learner.outcomes),
        )
        while step := round_.step():
            for agent in step.ask:
                round_.add(agent, replies[agent])
        self._pacer.decided(sum(map(prices.get, round_.asked)), target)
        observation, chosen, *_ = round_.close(round_.candidates(), exclusive=True, audited=False)
        winner = round_.answers[observation.winner]
        said = chosen.probability, chosen.abstained, round_.scores.calibrated
        return Played(winner.answer, winner.agent, *said, round_.answers, observation)

    def teach(self, given, *, silent=(), truth="right", winner_only=False):
        played = self.decide(given, silent)
        graded = [one for one in played.responses if not winner_only or one.answer == played.answer]
        known = {one.agent: float(one.answer == truth) for one in graded}
        self.learner.learn(played.observation, Grades(known, len(known) < len(played.responses)))
        return played

    def play(self, world, tasks, **options):
        return [self.teach(world.responses(), **options) for _ in range(tasks)]

    def weight(self, agent):
        return self.learner.strengths([agent])[0][0]


def _by_spelling(given):
    spellings = sorted({one.answer for one in given})
    return tuple(Vote.of(response, spellings.index(response.answer)) for response in given)


def accuracy(decisions):
    return sum(decision.answer == "right" for decision in decisions) / len(decisions)


def learned(router, scope="text"):
    return {agent.agent: agent for agent in router.status(scope).scopes[0].agents}


def counts(router, scope="text"):
    return {name: agent.outcomes for name, agent in learned(router, scope).items()}
