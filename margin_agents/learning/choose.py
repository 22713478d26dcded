"""The one place that picks an answer: by the vote, to explore, or because a check overrules the vote."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from margin_agents.answers.comparison.evidence import Candidate
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.checks import Weighed
from margin_agents.learning.scorers.base import Scores


class Choice(NamedTuple):
    candidate: Candidate
    probability: float
    abstained: bool
    reason: Literal["vote", "exploration", "check"] = "vote"
    evidence: float = 0.0
    """Its own checks moved its log-odds this far."""


def choose(
    scores: Scores,
    candidates: Sequence[Candidate],
    budget: ErrorBudget,
    checked: Sequence[Weighed] = (),
    draw: float | None = None,
) -> Choice:
    """Pick one of the candidates, which come in the vote's order.

    `checked` has them again, if any was checked. With a `draw` from 0 to 1, the choice may explore.
    """
    max_error = scores.observation.max_error
    if checked:
        best = max(checked, key=lambda own: own.rank)
        if max_error is None or best.ruling is not None:
            # A verifier's word needs no outcomes behind it, and must meet `max_error` by itself.
            abstained = max_error is not None and 1 - best.probability > max_error
        else:
            abstained = scores.is_doubtful(best.candidate, best.probability, max_error, budget)
        return Choice(best.candidate, best.probability, abstained, "check", best.evidence)

    def judged(candidate: Candidate) -> Choice:
        is_doubtful = max_error and scores.is_doubtful(candidate, scores.proven(candidate), max_error, budget)
        return Choice(candidate, scores.probability(candidate), bool(is_doubtful))

    top = judged(candidates[0])
    if draw is None or (challenger := scores.challenger(candidates, draw)) is None:
        return top
    tried = judged(challenger)._replace(reason="exploration")
    # A pool that abstains must explore too, or it never finds the agent that would let it answer.
    return top if tried.abstained and not top.abstained else tried
