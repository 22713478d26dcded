"""`margin-agents feedback`"""

from typing import Any

import click

from margin_agents.cli import output
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.errors import InputError


@click.command("feedback")
@click.argument("decision_id", metavar="[ID]", required=False)
@click.option("--key", help="In place of ID: grade the ungraded decisions with this key.")
@click.option("--truth", help="The right answer.")
@click.option("--right", is_flag=True, help="The winner was right.")
@click.option("--wrong", is_flag=True, help="The winner was wrong.")
@click.option("--outcome", "outcomes", multiple=True, metavar="AGENT=GRADE", help="From 0 to 1. Repeat it.")
@click.option("--replace", is_flag=True, help="Correct earlier feedback.")
@store_options
@json_option
def command(
    setup: Setup, right: bool, wrong: bool, outcomes: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Say how the decision ID turned out. Needs no model and no key."""
    if [given["truth"] is not None, right, wrong, bool(outcomes)].count(True) != 1:
        raise InputError("Give exactly one of --truth ANSWER, --right, --wrong and --outcome AGENT=GRADE.")
    if (given["decision_id"] is None) == (given["key"] is None):
        raise InputError("Give either the decision's ID, which `ask` printed, or --key.")
    grades = dict(map(_outcome, outcomes)) or None
    if not setup.has_store:
        raise InputError(
            f"There is no store at {setup.address}, so no decision. Give the --store that `ask` had."
        )
    correct, scope = right if right or wrong else None, setup.flags.get("scope")
    news = setup.store_router().feedback(scope=scope, correct=correct, outcomes=grades, **given)
    if as_json:
        output.say_json({"recorded": news})
    elif news:
        output.say("Recorded." if news == 1 else f"Recorded for {news} decisions.")
    else:
        output.say("Already on record, so nothing changed.")


def _outcome(text: str) -> tuple[str, float]:
    agent, _, grade = text.rpartition("=")
    try:
        return agent, float(grade)
    except ValueError:
        raise InputError(f"Write --outcome as AGENT=GRADE, with a grade from 0 to 1, not {text!r}.") from None
