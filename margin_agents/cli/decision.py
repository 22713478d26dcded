"""What commands share: reading a task, and showing a decision."""

import json
from collections.abc import Callable
from textwrap import indent

import click

from margin_agents._util import figures
from margin_agents._util.figures import dollars
from margin_agents._util.text import one_line
from margin_agents.answers.comparison.fields.values import path_name
from margin_agents.cli import output
from margin_agents.records import Decision, RecordField, Response
from margin_agents.router.inputs import MAX_TASK

_FIELDS_SHOWN = 10
_LONGEST_TASK = 3000


def read_task(argument: str) -> str:
    return click.open_file("-", errors="replace").read(MAX_TASK + 1) if argument == "-" else argument


def show_responses(decision: Decision, header: str, cell: Callable[[Response], str]) -> None:
    """Show a row for each agent, with one column that is the command's own."""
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


def quoted_task(decision: Decision) -> str:
    task = (
        decision.task or "The task was not stored. To keep tasks, ask with store_text=True or --store-text."
    )
    more = f"\n… and {len(task) - _LONGEST_TASK:,} more characters" * (len(task) > _LONGEST_TASK)
    return indent(task[:_LONGEST_TASK] + more, "| ", lambda _: True)


def show_fields(fields: list[RecordField], *, stderr: bool = True) -> None:
    """Show all fields that are in doubt, and the least sure of the others."""
    count = max(sum(field.doubtful for field in fields), _FIELDS_SHOWN)
    rows = [
        (
            path_name(field.path),
            one_line(json.dumps(field.value, ensure_ascii=False), 40),
            figures.percent(field.probability),
            ", ".join(field.agents),
            "check" * field.doubtful,
        )
        for field in sorted(fields, key=lambda field: (not field.doubtful, field.probability))[:count]
    ]
    output.note()
    output.table(["least sure fields", "value", "probability", "given by", ""], rows, stderr=stderr)
