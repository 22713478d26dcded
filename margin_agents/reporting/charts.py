"""Charts as inline SVG, for the web page and the reports alike. Their colours are classes of `page.css`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from margin_agents._util.figures import even_dollars, percent
from margin_agents._util.text import printable

Format = Callable[[float], str]
Point = tuple[float, float]
_STEPS = 4
_TOP, _RIGHT, _BOTTOM = 10, 22, 26
"""These are the margins around the plot, in the units of the picture."""


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def scale(low: float, high: float, shown: Format, steps: int = _STEPS) -> Axis:
    values = (low + (high - low) * step / steps for step in range(steps + 1))
    return Axis(low, high, [(value, shown(value)) for value in values])


def money_scale(highest: float) -> Axis:
    axis = round_scale(highest, str)
    return scale(0, axis.high, even_dollars(value for value, _ in axis.ticks))


def round_scale(highest: float, shown: Format) -> Axis:
    """Make an axis from 0 that holds the value, and has its ticks at round numbers."""
    unit = 10.0 ** math.floor(math.log10((highest or 1) / _STEPS))
    tops = (_STEPS * factor * unit for factor in (1, 2, 3, 4, 5, 6, 8, 10))
    return scale(0, next(top for top in tops if top >= highest * 0.999), shown)


def slots(names: Sequence[str]) -> Axis:
    """Make an axis with a slot around 0, 1, 2 and so on. At most four are named, so that the names fit."""
    count = len(names)
    named = range(count) if count <= 4 else ((2 * part + 1) * count // 8 for part in range(4))
    return Axis(-0.5, count - 0.5, [(slot, names[slot]) for slot in named])


@dataclass
class Chart:
    """Marks are given in the units of the axes, and drawn in order. Every text is escaped."""

    title: str
    note: str
    x: Axis
    y: Axis
    width: int = 440
    height: int = 216
    left: int = 58
    """This is the room for the labels of `y`."""
    legend: list[tuple[str, str]] = field(default_factory=list)
    """Each entry is a name and its class."""
    _marks: list[str] = field(default_factory=list)

    def line(self, css: str, points: Iterable[Point]) -> None:
        places = " ".join(f"{x},{y}" for x, y in map(self._place, points))
        self._marks.append(f'<polyline class="{css}" points="{places}"/>')

    def dot(self, css: str, point: Point, tip: str, radius: float = 2.2) -> None:
        x, y = self._place(point)
        shape = f'cx="{x}" cy="{y}" r="{radius:.1f}"'
        self._marks.append(f'<circle class="{css}" {shape}><title>{_text(tip)}</title></circle>')

    def box(self, css: str, corner: Point, opposite: Point, tip: str) -> None:
        (left, right), (top, bottom) = map(
            sorted, zip(self._place(corner), self._place(opposite), strict=True)
        )
        shape = f'x="{left}" y="{top}" width="{right - left:.1f}" height="{bottom - top:.1f}"'
        self._marks.append(f'<rect class="{css}" {shape}><title>{_text(tip)}</title></rect>')

    def label(self, point: Point, words: str) -> None:
        x, y = self._place(point)
        self._marks.append(f'<text class="label" x="{x}" y="{y}" dx="6" dy="4">{_text(words)}</text>')

    def svg(self) -> str:
        axes = []
        for value, words in self.y.ticks:
            left, y = self._place((self.x.low, value))
            axes.append(f'<line x1="{left}" x2="{self.width - _RIGHT}" y1="{y}" y2="{y}"/>')
            axes.append(f'<text x="{left - 6}" y="{y}" dy="4" text-anchor="end">{_text(words)}</text>')
        for value, words in self.x.ticks:
            x, bottom = self._place((value, self.y.low))
            axes.append(f'<text x="{x}" y="{bottom + 20}" text-anchor="middle">{_text(words)}</text>')
        frame = (
            f'viewBox="0 0 {self.width} {self.height}" aria-label="{_text(f"{self.title}. {self.note}.")}"'
        )
        return "\n".join([f'<svg role="img" {frame}>', *axes, *self._marks, "</svg>"])

    def __html__(self) -> str:
        """Give the whole figure. Jinja calls a method of this name, and doesn't escape its result."""
        caption = f'<b>{_text(self.title)}</b><span class="small">{_text(self.note)}</span>'
        legend = " ".join(
            f'<span><i class="swatch {css}"></i>{_text(name)}</span>' for name, css in self.legend
        )
        return (
            f'<figure><figcaption>{caption}</figcaption>{self.svg()}<p class="legend">{legend}</p></figure>\n'
        )

    def _place(self, point: Point) -> Point:
        x = self.left + self.x.share(point[0]) * (self.width - self.left - _RIGHT)
        y = _TOP + (1 - self.y.share(point[1])) * (self.height - _TOP - _BOTTOM)
        return round(x, 1), round(y, 1)


def reliability(title: str, note: str, css: str, bins: Sequence[tuple[float, float, float]]) -> Chart:
    """Each bin has a mean probability, the share that was right, and a weight, which is its dot's area."""
    chart = Chart(title, note, scale(0, 1, percent), scale(0, 1, percent))
    chart.line("ideal", [(0, 0), (1, 1)])
    weights = [weight for _, _, weight in bins]
    for stated, right, weight in bins:
        tip = f"Said {stated:.0%}, and was right in {right:.0%} ({weight / sum(weights):.0%} of the answers)"
        chart.dot(css, (stated, right), tip, 2.5 + 6.5 * math.sqrt(weight / max(weights)))
    return chart


def _text(words: str) -> str:
    return escape(printable(words))
