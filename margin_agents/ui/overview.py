"""The first screen: how a scope is doing, with charts over time."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from fastapi import Response

from margin_agents._util.figures import counted, dollars, percent, seconds
from margin_agents._util.times import moment_of
from margin_agents.reporting.activity import Activity, Figures, began, timeline
from margin_agents.reporting.charts import Chart, Format, reliability, round_scale, scale, slots
from margin_agents.router import store_of
from margin_agents.ui.rendering import Visit, page

PERIODS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}
FEWEST_GRADED = 20
"""A point of accuracy needs so many graded answers. Fewer are pooled with those that follow."""
COLOURS = 7
_TIMES = {1: "%H:00", 6: "%a %H:00", 24: "%b %d", 4 * 24: "%b %d"}
"""How a time is spelled depends on the hours in a step."""


class Series(NamedTuple):
    name: str
    css: str
    values: Sequence[float | None]


def show(visit: Visit) -> Response:
    if visit.scope is None:
        return page("empty", visit, screen="")
    period = visit.query.get("since") or _usual_period(began(store_of(visit.router), visit.scope))
    since = None if period == "all" else period
    [scope] = visit.router.status(visit.scope, since).scopes
    if scope.decisions and not scope.activity.decisions and "since" not in visit.query:
        period, since = "all", None
        [scope] = visit.router.status(visit.scope).scopes
    hours, steps = timeline(store_of(visit.router), visit.scope, None if since is None else moment_of(since))
    busiest = sorted(scope.activity.agents, key=lambda agent: -agent.asked)[:COLOURS]
    colours = {name: f"s{number}" for number, name in enumerate(sorted(agent.agent for agent in busiest))}
    shown = list(_charts(steps, hours, colours)) if scope.activity.agents else []
    if bins := [(band.probability, band.accuracy, band.graded) for band in scope.activity.reliability]:
        shown.insert(1, reliability("Reliability", "How often right, by probability given", "pool", bins))
    return page("overview", visit, scope=scope, period=period, periods=PERIODS, charts=shown, colours=colours)


def _usual_period(start: float) -> str:
    """Show a month, or less of a scope that is younger."""
    return next((period for period in ("24h", "7d") if moment_of(period) <= start), "30d")


def _charts(steps: Sequence[Activity], hours: int, colours: dict[str, str]) -> Iterator[Chart]:
    each = counted(hours // 24, "day") if hours >= 24 else counted(hours, "hour")
    each = f"per {each.removeprefix('1 ')}"
    spelling = _TIMES.get(hours, "%b %Y")
    times = [datetime.fromisoformat(step.since or "").strftime(spelling) for step in steps]

    def by_agent(values: Callable[[list[Figures | None]], list[float | None]]) -> list[Series]:
        return [
            Series(agent, css, values([step.of(agent) for step in steps])) for agent, css in colours.items()
        ]

    def each_of(name: str) -> Callable[[Sequence[Figures | None]], list[float | None]]:
        return lambda figures: [getattr(step, name, None) for step in figures]

    if any(step.graded for step in steps):
        accuracies = [
            Series(
                agent,
                css,
                _accuracies(
                    [step.of(agent) if step.accuracy_of(agent) is not None else None for step in steps]
                ),
            )
            for agent, css in colours.items()
        ]
        accuracies.append(Series("the pool", "pool", _accuracies(steps)))
        axis = scale(min(min(_known(accuracies), default=0) // 0.2 * 0.2, 0.8), 1, percent)
        note = f"Of the graded {'and presumed ' if any(step.presumed for step in steps) else ''}answers"
        yield _with_lines(Chart("Accuracy", note, slots(times), axis), times, accuracies, percent)
    graded = Series("graded", "pool", [step.graded for step in steps])
    others = Series("not graded", "faint", [step.decisions - step.graded for step in steps])
    failed = Series("no answer", "bad", [step.unanswered for step in steps])
    yield _stacked("Decisions", each.capitalize(), times, [graded, others, failed], "{:,.0f}".format, least=4)
    if any(step.cost for step in steps):
        rest = [sum(own.cost or 0 for own in step.agents if own.agent not in colours) for step in steps]
        costs = [*by_agent(each_of("cost")), Series("others", "faint", rest)]
        yield _stacked("Cost", each.capitalize(), times, costs, dollars)
    if any(own.median_seconds for step in steps for own in step.agents):
        waits = by_agent(each_of("median_seconds"))
        axis = round_scale(max([0.4, *_known(waits)]), seconds)
        yield _with_lines(
            Chart("Time to reply", f"The median, {each}", slots(times), axis), times, waits, seconds
        )


def _stacked(
    title: str, note: str, times: Sequence[str], series: Sequence[Series], shown: Format, least: float = 0
) -> Chart:
    """Stack the series as bars, on a scale that reaches at least `least`."""
    stacks = [[values[slot] or 0 for _, _, values in series] for slot in range(len(times))]
    chart = Chart(title, note, slots(times), round_scale(max(least, *map(sum, stacks)), shown))
    chart.legend = [(name, css) for name, css, values in series if any(values)]
    half = min(0.39, len(times) / 18)  # A few bars would otherwise be very wide.
    for slot, stack in enumerate(stacks):
        for level, ((name, css, _), value) in enumerate(zip(series, stack, strict=True)):
            if value:
                low, tip = sum(stack[:level]), f"{times[slot]}, {name}: {shown(value)}"
                chart.box(css, (slot - half, low), (slot + half, low + value), tip)
    return chart


def _with_lines(chart: Chart, times: Sequence[str], series: Sequence[Series], shown: Format) -> Chart:
    for name, css, values in series:
        if points := [(slot, value) for slot, value in enumerate(values) if value is not None]:
            chart.legend.append((name, css))
            chart.line(css, points)
        for slot, value in points:
            chart.dot(css, (slot, value), f"{times[slot]}, {name}: {shown(value)}", 2.2 if points[1:] else 4)
    return chart


def _known(series: Sequence[Series]) -> list[float]:
    return [value for _, _, values in series for value in values if value is not None]


def _accuracies(steps: Sequence[Figures | None]) -> list[float | None]:
    points: list[float | None] = [None] * len(steps)
    left, graded, count, right = sum(step.graded for step in steps if step), 0, 0, 0.0
    for index, step in enumerate(steps):
        if step and step.accuracy is not None:
            outcomes = step.graded + step.presumed
            left, graded = left - step.graded, graded + step.graded
            count, right = count + outcomes, right + step.accuracy * outcomes
            if min(graded, left) >= FEWEST_GRADED or not left:
                points[index], graded, count, right = right / count, 0, 0, 0.0
    return points
