"""Where the marks of a chart go. A macro in `templates/parts.html` draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from margin_agents._util.figures import percent
from margin_agents.reporting.activity import Reliability

LEFT, RIGHT, TOP, BOTTOM = 58, 428, 10, 190
"""Of the plot, in a picture of 440 by 216."""
_STEPS = 4

Format = Callable[[float], str]


class Series(NamedTuple):
    name: str
    css: str
    values: Sequence[float | None]


class Mark(NamedTuple):
    css: str
    tip: str
    x: float
    y: float
    size: float
    """A dot's radius, or a bar's width."""
    height: float = 0


@dataclass
class Chart:
    title: str
    note: str
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, str]]
    legend: list[Series] = field(default_factory=list)
    bars: list[Mark] = field(default_factory=list)
    dots: list[Mark] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each with its class and its points."""

    def add_line(self, css: str, dots: Sequence[Mark]) -> None:
        self.dots += dots
        self.lines.append((css, " ".join(f"{one.x},{one.y}" for one in dots)))


def bars(
    title: str, note: str, times: Sequence[str], series: Sequence[Series], shown: Format, least: float = 0
) -> Chart:
    """Stacked, on a scale that reaches at `least` so high."""
    series = [one for one in series if any(one.values)]
    stacks = [[one.values[index] or 0 for one in series] for index in range(len(times))]
    top = _round_top(max(least, *map(sum, stacks)))
    chart = Chart(title, note, _time_labels(times), _scale(0, top, shown), series)
    width = round(min((RIGHT - LEFT) / len(times) * 0.78, 40), 1)
    for index, stack in enumerate(stacks):
        for level, (one, value) in enumerate(zip(series, stack, strict=True)):
            if value:
                low, high = (_y(sum(stack[:end]), 0, top) for end in (level, level + 1))
                tip, x = f"{times[index]}, {one.name}: {shown(value)}", _x(index, len(times)) - width / 2
                chart.bars.append(Mark(one.css, tip, x, high, width, round(low - high, 1)))
    return chart


def lines(
    title: str, note: str, times: Sequence[str], series: Sequence[Series], shown: Format, share: bool = False
) -> Chart:
    series = [one for one in series if any(value is not None for value in one.values)]
    values = [value for one in series for value in one.values if value is not None]
    low, top = (
        (min(min(values, default=0) // 0.2 * 0.2, 0.8), 1.0)
        if share
        else (0, _round_top(max([0.4, *values])))
    )
    chart = Chart(title, note, _time_labels(times), _scale(low, top, shown), series)
    for name, css, own in series:
        points = [(index, value) for index, value in enumerate(own) if value is not None]
        radius = 4 if len(points) == 1 else 2.2
        dots = [
            Mark(css, f"{times[at]}, {name}: {shown(value)}", _x(at, len(times)), _y(value, low, top), radius)
            for at, value in points
        ]
        chart.add_line(css, dots)
    return chart


def reliability(bands: Sequence[Reliability]) -> Chart:
    def x(share: float) -> float:
        return round(LEFT + share * (RIGHT - 8 - LEFT), 1)

    note = "How often right, by probability given"
    shares = [(x(step / _STEPS), percent(step / _STEPS)) for step in range(_STEPS + 1)]
    chart, most = Chart("Reliability", note, shares, _scale(0, 1, percent)), max(one.graded for one in bands)
    chart.lines.append(("ideal", f"{x(0)},{BOTTOM} {x(1)},{TOP}"))
    for one in bands:
        tip = f"Said {one.probability:.0%}, and was right in {one.accuracy:.0%} of {one.graded:,}"
        radius = round(2.5 + 6.5 * math.sqrt(one.graded / most), 1)
        chart.dots.append(Mark("pool", tip, x(one.probability), _y(one.accuracy, 0, 1), radius))
    return chart


def _x(index: int, count: int) -> float:
    return round(LEFT + (index + 0.5) / count * (RIGHT - LEFT), 1)


def _y(value: float, low: float, top: float) -> float:
    return round(BOTTOM - (value - low) / (top - low) * (BOTTOM - TOP), 1)


def _round_top(highest: float) -> float:
    """So that each line of the scale is at a round number."""
    unit = 10.0 ** math.floor(math.log10(highest / _STEPS))
    steps = (one * unit for one in (1, 2, 3, 4, 5, 6, 8, 10))
    return _STEPS * next(one for one in steps if one * _STEPS >= highest * 0.999)


def _scale(low: float, top: float, shown: Format) -> list[tuple[float, str]]:
    values = (low + (top - low) * step / _STEPS for step in range(_STEPS + 1))
    return [(_y(value, low, top), shown(value)) for value in values]


def _time_labels(times: Sequence[str]) -> list[tuple[float, str]]:
    count = len(times)
    places = range(count) if count <= 4 else ((2 * part + 1) * count // 8 for part in range(4))
    return [(_x(index, count), times[index]) for index in places]
