"""A scope's status and a decision's votes in words, the same in the terminal and on the page."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from margin_agents._util.figures import counted, even_dollars, percent, seconds
from margin_agents.records import STUDENT, Decision, Response
from margin_agents.reporting.activity import Activity
from margin_agents.reporting.status import AgentStatus, ScopeStatus

TRUST_EXPLAINED = (
    "Accuracy is how often an agent would be right on all of the latest 1,000 tasks, with its 95% interval. "
    "It is blank where the feedback can't tell. Weight is what a vote adds, given the other agents, and "
    "agrees is how often they gave the same answer."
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
    others = []
    if activity.abstained:
        others.append(f"{activity.abstained:,} abstained")
    if activity.unanswered:
        others.append(f"{counted(activity.unanswered, 'more ask')} got no answer")
    made = counted(activity.decisions, "decision")
    return f"{made} ({'; '.join(others)})" if others else made


def graded(activity: Activity) -> str:
    presumed = f" and {activity.presumed:,} presumed from silence" if activity.presumed else ""
    return f"{activity.graded:,} graded{presumed}"


def how_right(now: Activity, before: Activity | None) -> str:
    earlier = f", against {percent(before.accuracy)} in the period before" if before and before.graded else ""
    answered = f"{percent(now.accuracy)} of {graded(now)}{earlier}" if now.graded else "no answer is graded"
    if now.accuracy_if_answered is None:
        return answered
    withheld = percent(now.accuracy_if_answered)
    return f"{answered}. Where it abstained, its best answer was right {withheld} of the time"


def shadows_in(scope: ScopeStatus) -> set[str]:
    """Name the agents of which no version has had a vote."""
    voters = {agent.agent for agent in scope.agents if not agent.shadow}
    return {agent.agent for agent in scope.agents} - voters


def marked(agent: str, is_shadow: bool) -> str:
    return f"{agent} (shadow)" if is_shadow else agent


def activity_table(scope: ScopeStatus) -> Table:
    before = scope.before if scope.before and scope.before.graded else None
    dollars, shadows = even_dollars(agent.cost for agent in scope.activity.agents), shadows_in(scope)
    rows = [
        [
            marked(agent.agent, agent.agent in shadows),
            *(f"{count:,}" for count in (agent.asked, agent.wins, agent.graded)),
            percent(scope.activity.accuracy_of(agent.agent)),
            *([percent(before.accuracy_of(agent.agent))] if before else []),
            *map(seconds, (agent.median_seconds, agent.slowest_seconds)),
            dollars(agent.cost) + ("+" if agent.cost and agent.unpriced else ""),
        ]
        for agent in scope.activity.agents
    ]
    compared = ["before"] if before else []
    return Table(["agent", "asked", "won", "graded", "right", *compared, "median", "slowest", "cost"], rows)


def trust_table(scope: ScopeStatus) -> Table:
    """Give each version of an agent one row, with the source of confidence that it mostly has."""
    versions = defaultdict(list)
    for agent in scope.agents:
        if agent.stated is not None or agent.answers:
            versions[agent.agent, agent.version].append(agent)
    rows = []
    for sources in versions.values():
        usual = max(sources, key=lambda source: (source.answers, source.outcomes))
        rows.append(
            [
                _name(usual, scope),
                percent(usual.estimated_accuracy),
                " to ".join(map(percent, usual.interval)) if usual.interval else "-",
                f"{sum(source.outcomes for source in sources):,}",
                f"mostly {usual.source}" if len(sources) > 1 else usual.source,
                percent(None if usual.source == "unstated" else usual.stated),
                f"{usual.weight:.2f}",
                percent(usual.agreement),
            ]
        )
    return Table(
        ["agent", "accuracy", "interval", "outcomes", "confidence", "stated", "weight", "agrees"], rows
    )


def bands_table(scope: ScopeStatus) -> Table:
    """Each source of confidence is calibrated apart, so it is named where an agent has several."""
    sources = Counter((agent.agent, agent.version) for agent in scope.agents)
    rows = [
        [
            _name(agent, scope) + (f", {agent.source}" if sources[agent.agent, agent.version] > 1 else ""),
            f"{band.low:.0%} to {band.high:.0%}",
            f"{band.outcomes:,}",
            *map(percent, (band.stated, band.accuracy)),
            f"{band.factor:.2f}",
        ]
        for agent in scope.agents
        for band in agent.bands
        if band.outcomes
    ]
    return Table(["agent", "band", "outcomes", "stated", "right lately", "factor"], rows)


def checks_table(scope: ScopeStatus) -> Table:
    dollars = even_dollars(check.cost for check in scope.checks)
    rows = [
        [
            f"{check.name} ({check.role})",
            f"{check.compared:,}",
            percent(check.agreement),
            f"{check.odds_ratio:,.1f}",
            dollars(check.cost),
        ]
        for check in scope.checks
    ]
    return Table(["check", "compared", "agrees with people", "odds of a pass over a fail", "cost"], rows)


def votes_table(decision: Decision) -> Table:
    """Give a row for each response, in their order."""
    dollars = even_dollars(response.cost for response in decision.responses)
    rows = [
        [
            ("no model" if vote.agent == STUDENT else vote.agent) + _role(vote, decision),
            percent(vote.confidence),
            percent(vote.calibrated),
            "-" if vote.weight is None else f"{vote.weight:.2f}",
            {None: "-", 0: "wrong", 1: "right"}.get(vote.grade) or percent(vote.grade),  # type: ignore[arg-type]
            seconds(vote.seconds),
            dollars(vote.cost),
        ]
        for vote in decision.responses
    ]
    return Table(["agent", "stated", "calibrated", "weight", "grade", "time", "cost"], rows)


def _role(response: Response, decision: Decision) -> str:
    roles = {decision.runner_up: " (runner-up)", decision.agent: " (winner)"}
    return " (no vote)" if response.shadow else roles.get(response.agent, "")


def _name(agent: AgentStatus, scope: ScopeStatus) -> str:
    versions = {other.version for other in scope.agents if other.agent == agent.agent}
    name = f"{agent.agent} ({agent.version or 'no version'})" if len(versions) > 1 else agent.agent
    return marked(name, agent.shadow)
