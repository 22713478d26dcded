"""What `run` and `demo` show: progress while the tasks are asked, and the figures afterwards."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from margin_agents._util import figures
from margin_agents._util.figures import dollars
from margin_agents._util.text import one_line, printable
from margin_agents.batch.by_label import LabelFigures
from margin_agents.batch.plan import Plan
from margin_agents.batch.summary import Score, Scores, Summary
from margin_agents.batch.task import Result
from margin_agents.cli import output

_FAILURES_SHOWN = 3
"""So many failures of each agent are shown."""
_SHOWN = 10
"""A table of labels has at most so many rows. The report has them all."""
_LINES = 500
"""A longer run gets a line only now and then."""


def with_progress(results: Iterable[Result], total: int) -> Iterator[Result]:
    """Print a line for each task as it is asked, above a bar if this is a terminal."""
    console = output.console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    failed = Counter[str]()
    right, spent = 0.0, 0.0
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=total)
        for done, result in enumerate(results, 1):
            right += result.correct
            spent += (result.decision.cost or 0) if result.decision and not result.resumed else 0
            so_far = [f"{right:.0f} right"] if result.has_truth else []
            if spent:
                so_far.append(f"{dollars(spent)} spent")
            progress.update(bar, completed=done, description=", ".join(so_far))
            if not result.resumed:
                lines = [f"{done}/{total} {one_line(result.task, 40)}: {_verdict(result)}"]
                if total > _LINES and result.decision and done % (total // _LINES + 1):
                    lines.clear()
                elif spent and not console.is_terminal:
                    lines[0] += f" ({dollars(spent)} spent)"
                for failure in (failure for failure in result.failures if failure.cause != "late"):
                    failed[failure.agent] += 1
                    if failed[failure.agent] <= _FAILURES_SHOWN:
                        lines.append(f"  {failure.agent} failed: {failure.error}")
                if lines:
                    console.print(printable("\n".join(lines)), soft_wrap=True)
            yield result


def _verdict(result: Result) -> str:
    decision = result.decision
    if decision is None:
        return "no answer"
    if result.merged is not None:
        return f"{result.merged:.0%} of the fields are right"
    if decision.abstained:
        return "abstained"
    grade = result.grades.get(decision.agent)
    verdict = " is not tested" if grade is None else " is right" if grade else " is wrong"
    chosen = decision.agent if "\n" in decision.answer else one_line(decision.answer, 40)
    return f"{chosen} (probability {decision.probability:.0%}){verdict if result.has_truth else ''}"


def show_accuracy(summary: Summary) -> None:
    scores = [*summary.agents.items(), ("pool", summary.pool), ("oracle (any agent)", summary.oracle)]
    if summary.tasks:
        output.table(
            ["", "asked", "answered", "right", "accuracy", "95% interval"],
            [
                (name, score.asked, score.answered, round(score.correct, 1), *_accuracy(score))
                for name, score in scores
            ],
        )
    counts = {
        "Tasks without a truth that were predicted": summary.predicted,
        "Tasks from the store, and not asked again (to ask anew, name another --scope)": summary.resumed,
        "Tasks without an answer, and asked again if this is rerun": summary.unanswered,
        "Tasks that the pool abstained on": summary.abstained,
        "Tasks that could not be tested, and count as not right": summary.ungraded,
        **{
            f"Tasks on which {agent} failed{', and that count against it' * (not summary.predicted)}": n
            for agent, n in summary.failed.items()
        },
    }
    scored = f"The pool got {round(summary.correct, 1)} of {summary.tasks} right. " * bool(summary.tasks)
    output.say(f"\n{scored}Cost: {_cost(summary.cost)}.")
    for what, count in counts.items():
        if count:
            output.say(f"{what}: {count}")
    if any(score.asked < summary.tasks for score in summary.agents.values()):
        output.say("Not every agent was heard on every task, so their accuracies can't be compared.")


def show_trust(groups: dict[str, Scores]) -> None:
    """Show the mean confidence before and after calibration, beside the share of answers that were right."""
    named = {group: [*scores.agents.items(), ("pool", scores.pool)] for group, scores in groups.items()}
    rows = [
        (
            name if position == 0 else "",
            group,
            *map(figures.percent, (score.stated, score.calibrated, score.actual)),
        )
        for agent in zip(*named.values(), strict=True)
        for position, (group, (name, score)) in enumerate(zip(named, agent, strict=True))
    ]
    output.table(["", "tasks", "stated", "calibrated", "actual"], rows)


def show_labels(by_label: LabelFigures) -> None:
    """Show the weakest labels, the commonest mistakes, the learning curve and the doubtful truths."""
    scores = sorted(
        (own for own in by_label.labels.items() if own[1].rows), key=lambda own: own[1].recall or 0
    )
    output.say()
    output.table(
        ["label" if len(scores) <= _SHOWN else "weakest labels", "rows", "recall", "precision"],
        [
            (name, own.rows, *map(figures.percent, (own.recall, own.precision)))
            for name, own in scores[:_SHOWN]
        ],
    )
    if mistakes := by_label.mistakes():
        output.say()
        output.table(["true label", "taken for", "rows"], mistakes[:_SHOWN])
    if len(by_label.curve) > 1:
        output.say()
        show_curve(by_label)
    if suspects := by_label.suspects[:_SHOWN]:
        output.say()
        output.table(
            ["label that looks wrong", "given", "likelier", "probability"],
            [(own.task, own.given, own.likelier, figures.percent(own.probability)) for own in suspects],
        )


def show_curve(by_label: LabelFigures) -> None:
    output.table(
        ["up to task", "pool", f"{by_label.best_agent} (best agent)"],
        [(step.tasks, *map(figures.percent, (step.pool, step.best_agent))) for step in by_label.curve],
    )


def show_plan(plan: Plan, *, asks_all: bool) -> None:
    output.table(
        ["", "calls", "cost"], [(name, own.calls, _cost(own.cost)) for name, own in plan.agents.items()]
    )
    output.say(
        f"\nCalls: {'' if asks_all else 'at most '}{plan.calls:,}. Estimated cost: {_cost(plan.cost)}."
    )
    if plan.resumed:
        output.say(f"Tasks that are in the store, and would not be asked again: {plan.resumed:,}")
    output.say("This was a dry run, so no model was asked.")


def _cost(amount: float | None) -> str:
    return "unknown" if amount is None else dollars(amount)


def _accuracy(score: Score) -> tuple[str, str]:
    if score.interval is None:
        return "-", "-"
    return f"{score.accuracy:.1%}", "{:.1%} to {:.1%}".format(*score.interval)
