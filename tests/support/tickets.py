"""Made-up support tickets, whose words give their label away, and two agents that often miss it."""

import random
from string import ascii_lowercase

from margin_agents import Agent, Response

WORDS = {
    "refund": ["money back", "repay", "refund", "reimburse", "return"],
    "billing": ["invoice", "charged", "receipt", "subscription", "price"],
    "login": ["password", "locked out", "sign in", "account", "username"],
    "delivery": ["parcel", "courier", "tracking", "shipped", "late"],
}
LABELS = list(WORDS)
FILLERS = ["please", "hello", "my", "today", "again", "help", "thanks", "urgent"]


class Tickets:
    ACCURACY = 0.6

    def __init__(self, script=None, seed=0):
        self.random, self.truth = random.Random(seed), None
        self._letters = script and {
            ord(letter): script[n % len(script)] for n, letter in enumerate(ascii_lowercase)
        }

    def next(self):
        self.truth = self.random.choice(LABELS)
        words = self.random.sample(WORDS[self.truth], 2) + self.random.sample(FILLERS, 3)
        self.random.shuffle(words)
        text = " ".join(words)
        return text.replace(" ", "").translate(self._letters) if self._letters else text

    def answer(self):
        others = [label for label in LABELS if label != self.truth]
        return self.truth if self.random.random() < self.ACCURACY else self.random.choice(others)

    def agents(self):
        return [Agent(lambda messages: f"Answer: {self.answer()}", name=name, cost=0.01) for name in "xy"]

    def play(self, router, count, feedback=None):
        def decide(text):
            given = [Response(agent=name, answer=self.answer(), confidence=0.9) for name in "xy"]
            return router.decide(given, choices=LABELS, task=text)

        return [self._graded(router, decide(self.next()), feedback) for _ in range(count)]

    def ask(self, router, count):
        return [self._graded(router, router.ask(self.next(), choices=LABELS), None) for _ in range(count)]

    def _graded(self, router, decision, feedback):
        if feedback:
            feedback(decision, self.truth)
        else:
            router.feedback(decision.id, truth=self.truth)
        return decision, decision.answer == self.truth
