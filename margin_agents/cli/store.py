"""`margin-agents store`"""

from __future__ import annotations

import time

import click

from margin_agents.cli import output
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.cli.traces import export_command, import_command
from margin_agents.errors import InputError
from margin_agents.store import Store, upkeep
from margin_agents.store.database import Database, existing

_DAY = 24 * 60 * 60


@click.group("store", commands={"import": import_command, "export": export_command})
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
@click.argument("source")
@click.argument("target")
@json_option
def copy(source: str, target: str, as_json: bool) -> None:
    """Copy the store SOURCE into the empty store TARGET, such as a file into PostgreSQL."""
    count = upkeep.copy(Database(existing(source)), Database(target))
    if as_json:
        output.say_json({"decisions": count})
    else:
        output.say(f"Copied. Decisions: {count}")


def _chosen(setup: Setup) -> tuple[Store, list[str]]:
    store = Store(existing(setup.address))
    scopes, named = store.scopes(), setup.flags.get("scope")
    if named and named not in scopes:
        raise InputError(f"The store has no scope {named!r}. `margin-agents status` lists them.")
    return store, [named] if named else scopes


def _report(counts: dict[str, int], what: str, as_json: bool) -> None:
    if as_json:
        output.say_json(counts)
    else:
        output.table(["scope", what], counts.items())
