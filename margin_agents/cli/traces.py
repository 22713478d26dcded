"""`margin-agents store import` and `margin-agents store export`"""

from __future__ import annotations

import random
from dataclasses import replace
from pathlib import Path

import click

from margin_agents.cli import output
from margin_agents.cli.options import Setup, store_options
from margin_agents.errors import InputError
from margin_agents.evaluation.files import json_lines, read_trace, write_trace
from margin_agents.evaluation.history import read_history, warm_start


@click.command("import")
@click.argument("path", metavar="TRACE", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--shuffle", is_flag=True, help="Mix the tasks first. The last ones weigh most.")
@click.option("--add", is_flag=True, help="Learn on top of the outcomes that the scope has.")
@store_options
def import_command(setup: Setup, path: Path, shuffle: bool, add: bool) -> None:
    """Warm-start a scope from a trace of recorded answers."""
    scope = setup.router_options.get("scope")
    if scope is None:
        raise InputError(
            "Name the scope to teach, with --scope. A router's default is its kind's name, such as text."
        )
    trace = read_trace(path)
    if shuffle:
        trace = replace(trace, tasks=random.Random(0).sample(trace.tasks, len(trace.tasks)))
    with output.console(stderr=True).status(f"Learning from {len(trace.tasks):,} tasks"):
        warm_start(trace, setup.address, scope, add=add)
    output.say(f"The scope {scope} has learned from {len(trace.tasks):,} tasks.")
    output.note(f"Trust goes by name, so call the agents as the trace does: {', '.join(trace.agents)}")


@click.command("export")
@click.argument("path", metavar="[FILE]", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@store_options
def export_command(setup: Setup, path: Path | None, force: bool) -> None:
    """Write a scope's history as a trace: FILE.jsonl or FILE.csv, with .gz if you like, or to stdout."""
    if path and path.exists() and not force:
        raise InputError(f"{path} exists. Name another file, or pass --force.")
    trace = read_history(setup.address, setup.router_options.get("scope"))
    if path:
        write_trace(trace, path)
        output.note(f"Wrote {len(trace.rows):,} answers to {len(trace.tasks):,} tasks to {path}.")
    else:
        click.echo("".join(json_lines(trace)), nl=False)
