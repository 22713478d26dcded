"""`margin-agents status`"""

from collections import Counter

import click

from margin_agents._util import figures
from margin_agents.cli import output
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.router.status import AgentStatus, BandStatus, ScopeStatus

_FIELDS_SHOWN = 30


@click.command("status")
@store_options
@json_option
def command(setup: Setup, as_json: bool) -> None:
    """Show what has been learned, per scope, agent and band of confidence."""
    if not setup.has_store:
        output.note(f"There is no store at {setup.address} yet.")
    status = setup.store_router().status(setup.flags.get("scope"))
    if as_json:
        output.say_json(status.model_dump())
        return
    for scope in status.scopes:
        _show(scope)
    if any(scope.agents for scope in status.scopes):
        output.note(
            "Stated and right are recent averages over graded answers. Weight is what a vote adds, given the "
            "other agents. The estimate is of accuracy over all answers. Without outcomes it rests on "
            "agreement and stated confidence."
        )
    else:
        output.say("Nothing has been learned yet. Run `margin-agents ask`, then `margin-agents feedback`.")


def _show(scope: ScopeStatus) -> None:
    output.say(
        f"Scope {scope.scope}   decisions: {scope.decisions}   outcomes learned from: {scope.outcomes}"
    )
    rows = []
    for agent in scope.agents:
        versions = {other.version for other in scope.agents if other.agent == agent.agent}
        name = f"{agent.agent} ({agent.version or 'no version'})" if len(versions) > 1 else agent.agent
        name += " (shadow)" * agent.shadow
        guesses = map(figures.percent, (agent.agreement, agent.estimated_accuracy))
        rows.append([name, agent.source, *_averages(agent), "", f"{agent.weight:.2f}", *guesses])
        rows += [
            ["", f"  {band.low:.0%} to {band.high:.0%}", *_averages(band), f"{band.factor:.2f}", "", "", ""]
            for band in agent.bands
            if band.outcomes
        ]
    if rows:
        headers = [
            "agent",
            "confidence",
            "outcomes",
            "stated",
            "right",
            "factor",
            "weight",
            "agrees",
            "estimate",
        ]
        output.table(headers, rows)
    if any(agent.fields for agent in scope.agents):
        _show_fields(scope.agents)
    for warning in scope.warnings:
        output.say(f"Warning: {warning}")
    output.say()


def _show_fields(agents: list[AgentStatus]) -> None:
    """The fields with most outcomes. --json has them all."""
    right: dict[str, dict[int, float]] = {}
    outcomes: Counter[str] = Counter()
    for column, agent in enumerate(agents):
        for field in agent.fields:
            right.setdefault(field.name, {})[column] = field.accuracy
            outcomes[field.name] = max(outcomes[field.name], field.outcomes)
    rows = [
        [name or "(all)", count, *(figures.percent(right[name].get(column)) for column in range(len(agents)))]
        for name, count in sorted(outcomes.most_common(_FIELDS_SHOWN))
    ]
    output.say()
    output.table(["right by field", "outcomes", *(agent.agent for agent in agents)], rows)


def _averages(of: AgentStatus | BandStatus) -> list[str]:
    return [str(of.outcomes), figures.percent(of.stated), figures.percent(of.accuracy)]
