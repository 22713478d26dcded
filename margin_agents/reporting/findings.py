"""What `status` says outright: whether the pool beats its best model, and what its feedback is worth."""

from collections.abc import Iterator, Mapping, Sequence

from margin_agents._util.figures import counted
from margin_agents.learning.estimates import Expected
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.learning.scorers import scorer_for
from margin_agents.learning.standings import Estimate, Standing, gain_with

FEWEST = 20
LATEST_REPLAYED = 500


def against_best(pool: Sequence[float], voters: Mapping[str, Standing], outcomes: int) -> Iterator[str]:
    if len(voters) < 2:
        return
    known = {agent: standing for agent, standing in voters.items() if standing.accuracy(0)}
    if outcomes < FEWEST or not known:
        yield "There is too little feedback to tell whether the pool beats its best model."
        return
    best = max(known, key=lambda agent: known[agent].grades.mean())
    lead = known[best].behind(pool)
    whom = "its best model" if len(known) == len(voters) else "the best model whose accuracy is known"
    verb = _by_sign(lead, "beats", "is behind", "can't be told from")
    yield f"The pool {verb} {whom}, {best}: its lead is {_points(lead)}."


def of_shadow(
    agent: str,
    standing: Standing,
    pool: Sequence[float],
    observations: Sequence[Observation],
    expected: Sequence[Sequence[Expected]],
) -> str:
    """Where votes add up, a replay tells. Elsewhere, a shadow helps if it is better than the pool."""
    gain = None
    if all(scorer_for(seen.votes).goes_by_groups for seen in observations):
        gain = gain_with(agent, observations[-LATEST_REPLAYED:], expected[-LATEST_REPLAYED:])
        measure = "with a vote, it would have added"
    elif standing.accuracy(0):
        lead = standing.behind(pool)
        gain, measure = lead._replace(mean=-lead.mean), "its own lead on the pool is"
    if gain is None:
        return f"The feedback can't tell whether the shadow {agent} would help. Grade its own answers too."
    verb = _by_sign(gain, "would help", "would not help", "makes no clear difference")
    return f"The shadow {agent} {verb}: {measure} {_points(gain)}."


def of_feedback(learner: Learner) -> Iterator[str]:
    if (rates := learner.reports.rates).is_one_sided:
        yield (
            f"Feedback looks one-sided: about {rates.wrong:.0%} of the mistakes and {rates.right:.0%} of the "
            "right answers are reported. The pool and these figures allow for that, but its accuracy may "
            f"be off by {200 * rates.doubt:.0f} points. Reviewing a few dozen decisions narrows that."
        )
    if (judged := learner.hints.get("judge")) and not learner.evidence:
        yield (
            f"Only judges have taught the pool, on {counted(judged, 'decision')}, so every figure rests on "
            "their word. Review a few dozen decisions, and it will learn what they are worth."
        )
    for check in learner.worths.by_check:
        if check.role == "verifier" and not learner.worths.outranks(check):
            yield f"People often contradict the verifier {check.name}, so it no longer outranks the vote."


def _by_sign(estimate: Estimate, above: str, below: str, unclear: str) -> str:
    low, high = estimate.interval
    return above if low > 0 else below if high < 0 else unclear


def _points(estimate: Estimate) -> str:
    mean, low, high = (round(100 * value, 1) + 0.0 for value in (estimate.mean, *estimate.interval))
    return f"{mean:+.1f} points ({low:+.1f} to {high:+.1f})"
