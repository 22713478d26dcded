"""What a prose reply says, and how much of that another says too."""

import math
from typing import NamedTuple

from margin_agents.answers.comparison.claims import Claims
from margin_agents.answers.comparison.terms import Terms, terms_of

LONG_TASK = 2000
"""Echoing a question says nothing, but quoting a passage does. From this length, its words count in full."""
MOST_COMPARED = 200_000
"""Only this many characters of a reply are compared, so that a huge one holds up no decision."""


class Content(NamedTuple):
    terms: Terms
    weight: float
    claims: Claims

    def shared_with(self, other: "Content") -> float:
        """Weigh the terms that both have, as far as the two don't contradict each other."""
        shared = math.fsum(weight * len(own & other.terms[weight]) for weight, own in self.terms.items())
        return shared and shared * (1 - self.claims.conflict_with(other.claims))


class Reader:
    """Reads the replies to one task."""

    def __init__(self, task: str) -> None:
        self._echo = max(len(task) / LONG_TASK, 0.02)
        question = task if self._echo < 1 else ""
        self._asked, self._asked_words = terms_of(question), Claims(question).facts.words

    def content(self, reply: str) -> Content:
        terms = terms_of(reply[:MOST_COMPARED])
        # They keep a little weight, as the whole answer to "Oslo or Bergen?" is one of them.
        for weight, asked in self._asked.items():
            echoed = terms[weight] & asked
            terms[weight] -= echoed
            terms[weight * self._echo] |= echoed
        size = math.fsum(weight * len(own) for weight, own in terms.items())
        return Content(terms, size, Claims(reply, self._asked_words))
