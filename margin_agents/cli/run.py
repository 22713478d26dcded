"""`margin-agents run`"""

import sys
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from textwrap import indent
from typing import Any

import click

from margin_agents._util.text import one_line
from margin_agents.answers import KINDS
from margin_agents.batch.by_label import LabelTally
from margin_agents.batch.examples import Examples
from margin_agents.batch.files import TaskFile, read_tasks
from margin_agents.batch.loop import run_tasks
from margin_agents.batch.output import locked_output
from margin_agents.batch.plan import messages_sent, plan
from margin_agents.batch.predictions import Predictions
from margin_agents.batch.report import report as page_of
from margin_agents.batch.rerun import with_corrections
from margin_agents.batch.summary import Scores, summarize
from margin_agents.batch.task import Question
from margin_agents.batch.trace import check_trace_path, traced
from margin_agents.cli import output, scoreboard
from margin_agents.cli.answer_options import choices_option, record_options
from margin_agents.cli.options import Setup, answer_option, json_option, pool_options, sheet_option
from margin_agents.cli.report_path import check_report_path
from margin_agents.errors import BudgetError, InputError, NoAnswerError
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.records import text_of
from margin_agents.reporting import pages
from margin_agents.router import Router, store_of
from margin_agents.store import MEMORY
from margin_agents.verify import find_sandbox

_GROUPS_SHOWN = 6
_SHOWN = 1500
"""So many characters of each message are shown."""


@click.command("run")
@click.argument("tasks", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="Write the rows with predictions here.")
@click.option("--question", metavar="TEMPLATE", help='What to ask, over the columns: "{subject}: {body}".')
@answer_option
@click.option("--instructions", metavar="TEXT", help="What the models are told beside each task.")
@sheet_option
@click.option("--limit", type=click.IntRange(1), help="Take only the first so many tasks.")
@click.option("--trace", type=click.Path(path_type=Path), help="Write every graded answer here, for replay.")
@click.option("--report", type=click.Path(path_type=Path), help="Write the figures here, as an HTML page.")
@click.option(
    "--dry-run", is_flag=True, help="Show the first prompt, the calls and the cost, and ask nobody."
)
@click.option(
    "--kind",
    type=click.Choice([*KINDS, "code"]),
    help="What sort of answers they are. Default: told from the file's answers.",
)
@choices_option
@record_options
@pool_options
@json_option
def command(
    setup: Setup,
    tasks: Path,
    out: Path | None,
    limit: int | None,
    trace: Path | None,
    report: Path | None,
    dry_run: bool,
    as_json: bool,
    **shape: Any,
) -> None:
    """Put the rows of TASKS to the pool. Learn from those with a truth, and with --out predict the others.

    TASKS is CSV, xlsx, JSON Lines or a JSON array, or GSM8K, HumanEval or MBPP as published. To resume
    after an interruption, or to vote anew after a review, give the same command again.
    """
    file = read_tasks(tasks, **shape)
    unlabelled = [
        place for place, task in enumerate(file.tasks) if isinstance(task, Question) and task.truth is None
    ]
    if unlabelled and not (out or dry_run):
        raise file.rows[unlabelled[0]].error(
            "the row has no answer. To predict such rows, add --out FILE. If the truths are in another "
            f"column, name it with --answer. The columns are: {', '.join(file.rows[0].source)[:500]}."
        )
    file = replace(file, tasks=file.tasks[:limit])
    if dry_run:
        _show_plan(setup, file, as_json)
        return
    if trace:
        check_trace_path(trace)
    if report:
        check_report_path(report)
    if file.has_tests:
        find_sandbox()  # Without a sandbox, stop before any model is paid.
    # A resumed run needs the long answers, and a reviewer the tasks.
    if not file.kind.short and setup.flags.get("store_text") is False:
        raise InputError(
            "A run of prose or code has to store its text. To keep none, add --store :memory: instead."
        )
    keeps_text = not file.kind.short or setup.router_options.get("store_text", bool(unlabelled))
    with closing(setup.router(store_text=keeps_text)) as router, ExitStack() as stack:
        file = with_corrections(router, file, router.options["scope"])
        tally, examples = LabelTally(router, file), Examples(file, router.options)
        results = tally.gathered(run_tasks(router, file, scope=router.options["scope"], examples=examples))
        if trace:
            results = traced(results, trace, file.kind)
        if out:
            predictions = Predictions(router, file)
            target = stack.enter_context(locked_output(out, tasks, predictions, store_of(router)))
            results = predictions.gathered(results)
        _introduce(file, router, examples)
        try:
            agents = [agent.name for agent in router.agents if not agent.shadow]
            summary = summarize(scoreboard.with_progress(results, len(file.tasks)), agents)
        except (KeyboardInterrupt, NoAnswerError, BudgetError):
            if setup.address != MEMORY:
                output.note("Stopped. The same command goes on from here.")
            raise
        if out:
            predictions.vote_anew()
            kept = target.write()
        by_label = tally.figures()
    if as_json:
        output.say_json(asdict(summary) | ({"by_label": asdict(by_label)} if by_label else {}))
    else:
        scoreboard.show_accuracy(summary)
    if summary.tasks and not as_json:
        whole: dict[str, Scores] = {"all": summary}
        output.say()
        scoreboard.show_trust(summary.groups if 1 < len(summary.groups) <= _GROUPS_SHOWN else whole)
    if by_label and not as_json:
        scoreboard.show_labels(by_label)
    if report:
        pages.write(report, page_of(file, summary, by_label))
        output.note(f"Wrote {report}.")
    if out:
        teaching = f" To teach the pool, run `{setup.command('review')}`."
        output.note(f"Wrote {out}." + teaching * bool(unlabelled))
        if kept:
            output.note(
                f"Cells that you changed, and that were kept: {kept:,}. If there are new answers among them, "
                f"teach them with `{setup.command('feedback', '--file', str(out))}`."
            )
    if summary.unanswered + summary.ungraded == len(file.tasks):
        sys.exit(output.ExitStatus.NO_ANSWER)


def _show_plan(setup: Setup, file: TaskFile, as_json: bool) -> None:
    with closing(setup.router(store=setup.address if setup.has_store else MEMORY)) as router:
        file = with_corrections(router, file, router.options["scope"])
        examples = Examples(file, router.options)
        _introduce(file, router, examples, whole=True)
        planned = plan(router, file, router.options["scope"], examples)
    if as_json:
        output.say_json(asdict(planned))
    else:
        scoreboard.show_plan(planned, asks_all=not strategy_of(router.options).weighs_prices)


def _introduce(file: TaskFile, router: Router, examples: Examples, *, whole: bool = False) -> None:
    output.note(" ".join([f"Tasks: {len(file.tasks)}, of the kind {file.kind.name}.", *file.notes]))
    first = next((task for task in file.tasks if task.prompt), file.tasks[0])
    sent = messages_sent(router, file, first.prompt, examples)
    if whole:
        shown = "\n\n".join(f"[{message['role']}]\n{text_of(message)}" for message in sent)
    else:
        texts = (text_of(message) for message in (sent[0], sent[-1])[len(sent) == 1 :])
        shown = "\n\n".join(text[:_SHOWN] + "…" * (len(text) > _SHOWN) for text in texts)
    output.note(f"The first, as the models see it:\n{indent(shown, '| ', lambda _: True)}")
    if isinstance(first, Question) and first.truth is not None:
        output.note(f"Its truth: {one_line(' or '.join([first.truth, *first.also_right]), 200)}")
    output.note()
