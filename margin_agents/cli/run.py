"""`margin-agents run`"""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from margin_agents.answers import KINDS
from margin_agents.batch.files import read_tasks
from margin_agents.batch.loop import run_tasks
from margin_agents.batch.summary import Scores, summarize
from margin_agents.batch.trace import check_trace_path, traced
from margin_agents.cli import output, scoreboard
from margin_agents.cli.options import Setup, choices_option, json_option, pool_options
from margin_agents.errors import NoAnswerError
from margin_agents.store import MEMORY
from margin_agents.verify import CodeKind

_GROUPS_SHOWN = 6


@click.command("run")
@click.argument("tasks", type=click.Path(path_type=Path))
@click.option("--limit", type=click.IntRange(1), help="Take only the first so many tasks.")
@click.option("--trace", type=click.Path(path_type=Path), help="Write every answer here, for replay.")
@click.option(
    "--kind",
    type=click.Choice([*(kind for kind in KINDS if kind != "open"), "code"]),
    help="What sort of answers they are. Default: told from the file's answers.",
)
@choices_option
@pool_options
@json_option
def command(
    setup: Setup, tasks: Path, limit: int | None, trace: Path | None, as_json: bool, **shape: Any
) -> None:
    """Put each of TASKS to the pool, then check the answer and learn from it.

    TASKS is JSON Lines, a JSON array or CSV with a question and an answer column, or GSM8K, HumanEval or
    MBPP as published. To resume after an interruption, give the same command again.
    """
    file = read_tasks(tasks, **shape)
    file = replace(file, tasks=file.tasks[:limit])
    if trace:
        check_trace_path(trace)
    if isinstance(file.kind, CodeKind):
        file.kind.workspace  # noqa: B018  # Without a sandbox, stop before any model is paid.
        router = setup.router(store_text=True)  # A resumed run may still have to test the programs.
    else:
        router = setup.router()
    output.note(f"Tasks: {len(file.tasks)}, of the kind {file.kind.name}. {file.warning}".strip())
    results = run_tasks(router, file, scope=setup.router_options.get("scope"))
    if trace:
        results = traced(results, trace, file.kind)
    try:
        finished = list(scoreboard.with_progress(results, len(file.tasks)))
    except (KeyboardInterrupt, NoAnswerError):
        if setup.address != MEMORY:
            output.note("Stopped. The same command goes on from here.")
        raise
    finally:
        router.close()
    summary = summarize(finished, [agent.name for agent in router.agents])
    if as_json:
        output.say_json(asdict(summary))
    else:
        whole: dict[str, Scores] = {"all": summary}
        scoreboard.show_accuracy(summary)
        output.say()
        scoreboard.show_trust(summary.groups if 1 < len(summary.groups) <= _GROUPS_SHOWN else whole)
    if summary.unanswered + summary.ungraded == summary.tasks:
        sys.exit(output.ExitStatus.NO_ANSWER)
