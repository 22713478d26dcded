"""Why a stored decision went as it did, in words."""

import math
from collections import defaultdict

from margin_agents._util.times import iso
from margin_agents.learning.scorers import scorer_for
from margin_agents.records import NOT_CALLED, STUDENT, Decision, Response, voters
from margin_agents.store import DecisionRecord, StoredDecision

_SPARED = {
    "cascade": "Its answer was not expected to be worth its cost.",
    "route": "A route asks one agent, and another was expected to give more for its cost.",
    "verified": "The verifier had passed an answer.",
    "student": "The student was sure of the label.",
    "deadline": "Too little was left of the deadline.",
}
_UNSAID = "No agent gave this label, but what the scope has learned of the labels makes it the likeliest."
_EXPLORED = (
    "The pool was exploring: it showed the reply of {} though another agent looked better, because "
    "feedback on a shown reply is how it learns what that agent is worth."
)
_FURTHER_CALLS = {
    "comparison": "was asked at the same time as the first agent, so that feedback can compare them",
    "failure": "was asked because no earlier call gave an answer",
    "slow": "was asked because half of the deadline had passed with a call still running",
    "rejected": "was asked because the verifier failed the answers so far",
    "doubt": "was asked because the answers so far left doubt",
}
_KEPT_OUT = {"left_out": "It was left out after several outages in a row.", "budget": "The budget was spent."}


def explained(stored: StoredDecision) -> Decision:
    record = stored.record
    reason, runner_up = _reason(record)
    added = {"task": record.task, "time": iso(record.time), "not_asked": _not_asked(record)}
    return stored.graded().model_copy(update=added | {"reason": reason, "runner_up": runner_up})


def _reason(record: DecisionRecord) -> tuple[str, str | None]:
    """Give the reason and the runner-up. Where no weights were kept, the calibrated confidences stand in."""
    decision, seen = record.decision, record.observation
    groups: defaultdict[int, list[Response]] = defaultdict(list)
    for vote, response in zip(seen.votes, voters(decision.responses), strict=True):
        groups[vote.group].append(response)
    is_merged = seen.shown is not None
    is_summed = not is_merged and (record.rule == "margin" or scorer_for(seen.votes).goes_by_groups)

    def score(group: list[Response]) -> float:
        return sum(map(_weight, group)) if is_summed else max(map(_weight, group))

    [ours] = (group for group in groups.values() if decision.winner in group)
    rival = max((group for group in groups.values() if group is not ours), key=score, default=[])
    runner_up = max(rival, key=_weight).agent if rival else None
    is_tie = bool(rival) and math.isclose(score(ours), score(rival), abs_tol=1e-9)
    if decision.agent == STUDENT and not (rival and seen.checked):
        why = _UNSAID if rival else "Similar tasks had this label, so no agent was asked."
    elif not rival:
        why = (
            f"All {len(ours)} agents that voted gave this answer." if ours[1:] else "It was the only answer."
        )
    elif decision.verified and (seen.verified or not seen.checked):
        why = "The verifier passed this answer, and that outranks the vote."
    elif seen.winner is not None and seen.votes[seen.winner].agent != decision.agent:
        why = (
            "The verifier failed the answer that the vote chose."
            if seen.verified or not decision.judgements
            else f"The vote was for {_name(seen.votes[seen.winner].agent)}, but the judges outweighed it."
        )
    elif decision.winner.weight is None:
        why = f"It had {len(ours)} of {len(seen.votes)} votes. The release that made it kept no weights."
    elif is_merged:
        why = f"Each field had a vote of its own, and {decision.agent} gave most of those that won."
        if not record.rule:
            why += " A weight is the share of an agent's fields that were likely to be right."
    elif is_tie and not decision.explored:
        why = _tie(ours, rival, score(ours), has_labels=bool(seen.shortlist) and not record.rule)
    elif is_summed:
        why = (
            f"The weights behind this answer add up to {score(ours):.2f} ({_names(ours)}), against "
            f"{score(rival):.2f} for the runner-up ({_names(rival)})."
        )
        if seen.shortlist and score(ours) < score(rival):
            why += " What the scope has learned of the labels outweighed that."
    else:
        why = (
            f"Each reply is weighed by the chance that it is right: {score(ours):.2f} for this one, against "
            f"{score(rival):.2f} for that of {runner_up}."
        )
    if decision.explored:
        why = f"{_EXPLORED.format(decision.agent)} {why}"
    calls = (record.further_calls or {}).items()
    why += "".join(f" {agent} {_FURTHER_CALLS.get(cause, 'was asked too')}." for agent, cause in calls)
    if decision.abstained:
        why += " The pool abstained, since it was not sure enough for its max_error."
    return why, runner_up


def _tie(ours: list[Response], rival: list[Response], score: float, *, has_labels: bool) -> str:
    """Name what broke it, in the order in which the scorers go."""
    surest, rivals_surest = (max(response.calibrated or 0 for response in group) for group in (ours, rival))
    if surest > rivals_surest:
        broken = "The answer with the higher calibrated confidence won."
    elif has_labels:
        broken = "What the scope has learned of the labels decided, or else the order of the agents' names."
    else:
        broken = "Nothing else told them apart, so the agent whose name sorts first won."
    sides = f"this answer ({_names(ours)}) and the runner-up ({_names(rival)})"
    return f"It was a tie at {score:.2f} between {sides}. {broken}"


def _not_asked(record: DecisionRecord) -> dict[str, str]:
    decision = record.decision
    causes = {failure.agent: failure.cause for failure in decision.failures}
    asked = {*record.awaited, *causes, *(response.agent for response in decision.responses)}
    spared = _SPARED.get(record.spared or "", "It was not needed.")
    return {agent: _KEPT_OUT[cause] for agent, cause in causes.items() if cause in NOT_CALLED} | {
        agent: spared
        if agent in record.voting_pool or not record.observation.heard
        else "It is a shadow, and was down or busy."
        for agent in record.pool
        if agent not in asked
    }


def _weight(response: Response) -> float:
    return response.calibrated or 0 if response.weight is None else response.weight


def _names(group: list[Response]) -> str:
    return ", ".join(_name(response.agent) for response in group)


def _name(agent: str) -> str:
    return "a label that no agent gave" if agent == STUDENT else agent
