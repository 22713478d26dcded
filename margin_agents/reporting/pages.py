"""The parts of a report: one self-contained HTML page, with no script. Every text passes through `escape`."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.reporting.charts import Chart

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Span(NamedTuple):
    """A table draws this cell as a dot on its interval. Each place is a percentage of the cell's width."""

    low: float
    value: float
    high: float


def page(title: str, heading: str, tiles: Iterable[tuple[str, str]], body: str, tone: str = "") -> bytes:
    """`heading` and `body` are HTML. Each tile is a figure and what it counts."""
    figures = "".join(
        f'<div><b>{escape(figure)}</b><span class="small">{escape(label)}</span></div>'
        for figure, label in tiles
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
<header class="{tone}"><div>
{heading}
<div class="tiles">{figures}</div>
</div></header>
<main>
{body}
</main>
</html>
""".encode(errors="backslashreplace")


def write(path: StrPath, content: bytes) -> None:
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Name a file that you can write.") from None


def is_report(content: bytes) -> bool:
    return not content or _POLICY.encode() in content[:1000]


def headline(words: str) -> str:
    return f"<h1>{escape(words)}</h1>\n"


def section(title: str, *parts: str) -> str:
    return f"<section><h2>{escape(title)}</h2>\n{''.join(parts)}</section>\n"


def paragraph(words: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(words)}</p>\n' if words else ""


def charts(shown: Iterable[Chart], style: str = "") -> str:
    return f'<div class="charts {style}">{"".join(chart.__html__() for chart in shown)}</div>\n'


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    style: str = "figures",
    *,
    ours: int | None = None,
) -> str:
    """The first cell of each row names it. The row with the index `ours` stands out."""
    head = "".join(f'<th scope="col" dir="auto">{escape(header)}</th>' for header in headers)
    body = "".join(
        f'<tr class="{"ours" if index == ours else ""}"><th scope="row" dir="auto">{escape(str(name))}</th>'
        f"{''.join(map(_cell, headers[1:], cells))}</tr>\n"
        for index, (name, *cells) in enumerate(rows)
    )
    inner = f"<thead><tr>{head}</tr></thead><tbody>\n{body}</tbody>"
    return f'<div class="scroll"><table class="{style}">{inner}</table></div>\n'


def _cell(header: str, cell: object) -> str:
    """On a phone, a row of figures becomes a card, and each cell shows its own header."""
    if not isinstance(cell, Span):
        return f'<td dir="auto" data-name="{escape(header)}">{escape(str(cell))}</td>'
    bar = f'<i style="left:{cell.low:.1f}%;width:{cell.high - cell.low:.1f}%"></i>'
    return f'<td class="plot" aria-hidden="true"><div>{bar}<b style="left:{cell.value:.1f}%"></b></div></td>'
