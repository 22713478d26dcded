"""`margin-agents ask`"""

import sys
from typing import Any

import click

from margin_agents._util.text import one_line
from margin_agents.answers import KINDS
from margin_agents.cli import output
from margin_agents.cli.answer_options import choices_option, record_options
from margin_agents.cli.decision import how_sure, read_task, show_fields, show_responses
from margin_agents.cli.options import Setup, json_option, pool_options
from margin_agents.errors import StoreError
from margin_agents.records import Decision


@click.command("ask")
@click.argument("task")
@click.option(
    "--kind", type=click.Choice([*KINDS, "code"]), default="text", help="What sort of answer it is."
)
@choices_option
@record_options
@click.option("--key", help="Your own label, by which feedback can find the decision.")
@click.option("--user", help="Whose task it is, so that `store forget` can erase it.")
@pool_options
@json_option
def command(setup: Setup, task: str, as_json: bool, **options: Any) -> None:
    """Put TASK to the pool, and print the best answer. A TASK of - is read from standard input."""
    task = read_task(task)
    try:
        decision = setup.router().ask(task, **options)
    except StoreError as error:
        if error.decision:
            _show(error.decision, as_json)
        raise
    _show(decision, as_json)
    if not as_json:
        output.note(setup.how_to_teach(decision))
    if decision.abstained:
        sys.exit(output.ExitStatus.ABSTAINED)


def _show(decision: Decision, as_json: bool) -> None:
    if as_json:
        output.say_json(decision.model_dump())
        return
    show_responses(decision, "answer", lambda response: one_line(response.answer, 40))
    sure = how_sure(decision)
    if decision.fields:
        show_fields(decision.fields)
    for warning in decision.warnings:
        output.note(f"Warning: {warning}")
    if decision.abstained:  # nothing on stdout, where a script would take it for an answer
        output.note(f"\nAbstained. The best answer, {one_line(decision.answer)!r}, is {sure}.")
    else:
        won = "gave most fields. The whole record is" if decision.fields else "wins,"
        output.note(f"\n{decision.agent} {won} {sure}:")
        output.say(decision.answer)
    if decision.audit:
        output.note("This decision was drawn for the audit. Please check it.")
