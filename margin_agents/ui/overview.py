"""The first screen: how a scope is doing, with charts over time."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from fastapi import Response

from margin_agents._util.figures import counted, dollars, percent, seconds
from margin_agents._util.times import moment_of
from margin_agents.reporting import summary
from margin_agents.reporting.activity import Activity, AgentActivity, Figures, began, timeline
from margin_agents.reporting.breakdown import Breakdown, Point
from margin_agents.reporting.charts import (
    Axis,
    Chart,
    Format,
    money_scale,
    reliability,
    round_scale,
    scale,
    slots,
)
from margin_agents.reporting.status import ScopeStatus
from margin_agents.router import store_of
from margin_agents.ui.rendering import Visit, page

PERIODS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}
FEWEST_GRADED = 20
"""A point of accuracy needs so many graded answers. Fewer are pooled with those that follow."""
COLOURS = 7
_TIMES = {1: "%H:00", 6: "%a %H:00", 24: "%b %d", 4 * 24: "%b %d"}
"""How a time is spelled depends on the hours in a step."""


class Line(NamedTuple):
    """This is how an agent appears in the charts."""

    agent: str
    name: str
    css: str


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
    start = None if since is None else moment_of(since) // 3600 * 3600  # The sums go by whole hours.
    hours, steps = timeline(store_of(visit.router), visit.scope, start)
    details = Breakdown(store_of(visit.router), visit.scope, start)
    # Of an agent's versions, the one with most answers counts.
    estimates = {
        agent.agent: agent.estimated_accuracy
        for agent in sorted(scope.agents, key=lambda agent: agent.answers)
    }
    ranked, shadows = _best_first(scope, estimates), summary.shadows_in(scope)
    lines = [
        Line(
            agent,
            summary.marked(agent, agent in shadows),
            f"s{number} dashed" if agent in shadows else f"s{number}",
        )
        for number, agent in enumerate(sorted(ranked[:COLOURS]))
    ]
    unit = "fields" if details.is_by_field else "answers"
    shown = list(_charts(steps, hours, lines, unit)) if ranked or scope.activity.decisions else []
    if bins := [(band.probability, band.accuracy, band.graded) for band in scope.activity.reliability]:
        note = f"How often {'a whole record is ' if details.is_by_field else ''}right, by probability given"
        shown.insert(0, reliability("Reliability", note, "pool", bins))
    voters = [line for agent in ranked for line in lines if line.agent == agent and agent not in shadows]
    best = next(iter(voters), None)
    if points := details.curve(best and best.agent):
        shown.insert(0, _learning_curve(points, best, estimates.get(best.agent) if best else None, unit))
    values = {"scope": scope, "period": period, "periods": PERIODS, "charts": shown, "details": details}
    colours = {name: line.css for line in lines for name in (line.agent, line.name)}
    return page("overview", visit, colours=colours, uncharted=ranked[COLOURS:], **values)


def _best_first(scope: ScopeStatus, estimates: Mapping[str, float | None]) -> list[str]:
    """Where no accuracy is known, the agents that win most come first."""

    def merit(agent: AgentActivity) -> tuple[float, int, int]:
        return (
            estimates.get(agent.agent) or scope.activity.accuracy_of(agent.agent) or 0,
            agent.wins,
            agent.asked,
        )

    return [agent.agent for agent in sorted(scope.activity.agents, key=merit, reverse=True)]


def _learning_curve(points: Sequence[Point], best: Line | None, estimate: float | None, unit: str) -> Chart:
    """A best model that was seldom asked has no curve, so its estimated accuracy is drawn as a level."""
    series, counts = [], [point.graded for point in points]
    if best and points[0].agent is not None:
        series.append(Series(f"{best.name}, the best model", best.css, [point.agent for point in points]))
    elif best and estimate is not None:
        level = [estimate if count in (counts[0], counts[-1]) else None for count in counts]
        series.append(Series(f"{best.name}, the best model (estimated)", f"{best.css} dashed", level))
    series.append(Series("the pool", "pool", [point.pool for point in points]))
    axes = round_scale(counts[-1], "{:,.0f}".format), _accuracy_scale(series)
    chart = Chart("Learning curve", f"{unit.title()} right so far, by decisions graded", *axes)
    return _with_lines(chart, [f"After {count:,}" for count in counts], series, percent, counts)


def _accuracy_scale(series: Sequence[Series]) -> Axis:
    return scale(min(min(_known(series), default=0) // 0.2 * 0.2, 0.8), 1, percent)


def _usual_period(start: float) -> str:
    """Show a month, or less of a scope that is younger."""
    return next((period for period in ("24h", "7d") if moment_of(period) <= start), "30d")


def _charts(steps: Sequence[Activity], hours: int, lines: Sequence[Line], unit: str) -> Iterator[Chart]:
    each = counted(hours // 24, "day") if hours >= 24 else counted(hours, "hour")
    each = f"per {each.removeprefix('1 ')}"
    spelling = _TIMES.get(hours, "%b %Y")
    times = [datetime.fromisoformat(step.since or "").strftime(spelling) for step in steps]

    def by_agent(figure: str) -> list[Series]:
        return [
            Series(name, css, [getattr(step.of(agent), figure, None) for step in steps])
            for agent, name, css in lines
        ]

    pools = _accuracies(steps)
    if sum(point is not None for point in pools) > 1:  # One point says no more than the tables do.
        accuracies = [
            Series(
                name,
                css,
                _accuracies(
                    [step.of(agent) if step.accuracy_of(agent) is not None else None for step in steps]
                ),
            )
            for agent, name, css in lines
        ]
        accuracies.append(Series("the pool", "pool", pools))
        axis = _accuracy_scale(accuracies)
        note = (
            f"Of the graded {'and presumed ' if any(step.presumed for step in steps) else ''}{unit}, {each}"
        )
        yield _with_lines(Chart("Accuracy", note, slots(times), axis), times, accuracies, percent)
    graded = Series("graded", "pool", [step.graded for step in steps])
    others = Series("not graded", "faint", [step.decisions - step.graded for step in steps])
    failed = Series("no answer", "bad", [step.unanswered for step in steps])
    axis = round_scale(
        max(4, *(step.decisions + step.unanswered for step in steps)), whole := "{:,.0f}".format
    )
    yield _stacked(
        Chart("Decisions", each.capitalize(), slots(times), axis), times, [graded, others, failed], whole
    )
    if any(step.without_a_call for step in steps):
        shares = [step.without_a_call / step.decisions if step.decisions else None for step in steps]
        chart = Chart(
            "Needed no call", f"The share of the decisions, {each}", slots(times), scale(0, 1, percent)
        )
        yield _with_lines(chart, times, [Series("answered from similar tasks", "pool", shares)], percent)
    if any(step.cost for step in steps):
        costs = by_agent("cost")
        charted = [sum(values[slot] or 0 for _, _, values in costs) for slot in range(len(steps))]
        rest = [round((step.cost or 0) - known, 9) for step, known in zip(steps, charted, strict=True)]
        costs.append(Series("judges and other agents", "faint", rest))
        axis = money_scale(max(step.cost or 0 for step in steps))
        yield _stacked(Chart("Cost", each.capitalize(), slots(times), axis, left=74), times, costs, dollars)
    if any((agent.median_seconds or 0) >= 0.05 for step in steps for agent in step.agents):
        waits = by_agent("median_seconds")
        axis = round_scale(max([0.4, *_known(waits)]), seconds)
        yield _with_lines(
            Chart("Time to reply", f"The median, {each}", slots(times), axis), times, waits, seconds
        )


def _stacked(chart: Chart, times: Sequence[str], series: Sequence[Series], shown: Format) -> Chart:
    stacks = [[values[slot] or 0 for _, _, values in series] for slot in range(len(times))]
    chart.legend = [(name, css) for name, css, values in series if any(values)]
    half = min(0.39, len(times) / 18)  # A few bars would otherwise be very wide.
    for slot, stack in enumerate(stacks):
        for level, ((name, css, _), value) in enumerate(zip(series, stack, strict=True)):
            if value:
                low, tip = sum(stack[:level]), f"{times[slot]}, {name}: {shown(value)}"
                chart.box(css, (slot - half, low), (slot + half, low + value), tip)
    return chart


def _with_lines(
    chart: Chart, times: Sequence[str], series: Sequence[Series], shown: Format, places: Sequence[int] = ()
) -> Chart:
    """Without `places`, the values go in the slots of the axis."""
    places = places or range(len(times))
    for name, css, values in series:
        if points := [(slot, value) for slot, value in enumerate(values) if value is not None]:
            chart.legend.append((name, css))
            chart.line(css, [(places[slot], value) for slot, value in points])
        for slot, value in points:
            chart.dot(
                css, (places[slot], value), f"{times[slot]}, {name}: {shown(value)}", 2.2 if points[1:] else 4
            )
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
