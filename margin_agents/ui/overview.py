"""The first screen: how a scope is doing, with charts over time."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from fastapi import Response

from margin_agents._util.figures import counted, dollars, percent, seconds
from margin_agents._util.times import moment_of
from margin_agents.reporting.activity import Activity, Figures, began, timeline
from margin_agents.ui import charts
from margin_agents.ui.charts import Chart, Series
from margin_agents.ui.rendering import Visit, page

PERIODS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "all": "All"}
FEWEST_GRADED = 20
"""For a point of accuracy. Fewer are pooled with those that follow."""
COLOURS = 7
_TIMES = {1: "%H:00", 6: "%a %H:00", 24: "%b %d", 4 * 24: "%b %d"}
"""By the hours in a step."""


def show(visit: Visit) -> Response:
    if visit.scope is None:
        return page("empty", visit, screen="")
    period = visit.query.get("since") or _usual_period(began(visit.router.store, visit.scope))
    since = None if period == "all" else period
    [scope] = visit.router.status(visit.scope, since).scopes
    if scope.decisions and not scope.activity.decisions and "since" not in visit.query:
        period, since = "all", None
        [scope] = visit.router.status(visit.scope).scopes
    hours, steps = timeline(visit.router.store, visit.scope, None if since is None else moment_of(since))
    busiest = sorted(scope.activity.agents, key=lambda one: -one.asked)[:COLOURS]
    colours = {agent: f"s{number}" for number, agent in enumerate(sorted(one.agent for one in busiest))}
    shown = list(_charts(steps, hours, colours)) if scope.activity.agents else []
    if scope.activity.reliability:
        shown.insert(1, charts.reliability(scope.activity.reliability))
    return page("overview", visit, scope=scope, period=period, periods=PERIODS, charts=shown, colours=colours)


def _usual_period(start: float) -> str:
    """A month, or less for a scope that is younger."""
    return next((period for period in ("24h", "7d") if moment_of(period) <= start), "30d")


def _charts(steps: Sequence[Activity], hours: int, colours: dict[str, str]) -> Iterator[Chart]:
    each = counted(hours // 24, "day") if hours >= 24 else counted(hours, "hour")
    each = f"per {each.removeprefix('1 ')}"
    spelling = _TIMES.get(hours, "%b %Y")
    times = [datetime.fromisoformat(one.since or "").strftime(spelling) for one in steps]

    def by_agent(values: Callable[[list[Figures | None]], list[float | None]]) -> list[Series]:
        return [
            Series(agent, css, values([one.of(agent) for one in steps])) for agent, css in colours.items()
        ]

    def each_of(name: str) -> Callable[[Sequence[Figures | None]], list[float | None]]:
        return lambda figures: [getattr(one, name, None) for one in figures]

    accuracies = [*by_agent(_accuracies), Series("the pool", "pool", _accuracies(steps))]
    if any(one.graded for one in steps):
        yield charts.lines("Accuracy", "Of the graded answers", times, accuracies, percent, share=True)
    graded = Series("graded", "pool", [one.graded for one in steps])
    others = Series("not graded", "faint", [one.decisions - one.graded for one in steps])
    failed = Series("no answer", "bad", [one.unanswered for one in steps])
    yield charts.bars("Decisions", each.capitalize(), times, [graded, others, failed], "{:,.0f}".format, 4)
    if any(one.cost for one in steps):
        costs = by_agent(each_of("cost"))
        rest = [sum(own.cost or 0 for own in one.agents if own.agent not in colours) for one in steps]
        yield charts.bars(
            "Cost", each.capitalize(), times, [*costs, Series("others", "faint", rest)], dollars
        )
    if any(own.median_seconds for one in steps for own in one.agents):
        yield charts.lines(
            "Time to reply", f"The median, {each}", times, by_agent(each_of("median_seconds")), seconds
        )


def _accuracies(steps: Sequence[Figures | None]) -> list[float | None]:
    points: list[float | None] = [None] * len(steps)
    left, count, right = sum(one.graded for one in steps if one), 0, 0.0
    for index, one in enumerate(steps):
        if one and one.accuracy is not None:
            left, count, right = left - one.graded, count + one.graded, right + one.accuracy * one.graded
            if min(count, left) >= FEWEST_GRADED or not left:
                points[index], count, right = right / count, 0, 0.0
    return points
