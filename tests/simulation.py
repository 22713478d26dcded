"""Made-up agents whose accuracy is known."""

import random

from margin_agents import Agent, Response


def responses(**answers):
    """`a="x"` states 0.9, and `a=("x", 0.6)` states 0.6."""
    pairs = {agent: (one, 0.9) if isinstance(one, str) else one for agent, one in answers.items()}
    return [Response(agent=agent, answer=answer, confidence=sure) for agent, (answer, sure) in pairs.items()]


class World:
    """The truth is always "right". Agents err independently, and all on the same wrong answer."""

    def __init__(self, seed=0, **accuracy):
        self.accuracy, self.random, self.calls = accuracy, random.Random(seed), []

    def answer(self, agent):
        return "right" if self.random.random() < self.accuracy[agent] else "wrong"

    def responses(self):
        return responses(**{agent: self.answer(agent) for agent in self.accuracy})

    def agent(self, name, **options):
        async def reply(messages):
            self.calls.append(name)
            return f"Answer: {self.answer(name)}\nConfidence: 90%"

        return Agent(reply, name=name, **options)

    def play(self, router, tasks, **options):
        decisions = []
        for _ in range(tasks):
            decisions.append(
                router.ask("?", **options) if router.agents else router.decide(self.responses(), **options)
            )
            router.feedback(decisions[-1].id, truth="right")
        return decisions


def accuracy(decisions):
    return sum(decision.answer == "right" for decision in decisions) / len(decisions)


def learned(router, scope="text"):
    return {agent.agent: agent for agent in router.status(scope).scopes[0].agents}


def counts(router, scope="text"):
    return {name: agent.outcomes for name, agent in learned(router, scope).items()}
