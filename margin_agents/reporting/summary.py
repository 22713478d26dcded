"""A scope's status and a decision's votes in words, the same in the terminal and on the page."""

from collections.abc import Mapping
from typing import NamedTuple

from margin_agents._util.figures import counted, dollars, percent, seconds
from margin_agents.records import Decision, Response
from margin_agents.reporting.activity import Activity, Figures
from margin_agents.reporting.status import AgentStatus, ScopeStatus

TRUST_EXPLAINED = (
    "Under Trust, stated and right lately are averages over about the last 25 graded answers. Weight is what "
    "a vote adds, given the other agents, and agrees is how often they gave the same answer. The estimate is "
    "of accuracy over all answers: without outcomes, it rests on agreement and stated confidence."
)
_CAUSES = {
    "timeout": "timed out",
    "rate_limit": "rate-limited",
    "access": "no key or quota",
    "rejected": "request rejected",
    "too_long": "task too long",
    "left_out": "left out after outages",
    "late": "too late to vote",
    "budget": "budget spent",
}


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def causes(failures: Mapping[str, int]) -> str:
    return ", ".join(
        f"{_CAUSES.get(cause, cause.replace('_', ' '))} {count:,}" for cause, count in failures.items()
    )


def decisions_made(activity: Activity) -> str:
    others = [f"{activity.abstained:,} abstained"] * bool(activity.abstained)
    others += [f"{counted(activity.unanswered, 'more ask')} got no answer"] * bool(activity.unanswered)
    return counted(activity.decisions, "decision") + f" ({'; '.join(others)})" * bool(others)


def how_right(now: Figures, before: Figures | None) -> str:
    earlier = f", against {percent(before.accuracy)} in the period before" if before and before.graded else ""
    return f"{percent(now.accuracy)} of {now.graded:,} graded{earlier}" if now.graded else "none is graded"


def activity_table(scope: ScopeStatus) -> Table:
    before = scope.before if scope.before and scope.before.graded else None
    rows = [
        [
            one.agent,
            *(f"{count:,}" for count in (one.asked, one.wins, one.graded)),
            percent(one.accuracy),
            *([percent(getattr(before.of(one.agent), "accuracy", None))] if before else []),
            *map(seconds, (one.median_seconds, one.slowest_seconds)),
            dollars(one.cost) + "+" * bool(one.cost and one.unpriced),
        ]
        for one in scope.activity.agents
    ]
    compared = ["before"] * bool(before)
    return Table(["agent", "asked", "won", "graded", "right", *compared, "median", "slowest", "cost"], rows)


def trust_table(scope: ScopeStatus, *, bands: bool = False) -> Table:
    rows = []
    for agent in (one for one in scope.agents if one.outcomes or one.answers):
        averages = [f"{agent.outcomes:,}", percent(agent.stated), percent(agent.accuracy)]
        guesses = [f"{agent.weight:.2f}", percent(agent.agreement), percent(agent.estimated_accuracy)]
        rows.append([_name(agent, scope), agent.source, *averages, *[""] * bands, *guesses])
        for band in (one for one in agent.bands if bands and one.outcomes):
            averages = [f"{band.outcomes:,}", percent(band.stated), percent(band.accuracy)]
            span = f"  {band.low:.0%} to {band.high:.0%}"
            rows.append(["", span, *averages, f"{band.factor:.2f}", "", "", ""])
    headers = ["agent", "confidence", "outcomes", "stated", "right lately", *["factor"] * bands]
    return Table([*headers, "weight", "agrees", "estimate"], rows)


def votes_table(decision: Decision) -> Table:
    """A row for each response, in their order."""
    rows = [
        [
            one.agent + _role(one, decision),
            percent(one.confidence),
            percent(one.calibrated),
            "-" if one.weight is None else f"{one.weight:.2f}",
            {None: "-", 0: "wrong", 1: "right"}.get(one.grade) or percent(one.grade),  # type: ignore[arg-type]
            seconds(one.seconds),
            dollars(one.cost),
        ]
        for one in decision.responses
    ]
    return Table(["agent", "stated", "calibrated", "weight", "grade", "time", "cost"], rows)


def _role(response: Response, decision: Decision) -> str:
    roles = {decision.runner_up: " (runner-up)", decision.agent: " (winner)"}
    return " (no vote)" if response.shadow else roles.get(response.agent, "")


def _name(agent: AgentStatus, scope: ScopeStatus) -> str:
    versions = {other.version for other in scope.agents if other.agent == agent.agent}
    name = f"{agent.agent} ({agent.version or 'no version'})" if len(versions) > 1 else agent.agent
    return name + " (shadow)" * agent.shadow
