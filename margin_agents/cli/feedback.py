"""`margin-agents feedback`"""

from pathlib import Path
from typing import Any

import click

from margin_agents.cli import output
from margin_agents.cli.options import Setup, answer_option, json_option, sheet_option, store_options
from margin_agents.errors import InputError
from margin_agents.feedback.teaching import teach
from margin_agents.router import store_of


@click.command("feedback")
@click.argument("decision_id", metavar="[ID]", required=False)
@click.option("--key", help="In place of ID: grade the ungraded decisions with this key.")
@click.option("--truth", help="The right answer.")
@click.option("--right", is_flag=True, help="The winner was right.")
@click.option("--wrong", is_flag=True, help="The winner was wrong.")
@click.option("--score", type=click.FloatRange(0, 1), help="How right the winner was, from 0 to 1.")
@click.option("--outcome", "outcomes", multiple=True, metavar="AGENT=GRADE", help="From 0 to 1. Repeat it.")
@click.option("--replace", is_flag=True, help="Correct earlier feedback.")
@click.option("--file", type=click.Path(path_type=Path), help="Many outcomes, by `decision` or by `id`.")
@answer_option
@sheet_option
@store_options
@json_option
def command(setup: Setup, file: Path | None, as_json: bool, **given: Any) -> None:
    """Say how the decision ID turned out, or those of a file. Needs no model and no key."""
    news = _from_file(setup, file, **given) if file else _of_one(setup, **given)
    if as_json:
        output.say_json({"recorded": news})
    elif news:
        output.say("Recorded." if news == 1 else f"Recorded for {news} decisions.")
    else:
        output.say("The file has no new outcomes." if file else "Already on record, so nothing changed.")


def _of_one(
    setup: Setup,
    right: bool,
    wrong: bool,
    score: float | None,
    outcomes: tuple[str, ...],
    answer: str | None,
    sheet: str | None,
    **given: Any,
) -> int:
    if (
        [given["truth"] is not None, right, wrong, score is not None, bool(outcomes)].count(True) != 1
        or answer
        or sheet
    ):
        raise InputError(
            "Give exactly one of --truth ANSWER, --right, --wrong, --score, --outcome AGENT=GRADE and --file."
        )
    if (given["decision_id"] is None) == (given["key"] is None):
        raise InputError("Give either the decision's ID, which `ask` printed, or --key.")
    grades = dict(map(_outcome, outcomes)) or None
    correct, scope = right if right or wrong else score, setup.flags.get("scope")
    return setup.existing_router().feedback(scope=scope, correct=correct, outcomes=grades, **given)


def _from_file(
    setup: Setup, path: Path, answer: str | None, sheet: str | None, replace: bool, **others: Any
) -> int:
    from margin_agents.batch.outcomes import read_feedback

    if any(others.values()) or others["score"] is not None:
        raise InputError("With --file, the file says which decisions and which outcomes. Leave out the rest.")
    store = store_of(setup.existing_router())
    requests, undecided = read_feedback(
        path, store, answer, sheet, {"scope": setup.flags.get("scope"), "replace": replace}
    )
    if undecided:
        output.note(
            f"Rows that teach nothing, since no model has answered them: {len(undecided):,}. "
            f"The first is on line {undecided[0].line}."
        )
    return teach(store, requests, {})


def _outcome(text: str) -> tuple[str, float]:
    agent, _, grade = text.rpartition("=")
    try:
        return agent, float(grade)
    except ValueError:
        raise InputError(f"Write --outcome as AGENT=GRADE, with a grade from 0 to 1, not {text!r}.") from None
