"""Made-up agents that answer in sentences."""

import random
import string

from margin_agents import Agent, Response


class Chat:
    """A right reply names the task's fact. Each agent words things its own way, and errs its own way."""

    def __init__(self, seed=0, *, shared_errors=False, **agents):
        """An agent is given as its accuracy, or as that and the confidence which it states."""
        self.agents, self.shared_errors, self.random = agents, shared_errors, random.Random(seed)
        self.replies, self.right, self.calls = {}, {}, []

    def next_task(self):
        fact, myth = self._words(4), self._words(4)
        for name, skill in self.agents.items():
            accuracy, stated = skill if isinstance(skill, tuple) else (skill, 0.9)
            self.right[name] = self.random.random() < accuracy
            claim = fact if self.right[name] else myth if self.shared_errors else self._words(4)
            self.replies[name] = f"{self._words(2)} {claim} {self._words(3)}.", stated
        return f"What of {self._words(2)}?"

    def responses(self):
        return [
            Response(agent=name, answer=text, confidence=sure) for name, (text, sure) in self.replies.items()
        ]

    def pool(self):
        def agent(name):
            async def reply(messages):
                self.calls.append(name)
                return "{}\nConfidence: {:.0%}".format(*self.replies[name])

            return Agent(reply, name=name)

        return [agent(name) for name in self.agents]

    def play(self, router, turns, feedback="thumb", **options):
        """Returns each decision, and whether its reply was right."""
        played = []
        for _ in range(turns):
            task = self.next_task()
            if router.agents:
                decision = router.ask(task, kind="open", **options)
            else:
                decision = router.decide(self.responses(), kind="open", task=task, **options)
            played.append((decision, self.right[decision.agent]))
            if feedback == "thumb":
                router.feedback(decision.id, correct=self.right[decision.agent])
            elif feedback == "all":
                router.feedback(decision.id, outcomes=self.right)
        return played

    def _words(self, count):
        return " ".join("".join(self.random.choices(string.ascii_lowercase, k=6)) for _ in range(count))


def share_right(played):
    return sum(right for _, right in played) / len(played)


def explored(played):
    return [decision for decision, _ in played if decision.explored]
