"""What `ask` and `code` share: reading the task, and showing the decision."""

from collections.abc import Callable

import click

from margin_agents._util import figures
from margin_agents._util.figures import dollars
from margin_agents.cli import output
from margin_agents.records import Decision, Response
from margin_agents.router.inputs import MAX_TASK


def read_task(argument: str) -> str:
    return click.open_file("-", errors="replace").read(MAX_TASK + 1) if argument == "-" else argument


def show_responses(decision: Decision, header: str, cell: Callable[[Response], str]) -> None:
    """A row for each agent, with one column that is the command's own."""
    output.table(
        ["model", "stated", "calibrated", header, "time", "cost"],
        [
            (
                response.agent + " (shadow)" * response.shadow,
                figures.percent(response.confidence),
                figures.percent(response.calibrated),
                cell(response),
                figures.seconds(response.seconds),
                dollars(response.cost),
            )
            for response in decision.responses
        ],
        stderr=True,
    )
    for failure in decision.failures:
        output.note(
            f"{failure.agent} {'had no vote' if failure.cause == 'late' else 'failed'}: {failure.error}"
        )
    if decision.explored:
        output.note(
            f"Another agent looked better. The reply of {decision.agent} is shown so that you can grade it."
        )


def how_sure(decision: Decision) -> str:
    return f"right with probability {decision.probability:.0%} (outcomes learned from: {decision.evidence})"
