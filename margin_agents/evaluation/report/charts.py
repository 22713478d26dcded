"""The report's charts, as SVG. No name from a trace goes into one: names stay in the page's text."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from margin_agents.errors import MissingExtraError
from margin_agents.evaluation.report.text import CHOICES
from margin_agents.evaluation.results import Bin, Moment, Replay

INK, FAINT, GRID = "#1c2430", "#667085", "#e7e9ee"
OURS, STATED, AGENT = "#1f6fd6", "#e07b28", "#98a2b3"
STRATEGIES = {"race": ("#7a5af8", "^"), "cascade": (STATED, "s"), "route": ("#12805c", "D")}

STYLE = {
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,
    "axes.labelcolor": FAINT,
    "axes.edgecolor": GRID,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": GRID,
    "xtick.color": GRID,
    "ytick.color": GRID,
    "xtick.labelcolor": FAINT,
    "ytick.labelcolor": FAINT,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "margin-agents",
}


def need_matplotlib() -> Any:
    try:
        import matplotlib.figure
    except ImportError:
        raise MissingExtraError.naming("The HTML report", "replay") from None
    return matplotlib


@contextmanager
def drawing(width: float, height: float, svg: io.StringIO) -> Iterator[Any]:
    """A figure of that many inches, which is written to `svg` at the end of the block."""
    matplotlib = need_matplotlib()
    with matplotlib.rc_context(STYLE):
        figure = matplotlib.figure.Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def draw_reliability(axes: Any, bins: Sequence[Bin], colour: str) -> None:
    """The area of a dot is its share of the answers, and its stem is its error."""
    stated, right = [one.confidence for one in bins], [one.accuracy for one in bins]
    axes.plot([0, 100], [0, 100], color=FAINT, linewidth=1, linestyle=(0, (3, 3)))
    axes.vlines(stated, stated, right, color=colour, alpha=0.3)
    sizes = [8 + 9 * one.share for one in bins]
    axes.scatter(stated, right, sizes, colour, alpha=0.85, edgecolors="white", zorder=3, clip_on=False)
    axes.set(xlim=(0, 104), ylim=(0, 104), xlabel="Confidence, %", ylabel="Really right, %", aspect="equal")


def reliability(bins: Sequence[Bin], colour: str) -> str:
    with drawing(3.1, 3.1, svg := io.StringIO()) as figure:
        draw_reliability(figure.subplots(), bins, colour)
    return svg.getvalue()


def trust(moments: Sequence[Moment], tasks: int, shift_at: int | None) -> str:
    with drawing(2.4, 1.5, svg := io.StringIO()) as figure:
        axes, when = figure.subplots(), [one.tasks for one in moments]
        if shift_at:
            axes.axvspan(shift_at, tasks, color=GRID, alpha=0.6, linewidth=0)
        axes.scatter(when, [one.accuracy for one in moments], 7, INK, alpha=0.45, linewidths=0, clip_on=False)
        axes.plot(when, [one.stated for one in moments], color=STATED, linewidth=1.5, clip_on=False)
        axes.plot(when, [one.calibrated for one in moments], color=OURS, linewidth=1.5, clip_on=False)
        axes.set(xlim=(0, tasks), ylim=(0, 100), yticks=(0, 50, 100), xticks=(0, tasks))
    return svg.getvalue()


def coverage(result: Replay) -> str:
    with drawing(4.7, 3.1, svg := io.StringIO()) as figure:
        axes = figure.subplots()
        answered, errors = zip(*((one.answered, one.error) for one in result.coverage), strict=True)
        axes.plot(answered, errors, color=OURS, linewidth=2, marker="o", markersize=3, clip_on=False)
        if result.max_error and result.abstention:
            axes.axhline(100 * result.max_error, color=STATED, linewidth=1, linestyle=(0, (3, 3)))
            label = f"max_error={result.max_error:g}"
            axes.scatter(
                result.abstention.answered, result.abstention.error or 0, 60, STATED, zorder=3, label=label
            )
            axes.legend(loc="upper left")
        axes.set(xlim=(0, 100), ylim=(0, None), xlabel="Tasks answered, %", ylabel="Wrong among them, %")
    return svg.getvalue()


def cost(result: Replay) -> str:
    """In dollars where all costs are known, else in calls. Agents carry their number in the report."""
    priced = all(agent.cost is not None for agent in result.agents)
    with drawing(4.7, 3.1, svg := io.StringIO()) as figure:
        axes = figure.subplots()
        for number, agent in enumerate(result.agents, 1):
            point = (1000 * (agent.cost or 0) if priced else 1, agent.accuracy)
            axes.scatter(*point, 22, AGENT, clip_on=False, label="Single agents" if number == 1 else None)
            if priced:
                axes.annotate(number, point, (4, 2), textcoords="offset points", fontsize=8, color=FAINT)
        for name, spent in result.spending.items():
            if name != "best_agent":
                point = (1000 * (spent.cost or 0) if priced else spent.calls, result.accuracy[name])
                colour, marker = STRATEGIES.get(name, (OURS, "o"))
                axes.scatter(*point, 70, colour, marker=marker, label=CHOICES[name], zorder=3, clip_on=False)
        axes.legend(loc="lower right")
        axes.set(
            xlim=(0, None), xlabel="Dollars per 1,000 tasks" if priced else "Calls a task", ylabel="Right, %"
        )
    return svg.getvalue()
