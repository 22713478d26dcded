"""`margin-agents replay`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from rich.progress import Progress

from margin_agents import evaluation
from margin_agents._util.options import declared
from margin_agents._util.text import printable
from margin_agents.cli import output
from margin_agents.cli.options import FILE, Setup, json_option, replay_options
from margin_agents.cli.report_path import check_report_path
from margin_agents.errors import InputError
from margin_agents.evaluation import experiments
from margin_agents.evaluation.report import text
from margin_agents.evaluation.results import Kept, Replay, Shift
from margin_agents.learning.policy import Policy

_ROUTER_OPTIONS = {
    "replay": (*declared(Policy), "seed"),
    "--keep": ("vote", "audit", "seed"),
    "--shift": ("audit", "seed"),
}


@click.command("replay")
@click.argument("path", metavar="[TRACE]", required=False, type=FILE)
@click.option(
    "--shift", nargs=2, metavar="GROUP GROUP", help="Learn on one group of tasks, then meet another."
)
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Say which N agents are worth paying for.")
@click.option("--agent", "agents", multiple=True, help="Use only this agent. Repeat it for each.")
@click.option(
    "--shuffles",
    type=click.IntRange(0),
    help=f"How many random orders; 0 keeps the trace's own. Default: {experiments.SHUFFLES}, "
    f"for a large trace 1, for a shift {experiments.SHIFT_SHUFFLES}, for a store 0.",
)
@click.option("--delay", type=click.IntRange(0), default=0, help="Feedback comes this many tasks late.")
@click.option("--report", type=FILE, metavar="FILE.html", help="Also write a page with charts.")
@click.option("--details", is_flag=True, help="Also compare the votes and the calibrators.")
@replay_options
@json_option
def command(
    setup: Setup,
    path: Path | None,
    shift: tuple[str, str] | None,
    keep: int | None,
    report: Path | None,
    details: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Evaluate recorded answers, with no model calls: a trace, or without one the store's history."""
    if shift and keep:
        raise InputError("--shift and --keep are separate evaluations. Run one, then the other.")
    if path and (setup.flags.get("store") or setup.flags.get("scope")):
        raise InputError(
            "Replay a trace or a store's history, not both. Leave out TRACE, or --store and --scope."
        )
    if report:
        check_report_path(report)
    options |= _router_options(setup, "--shift" if shift else "--keep" if keep else "replay")
    if not path and "audit" not in setup.flags:  # a history holds only what its audit drew
        options.pop("audit", None)
    result: Replay | Shift | Kept
    with _progress_bar() as options["progress"]:
        if path:
            trace = evaluation.read_trace(path)
        else:
            trace = evaluation.read_history(setup.address, setup.router_options.get("scope"))
        if shift:
            result = evaluation.shift(trace, *shift, **options)
        else:
            result = evaluation.keep(trace, keep, **options) if keep else evaluation.replay(trace, **options)
    if as_json:
        output.say_json(result.model_dump())
    else:
        _show(result, details)
    for note in result.notes:
        output.note(f"Note: {note}")
    if report:
        evaluation.write_report(result, report)
        output.note(f"Wrote {report}.")


def _router_options(setup: Setup, mode: str) -> dict[str, Any]:
    """A flag that would do nothing is refused. A config file is written for all commands, so it isn't."""
    for name in _ROUTER_OPTIONS["replay"]:
        if name not in _ROUTER_OPTIONS[mode] and name in setup.flags:
            raise InputError(f"--{name.replace('_', '-')} has no effect on {mode}. Leave it out.")
    return {name: value for name, value in setup.router_options.items() if name in _ROUTER_OPTIONS[mode]}


@contextmanager
def _progress_bar() -> Iterator[experiments.Progress]:
    console = output.console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        job = bar.add_task("Reading", total=None)
        yield lambda share: bar.update(job, description="Replaying", total=1, completed=share)


def _show(result: Replay | Shift | Kept, details: bool) -> None:
    for part in (*text.verdict_parts(result), "", text.setting(result)):
        _paragraph(part)
    if isinstance(result, Kept):
        _table(text.choice_table(result))
    elif isinstance(result, Shift):
        _table(text.calibration_table(result))
        _lines(text.on_order(result))
    else:
        _table(text.strategy_table(result))
        sure = result.probability_ece
        on_pool = (
            "" if sure is None else f"On average, the pool's probability is off by {sure:.1f} points (ECE)."
        )
        _lines(text.on_keeping(result), on_pool, text.on_abstention(result))
        if details:
            _table(text.choice_table(result))
            if result.convergence:
                _table(text.convergence_table(result))
            _table(text.calibration_table(result))
            _lines(text.on_calibration(result), text.on_order(result))


def _lines(*lines: str) -> None:
    for line in filter(None, lines):
        output.say()
        _paragraph(line)


def _table(table: text.Table) -> None:
    output.say()
    output.table(table.headers, table.rows)
    if table.caption:
        _paragraph(table.caption, "dim")


def _paragraph(text: str, style: str | None = None) -> None:
    """Print it as one line, so that a name with a line break can't pose as a line of ours."""
    console = output.console()
    console.print(printable(" ".join(text.split())), style=style, soft_wrap=not console.is_terminal)
