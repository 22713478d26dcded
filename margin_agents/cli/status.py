"""`margin-agents status`"""

from collections import Counter

import click

from margin_agents._util import figures
from margin_agents._util.times import minute
from margin_agents.cli import output
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.reporting import summary
from margin_agents.reporting.status import AgentStatus, ScopeStatus

_FIELDS_SHOWN = 30
_SCOPES_IN_FULL = 20


@click.command("status")
@click.option("--since", metavar="WHEN", help="24h, 7d, 4w or a date. Default: from the start.")
@click.option("--bands", is_flag=True, help="Also show each agent's calibration, by band of confidence.")
@store_options
@json_option
def command(setup: Setup, since: str | None, bands: bool, as_json: bool) -> None:
    """Show how the pool and each agent are doing, and what has been learned."""
    if not setup.has_store:
        output.note(f"There is no store at {setup.address} yet.")
    status = setup.store_router().status(setup.flags.get("scope"), since)
    if as_json:
        output.say_json(status.model_dump())
        return
    if len(status.scopes) > _SCOPES_IN_FULL:
        _show_briefly(status.scopes)
        return
    for scope in status.scopes:
        _show_summary(scope)
        _show_trust(scope, bands)
        _show_activity(scope)
    if any(scope.agents for scope in status.scopes):
        output.note(summary.TRUST_EXPLAINED)
    else:
        output.say("Nothing has been learned yet. Run `margin-agents ask`, then `margin-agents feedback`.")


def _show_briefly(scopes: list[ScopeStatus]) -> None:
    rows = [
        [
            scope.scope,
            *(
                f"{count:,}"
                for count in (scope.activity.decisions, scope.activity.graded, scope.awaiting_review)
            ),
            figures.percent(scope.activity.accuracy),
            figures.dollars(scope.activity.cost),
        ]
        for scope in scopes
    ]
    output.table(["scope", "decisions", "graded", "awaiting review", "right", "cost"], rows)
    for scope in scopes:
        for warning in scope.warnings:
            output.say(f"Warning in {scope.scope}: {warning}")
    output.note("To see a scope's agents, name it with --scope.")


def _show_summary(scope: ScopeStatus) -> None:
    done = scope.activity
    period = f", since {minute(done.since)} UTC" if done.since else ""
    output.say(f"Scope {scope.scope}{period}: {summary.decisions_made(done)}")
    output.say(f"Right: {summary.how_right(done, scope.before)}. Awaiting review: {scope.awaiting_review:,}.")
    budget = f" Budget: {scope.budget.in_words}." if scope.budget else ""
    output.say(f"Cost: {done.cost_in_words}.{budget}")
    for finding in scope.findings:
        output.say(finding)
    for warning in scope.warnings:
        output.say(f"Warning: {warning}")


def _show_activity(scope: ScopeStatus) -> None:
    done = scope.activity
    if done.agents:
        output.table(*summary.activity_table(scope))
    for agent in done.agents:
        if agent.failures:
            output.say(f"Failures of {agent.agent}: {summary.causes(agent.failures)}")
    output.say()


def _show_trust(scope: ScopeStatus, bands: bool) -> None:
    if (table := summary.trust_table(scope)).rows:
        output.say(f"\nTrust, after {figures.counted(scope.outcomes, 'outcome')}:")
        output.table(*table)
    for table in (summary.checks_table(scope), *([summary.bands_table(scope)] if bands else [])):
        if table.rows:
            output.say()
            output.table(*table)
    if any(agent.fields for agent in scope.agents):
        _show_fields(scope.agents)
    output.say()


def _show_fields(agents: list[AgentStatus]) -> None:
    """Show the fields with most outcomes. --json has them all."""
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
