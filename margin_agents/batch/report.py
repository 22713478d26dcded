"""The page of `run --report`."""

from collections.abc import Iterator

from margin_agents._util.figures import dollars, percent
from margin_agents._util.text import one_line
from margin_agents.batch.by_label import LabelFigures
from margin_agents.batch.files import TaskFile
from margin_agents.batch.summary import Summary
from margin_agents.reporting import pages
from margin_agents.reporting.charts import Chart, scale

MOST_IN_MATRIX = 20
MOST_MISTAKES = 30


def report(file: TaskFile, summary: Summary, figures: LabelFigures | None) -> bytes:
    scores = [*summary.agents.items(), ("The pool", summary.pool)]
    accuracies = pages.table(
        ["", "asked", "right", "95% interval"],
        [
            (name, own.asked, percent(own.accuracy), " to ".join(map(percent, own.interval or ())))
            for name, own in scores
        ],
    )
    sections = [
        pages.section("How often was each right?", accuracies),
        *(_labels(file, figures) if figures else ()),
    ]
    heading = pages.headline(f"The pool got {round(summary.correct, 1):,} of {summary.tasks:,} right")
    lede = pages.paragraph(f"Each row of {file.name} was answered before its truth was seen.", "lede")
    tiles = [
        (percent(summary.pool.accuracy), "of the rows with a truth were right"),
        (f"{summary.predicted:,}", "predicted without a truth"),
        ("unknown" if summary.cost is None else dollars(summary.cost), "was the cost"),
    ]
    return pages.page(f"Run of {file.name}", heading + lede, tiles, "".join(sections))


def _labels(file: TaskFile, figures: LabelFigures) -> Iterator[str]:
    if len(figures.curve) > 1:
        yield pages.section("Does it get better?", pages.charts([_curve(figures)], "wide"))
    rows = [
        (label, own.rows, own.predicted, percent(own.recall), percent(own.precision))
        for label, own in figures.labels.items()
    ]
    yield pages.section(
        "How does each label do?",
        pages.paragraph(
            "Recall is the share of a label's rows that the pool found. Precision is the share of its "
            "predictions that were right."
        ),
        pages.table(["label", "rows", "predicted", "recall", "precision"], rows),
    )
    yield pages.section("What is taken for what?", *_confusion(figures))
    prompts = {task.id: task.prompt for task in file.tasks}
    suspects = [
        (own.task, one_line(prompts[own.task], 300), own.given, own.likelier, percent(own.probability))
        for own in figures.suspects
    ]
    yield pages.section(
        "Which of your labels look wrong?",
        pages.paragraph(
            "After the run, the pool voted again on each doubtful row, without that row's own label."
            + ("" if suspects else " It found no other label more likely than not.")
        ),
        pages.table(["row", "text", "given", "likelier", "probability"], suspects, "figures texts")
        if suspects
        else "",
    )


def _confusion(figures: LabelFigures) -> Iterator[str]:
    mistakes = figures.mistakes()
    confused = list(dict.fromkeys(label for *pair, _ in mistakes for label in pair))
    is_whole = len(figures.labels) <= MOST_IN_MATRIX
    labels = list(figures.labels) if is_whole else confused[:MOST_IN_MATRIX]
    which = "" if is_whole else f" These are the {len(labels)} labels with the commonest mistakes."
    yield pages.paragraph(
        f"Each row is a true label, and each column the pool's answer by its number.{which}"
    )
    rows = [
        (f"{number}. {truth}", *(figures.confusion.get(truth, {}).get(answer, "") for answer in labels))
        for number, truth in enumerate(labels, 1)
    ]
    yield pages.table(["", *(str(number + 1) for number in range(len(labels)))], rows, "matrix")
    if not is_whole:
        yield pages.table(["true label", "taken for", "rows"], mistakes[:MOST_MISTAKES])


def _curve(figures: LabelFigures) -> Chart:
    tasks = scale(0, figures.curve[-1].tasks, "{:,.0f}".format)
    chart = Chart("Accuracy", "In each stretch of the labelled rows", tasks, scale(0, 1, percent))
    chart.line("s0", [(step.tasks, step.best_agent) for step in figures.curve if step.best_agent is not None])
    chart.line("pool", [(step.tasks, step.pool) for step in figures.curve])
    chart.legend = [("the pool", "pool"), (f"{figures.best_agent}, the best agent", "s0")]
    return chart
