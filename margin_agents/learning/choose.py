"""The one place that picks an answer: by the vote, to explore, or because a check overrules the vote."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from margin_agents.answers.comparison.evidence import PASS_MARK, Candidate
from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.scorers.base import Scores

_UNCHECKED = PASS_MARK - 1e-9
"""An answer without a grade ranks below a pass, and above a fail."""


class Choice(NamedTuple):
    candidate: Candidate
    probability: float
    abstained: bool
    reason: Literal["vote", "exploration", "check"] = "vote"


def choose(
    scores: Scores,
    candidates: Sequence[Candidate],
    budget: ErrorBudget,
    checks: Mapping[str, float] | None = None,
    draw: float | None = None,
) -> Choice:
    """Pick one of the candidates, which come in the vote's order.

    `checks` are a verifier's grades, by answer. With a `draw` from 0 to 1, the choice may explore.
    """
    max_error = scores.observation.max_error
    if checks:
        return _by_checks(scores, candidates, checks)

    def judged(candidate: Candidate) -> Choice:
        abstained = max_error is not None and scores.is_doubtful(candidate, max_error, budget)
        return Choice(candidate, scores.probability(candidate), abstained)

    top = judged(candidates[0])
    if draw is None or (challenger := scores.challenger(candidates, draw)) is None:
        return top
    tried = judged(challenger)._replace(reason="exploration")
    # A pool that abstains must explore too, or it never finds the agent that would let it answer.
    return top if tried.abstained and not top.abstained else tried


def _by_checks(scores: Scores, candidates: Sequence[Candidate], checks: Mapping[str, float]) -> Choice:
    best = max(candidates, key=lambda candidate: checks.get(candidate.answer, _UNCHECKED))
    max_error = scores.observation.max_error
    if best.answer in checks:
        probability = checks[best.answer]
        return Choice(best, probability, max_error is not None and 1 - probability > max_error, "check")
    # The budget is kept for the vote's own choices, so here each answer must meet `max_error` by itself.
    if best is candidates[0]:
        abstained = max_error is not None and scores.is_doubtful(best, max_error, None)
        return Choice(best, scores.probability(best), abstained)
    probability, abstained = scores.as_stand_in(best)
    return Choice(best, probability, abstained, "check")
