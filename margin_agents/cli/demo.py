"""`margin-agents demo`"""

import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from margin_agents._util.figures import percent
from margin_agents.batch.by_label import LabelFigures, LabelTally
from margin_agents.batch.files import TaskFile, read_tasks
from margin_agents.batch.grading import graded
from margin_agents.batch.loop import OUTAGE
from margin_agents.batch.summary import Summary, summarize
from margin_agents.batch.task import Question, Result
from margin_agents.cli import output, scoreboard
from margin_agents.cli.options import Setup, json_option, pool_options
from margin_agents.errors import NoAnswerError
from margin_agents.router import Router

TICKETS = Path(__file__).with_name("tickets.csv")
"""These support tickets are model-written and model-labelled."""
EXAMPLES = 1
"""Each further example slows a tiny model down, and the student needs many tickets."""
_LONGEST_TINY_REPLY = 24
"""A tiny model that goes on for longer has lost its way, and would take most of the time."""


@click.command("demo")
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    default=140,
    show_default=True,
    help="Stop so long after the first answer, if tickets are left.",
)
@pool_options
@json_option
def command(setup: Setup, seconds: float, as_json: bool) -> None:
    """Have live models label support tickets, and watch the pool learn.

    What is learned goes into a new store in a temporary folder, unless you name one with --store.
    """
    file = read_tasks(TICKETS)
    own = {"store": str(Path(tempfile.mkdtemp(prefix="margin-demo-"), "demo.db")), "scope": "demo"}
    setup = replace(setup, flags=own | {"store_text": True, "examples": EXAMPLES} | setup.flags)
    router = setup.router(_for_local)
    output.note(f"The models label made-up support tickets as one of: {', '.join(file.labels)}.")
    output.note("The pool picks each label, and only then learns the truth.\n")
    tally = LabelTally(router, file)
    results = tally.gathered(_asked(router, file, seconds))
    voters = [agent.name for agent in router.agents if not agent.shadow]
    summary = summarize(scoreboard.with_progress(results, len(file.tasks)), voters)
    if as_json:
        output.say_json(asdict(summary))
    elif summary.unanswered < summary.tasks and (figures := tally.figures()):
        _report(summary, figures)
        output.say(f"\nTo look at this run in your browser:\n\n    {setup.command('ui')}")
    if summary.unanswered == summary.tasks:
        sys.exit(output.ExitStatus.NO_ANSWER)


def _for_local(model: str) -> dict[str, Any]:
    """Larger models may think first."""
    return {"max_tokens": _LONGEST_TINY_REPLY, "temperature": 0} if "smollm2" in model.lower() else {}


def _asked(router: Router, file: TaskFile, seconds: float) -> Iterator[Result]:
    """Unlike `run`, this lets no ticket see the truth of a later one. Time counts from the first answer."""
    end = None
    for number, task in enumerate(file.tasks, 1):
        assert isinstance(task, Question)
        result = Result(task.id, "all", None, [], truth=task.truth)
        try:
            decision = router.ask(task.prompt, kind=file.kind)
        except NoAnswerError as error:
            yield replace(result, failures=error.failures)
        else:
            yield graded(
                replace(result, decision=decision, failures=decision.failures), task, file.kind, router
            )
            end = end or time.monotonic() + seconds
        if time.monotonic() >= end if end else number == OUTAGE:
            return


def _report(summary: Summary, figures: LabelFigures) -> None:
    output.say("\nWhat each model claimed, what the pool made of that, and how often it was right:\n")
    scoreboard.show_trust(summary.groups)
    output.say("\nHow often the pool and its best model were right, along the way:\n")
    scoreboard.show_curve(figures)
    best, score = max(summary.agents.items(), key=lambda named: named[1].correct)
    output.say(
        f"\nThe pool got {summary.correct:g} of {summary.tasks} right ({percent(summary.pool.accuracy)}). "
        f"Its best model, {best}, got {score.correct:g} ({percent(score.accuracy)})."
    )
