"""`margin-agents store`"""

import random
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from margin_agents.cli import output
from margin_agents.cli.options import FILE, Setup, all_scopes_options, json_option, store_options
from margin_agents.errors import InputError
from margin_agents.evaluation.files import json_lines, read_trace, write_trace
from margin_agents.evaluation.history import read_history, warm_start
from margin_agents.store import Store, upkeep
from margin_agents.store.database import Database, existing

_DAY = 24 * 60 * 60


@click.group("store")
def command() -> None:
    """Look after a store. All of this is safe while workers are running."""


@command.command()
@store_options
@json_option
def rebuild(setup: Setup, as_json: bool) -> None:
    """Learn the state again from the log of outcomes."""
    store, scopes = _chosen(setup)
    _report({scope: upkeep.rebuild(store, scope) for scope in scopes}, "events learned again", as_json)


@command.command()
@click.option("--older-than", "days", type=click.FloatRange(0, 1e6), required=True, metavar="DAYS")
@store_options
@json_option
def prune(setup: Setup, days: float, as_json: bool) -> None:
    """Drop old decisions, and keep what they taught. They can no longer take feedback."""
    if not days >= 0:
        raise InputError("--older-than takes a number of days, such as 90.")
    store, scopes = _chosen(setup)
    before = time.time() - days * _DAY
    _report({scope: upkeep.prune(store, scope, before) for scope in scopes}, "decisions dropped", as_json)


@command.command()
@click.argument("agent")
@store_options
@json_option
def reset(setup: Setup, agent: str, as_json: bool) -> None:
    """Forget what was learned about AGENT, in every scope or in one."""
    store, scopes = _chosen(setup)
    known = {scope: 1 for scope in scopes if upkeep.reset(store, scope, agent)}
    if not known:
        raise InputError(f"Nothing was learned about {agent!r}. `margin-agents status` lists the agents.")
    _report(known, "agents reset", as_json)


@command.command()
@click.argument("decision_id", metavar="[ID]", required=False)
@click.option("--user", help="Erase all decisions of this user.")
@click.option("--key", help="Erase all decisions under this key.")
@all_scopes_options
@json_option
def forget(setup: Setup, as_json: bool, **named: str | None) -> None:
    """Erase the decision ID, or those of a user or a key, in every scope, and learn again without them."""
    if sum(label is not None for label in named.values()) != 1:
        raise InputError("Say what to forget by exactly one of a decision's ID, --key and --user.")
    with closing(setup.existing_router()) as router:
        count = router.forget(**named)
    if as_json:
        output.say_json({"decisions": count})
    elif count:
        output.say(f"Erased. Decisions: {count}")
    else:
        output.say(
            "No decision matches. The text of any that were deleted before has left the store's files."
        )


@command.command()
@click.argument("source")
@click.argument("target")
@json_option
def copy(source: str, target: str, as_json: bool) -> None:
    """Copy the store SOURCE into the empty store TARGET, such as a file into PostgreSQL."""
    count = Database(existing(source)).copy_into(Database(target))
    if as_json:
        output.say_json({"decisions": count})
    else:
        output.say(f"Copied. Decisions: {count}")


@command.command("import")
@click.argument("path", metavar="TRACE", type=FILE)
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


@command.command("export")
@click.argument("path", metavar="[FILE]", required=False, type=FILE)
@click.option("--ungraded", is_flag=True, help="Every decision on record, graded or not.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@store_options
def export_command(setup: Setup, path: Path | None, ungraded: bool, force: bool) -> None:
    """Write a scope's history as a trace: FILE.jsonl or FILE.csv, with .gz if you like, or to stdout."""
    if path and path.exists() and not force:
        raise InputError(f"{path} exists. Name another file, or pass --force.")
    trace = read_history(setup.address, setup.router_options.get("scope"), ungraded=ungraded)
    if trace.is_estimated.any():
        output.note("The graded tasks are no fair sample, so the ungraded ones follow, with estimated_grade.")
    if path:
        write_trace(trace, path)
        output.note(f"Wrote {len(trace.rows):,} answers to {len(trace.tasks):,} tasks to {path}.")
    else:
        click.echo("".join(json_lines(trace)), nl=False)


def _chosen(setup: Setup) -> tuple[Store, list[str]]:
    store = Store(existing(setup.address))
    return store, store.scopes(setup.flags.get("scope"))


def _report(counts: dict[str, int], what: str, as_json: bool) -> None:
    if as_json:
        output.say_json(counts)
    else:
        output.table(["scope", what], counts.items())
