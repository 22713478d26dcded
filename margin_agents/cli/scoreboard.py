"""What `run` and `demo` show: progress while the tasks are asked, and the figures afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from margin_agents.cli import output
from margin_agents.money import dollars
from margin_agents.tasks.summary import Score, Scores, Summary
from margin_agents.tasks.task import Result

_FAILURES_SHOWN = 3
"""For each agent."""


def with_progress(results: Iterable[Result], total: int) -> Iterator[Result]:
    """A line for each task as it is asked, above a bar if this is a terminal."""
    console = output.console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    failed: dict[str, int] = {}
    right = 0
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=total)
        for done, result in enumerate(results, 1):
            right += result.correct
            progress.update(bar, completed=done, description=f"{right} right")
            if not result.resumed:
                lines = [f"{done}/{total} {output.one_line(result.task, 40)}: {_verdict(result)}"]
                for failure in result.failures:
                    failed[failure.agent] = failed.get(failure.agent, 0) + 1
                    if failed[failure.agent] <= _FAILURES_SHOWN:
                        lines.append(f"  {failure.agent} failed: {failure.error}")
                console.print(output.printable("\n".join(lines)), soft_wrap=True)
            yield result


def _verdict(result: Result) -> str:
    decision = result.decision
    if decision is None:
        return "no answer"
    if decision.abstained:
        return "abstained"
    verdict = {True: "right", False: "wrong", None: "not tested"}[result.grades.get(decision.agent)]
    chosen = decision.agent if decision.kind == "code" else output.one_line(decision.answer, 40)
    return f"{chosen} (probability {decision.probability:.0%}) is {verdict}"


def show_accuracy(summary: Summary) -> None:
    scores = [*summary.agents.items(), ("pool", summary.pool), ("oracle (any agent)", summary.oracle)]
    output.table(
        ["", "answered", "right", "accuracy", "95% interval"],
        [
            (name, score.answered, score.correct, f"{score.accuracy:.1%}", _interval(score))
            for name, score in scores
        ],
    )
    counts = {
        "came from the store, and were not asked again": summary.resumed,
        "got no answer, and are asked again if this is rerun": summary.unanswered,
        "were abstained on": summary.abstained,
        "could not be tested, and count as not right": summary.ungraded,
    }
    output.say(f"\nThe pool got {summary.correct} of {summary.tasks} right. Cost: {dollars(summary.cost)}.")
    for what, count in counts.items():
        if count:
            output.say(f"{count} of them {what}.")


def show_trust(groups: dict[str, Scores]) -> None:
    """Mean confidence before and after calibration, beside the share of answers that were right."""
    named = {group: [*scores.agents.items(), ("pool", scores.pool)] for group, scores in groups.items()}
    rows = [
        (
            name if position == 0 else "",
            group,
            *map(output.percent, (score.stated, score.calibrated, score.actual)),
        )
        for member in zip(*named.values(), strict=True)
        for position, (group, (name, score)) in enumerate(zip(named, member, strict=True))
    ]
    output.table(["", "tasks", "stated", "calibrated", "actual"], rows)


def _interval(score: Score) -> str:
    return "{:.1%} to {:.1%}".format(*score.interval)
