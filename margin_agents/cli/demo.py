"""`margin-agents demo`"""

import sys
from dataclasses import asdict
from statistics import fmean
from typing import Any

import click

from margin_agents.answers import make_kind
from margin_agents.batch.arithmetic import LEVELS, MAX_PER_LEVEL, arithmetic_tasks
from margin_agents.batch.files import TaskFile
from margin_agents.batch.loop import run_tasks
from margin_agents.batch.summary import Summary, summarize
from margin_agents.cli import output, scoreboard
from margin_agents.cli.options import Setup, json_option, pool_options
from margin_agents.reporting.status import AgentStatus
from margin_agents.store import MEMORY

_SCOPE = "demo"
_LONGEST_TINY_REPLY = 48
"""A tiny model that goes on for longer has lost its way, and would take most of the time."""


@click.command("demo")
@click.option(
    "--per-level",
    type=click.IntRange(1, MAX_PER_LEVEL),
    default=10,
    show_default=True,
    help="How many easy, medium and hard tasks to ask.",
)
@pool_options
@json_option
def command(setup: Setup, per_level: int, as_json: bool) -> None:
    """Ask live models sums that turn from easy to hard, and watch trust being learned.

    What is learned is thrown away, unless you name a store with --store.
    """
    tasks = list(arithmetic_tasks(per_level))
    scope = setup.flags.get("scope") or _SCOPE
    router = setup.router(_for_local, store=setup.flags.get("store") or MEMORY, scope=scope)
    output.note(f"{len(tasks)} sums, from '{tasks[0].prompt}' to '{tasks[-1].prompt}'")
    output.note("The pool picks each answer, and only then learns the truth.\n")
    results = run_tasks(router, TaskFile(_SCOPE, make_kind("number"), tasks), scope=scope)
    summary = summarize(
        scoreboard.with_progress(results, len(tasks)),
        [agent.name for agent in router.agents if not agent.shadow],
    )
    if as_json:
        output.say_json(asdict(summary))
    elif summary.unanswered < summary.tasks:
        _report(summary, router.status(scope).scopes[0].agents)
    if summary.unanswered == summary.tasks:
        sys.exit(output.ExitStatus.NO_ANSWER)


def _for_local(model: str) -> dict[str, Any]:
    """Larger models may think first."""
    return {"confidence": "logprob"} | (
        {"max_tokens": _LONGEST_TINY_REPLY} if "smollm2" in model.lower() else {}
    )


def _report(summary: Summary, learned: list[AgentStatus]) -> None:
    output.say("\nWhat each model claimed, what the pool made of that, and how often it was right:\n")
    scoreboard.show_trust(summary.groups)
    output.say()
    scoreboard.show_accuracy(summary)
    best, score = max(summary.agents.items(), key=lambda named: named[1].correct)
    output.say(f"Its best agent, {best}, got {score.correct}.")
    hardest = list(LEVELS)[-1]
    gaps = [
        (abs(score.stated - score.actual), abs(score.calibrated - score.actual))
        for score in summary.groups[hardest].agents.values()
        if score.stated is not None and score.calibrated is not None and score.actual is not None
    ]
    if gaps:
        stated, calibrated = (100 * fmean(column) for column in zip(*gaps, strict=True))
        output.say(
            f"On the {hardest} tasks, stated confidence missed the actual accuracy by {stated:.0f} points "
            f"on average, and calibrated confidence by {calibrated:.0f}."
        )
    output.say(
        "Calibration follows roughly the last 25 outcomes, so it trails a change as sudden as this one."
    )
    output.say("\nWhat each model's vote now counts for, from the outcomes so far:\n")
    output.table(["", "weight"], [[one.agent, f"{one.weight:.2f}"] for one in learned if one.outcomes])
