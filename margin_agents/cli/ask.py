"""`margin-agents ask`"""

import json
import sys
from pathlib import Path
from typing import Any

import click

from margin_agents.answers import KINDS
from margin_agents.cli import output
from margin_agents.cli.decision import how_sure, read_task, show_responses
from margin_agents.cli.options import Setup, choices_option, json_option, list_option, pool_options
from margin_agents.errors import InputError, StoreError
from margin_agents.records import Decision


@click.command("ask")
@click.argument("task")
@click.option(
    "--kind", type=click.Choice([*KINDS, "code"]), default="text", help="What sort of answer it is."
)
@choices_option
@click.option(
    "--schema", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A JSON Schema to extract."
)
@list_option("--compare", "The fields on which answers must agree. Default: all.")
@click.option("--key", help="Your own label, by which feedback can find the decision.")
@pool_options
@json_option
def command(setup: Setup, task: str, schema: Path | None, as_json: bool, **options: Any) -> None:
    """Put TASK to the pool, and print the best answer. A TASK of - is read from standard input."""
    task, options["schema"] = read_task(task), schema and _read_schema(schema)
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


def _read_schema(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}. Mend that and run again.") from None


def _show(decision: Decision, as_json: bool) -> None:
    if as_json:
        output.say_json(decision.model_dump())
        return
    show_responses(decision, "answer", lambda response: output.one_line(response.answer, 40))
    sure = how_sure(decision)
    if decision.abstained:  # nothing on stdout, where a script would take it for an answer
        output.note(f"\nAbstained. The best answer, {output.one_line(decision.answer)!r}, is {sure}.")
    else:
        output.note(f"\n{decision.agent} wins, {sure}:")
        output.say(decision.answer)
    if decision.audit:
        output.note("This decision was drawn for the audit. Please check it.")
