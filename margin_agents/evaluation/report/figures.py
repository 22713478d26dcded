"""What the report's charts show. A result's rates are in points, from 0 to 100."""

from collections.abc import Iterator
from math import ceil

from margin_agents._util.figures import dollars
from margin_agents.evaluation.report.text import CHOICES
from margin_agents.evaluation.results import AgentResult, Replay, Shift
from margin_agents.reporting.charts import Chart, reliability, round_scale, scale

_POINTS = "{:g}%".format


def reliabilities(result: Replay | Shift) -> Iterator[Chart]:
    diagrams = [
        ("Before", f"as stated, ECE {result.ece['raw']:.1f}", "s0", "raw"),
        ("After", f"calibrated by MARGIN, ECE {result.ece['margin']:.1f}", "pool", "margin"),
    ]
    if isinstance(result, Replay) and result.probability_ece is not None:
        diagrams.append(
            ("The pool's answer", f"its probability, ECE {result.probability_ece:.1f}", "s6", "pool")
        )
    for title, note, css, method in diagrams:
        bins = [
            (band.confidence / 100, band.accuracy / 100, band.share) for band in result.reliability[method]
        ]
        yield reliability(title, note, css, bins)


def trust(number: int, agent: AgentResult, tasks: int, shift_at: int | None) -> Chart:
    price = "" if agent.cost is None else f", {dollars(agent.cost)} a call"
    note = f"states {agent.stated:.0f}%, is right {agent.accuracy:.0f}%{price}"
    axes = scale(0, tasks, "{:,.0f}".format, steps=1), scale(0, 100, _POINTS, steps=2)
    chart = Chart(f"{number}. {agent.name}", note, *axes, width=300, height=180)
    if shift_at:
        chart.box("shade", (shift_at, 0), (tasks, 100), "After the shift")
    for moment in agent.trust:
        chart.dot("s6", (moment.tasks, moment.accuracy), f"Right in {moment.accuracy:.0f}%")
    chart.line("s0", [(moment.tasks, moment.stated) for moment in agent.trust])
    chart.line("pool", [(moment.tasks, moment.calibrated) for moment in agent.trust])
    return chart


def coverage(result: Replay) -> Chart:
    points = [(step.answered, step.error) for step in result.coverage if step.error is not None]
    limit, reached = 100 * (result.max_error or 0), result.abstention
    highest = max(limit, reached.error or 0 if reached else 0, *(error for _, error in points))
    note = "wrong answers, by the share answered, surest first, in hindsight"
    chart = Chart("Error against coverage", note, scale(0, 100, _POINTS), round_scale(highest, _POINTS))
    chart.line("pool", points)
    if reached:
        chart.line("ideal", [(0, limit), (100, limit)])
        chart.dot("s0", (reached.answered, reached.error or 0), f"{reached.answered:.0f}% answered", 6)
        chart.legend.append((f"max_error={result.max_error:g}", "s0"))
    return chart


def cost(result: Replay) -> Chart:
    """Costs are in dollars if all are known, and else in calls."""
    priced = all(agent.cost is not None for agent in result.agents)
    agents = [(1000 * (agent.cost or 0) if priced else 1, agent.accuracy) for agent in result.agents]
    strategies = {
        CHOICES[name]: (1000 * (spent.cost or 0) if priced else spent.calls, result.accuracy[name])
        for name, spent in result.spending.items()
        if name != "best_agent"
    }
    costs, accuracies = zip(*agents, *strategies.values(), strict=True)
    # The axis has round ticks, and at most five steps.
    step = next(step for step in (1, 2, 5, 10, 25) if max(accuracies) - min(accuracies) <= 4 * step)
    bottom = min(min(accuracies) // step * step, 100 - step)
    steps = max(ceil((max(accuracies) - bottom) / step), 1)
    chart = Chart(
        "Accuracy against cost",
        "for 1,000 tasks, with the agents numbered as below" if priced else "in calls a task",
        round_scale(max(costs), "${:g}".format if priced else "{:g}".format),
        scale(bottom, bottom + steps * step, _POINTS, steps),
        legend=[("Single agents", "faint")],
    )
    for number, (agent, point) in enumerate(zip(result.agents, agents, strict=True), 1):
        chart.dot("faint", point, f"{agent.name}: {agent.accuracy:.1f}%", 4)
        if priced:
            chart.label(point, str(number))
    for number, (name, point) in enumerate(strategies.items()):
        css = f"s{number - 1}" if number else "pool"
        chart.dot(css, point, f"{name}: {point[1]:.1f}%", 6)
        chart.legend.append((name, css))
    return chart
