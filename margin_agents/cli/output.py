"""Printing. Results go to stdout and all else to stderr, and nobody's text can steer the terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import click

from margin_agents._util.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_FIGURE = re.compile(r"[-+$<]?[\d.,]*\d.{0,20}|[-?]|")


class ExitStatus(IntEnum):
    NO_ANSWER = 1
    BAD_INPUT = 2
    ABSTAINED = 3


def say(text: str = "") -> None:
    click.echo(printable(text))


def say_diff(diff: str) -> None:
    """A diff applies only with the line endings of its files."""
    click.echo("\r\n".join(map(printable, f"{diff}\n".split("\r\n"))), nl=False)


def note(text: str = "") -> None:
    click.echo(printable(text), err=True)


def say_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 250  # a file or a pipe has no edge to fold at
    return made


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, stderr: bool = False) -> None:
    """Columns of figures are aligned to the right."""
    from rich import box
    from rich.table import Table

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        figures = index > 0 and all(_FIGURE.fullmatch(row[index]) for row in cells)
        shown.add_column(
            printable(header), justify="right" if figures else "left", overflow="fold", no_wrap=figures
        )
    for row in cells:
        shown.add_row(*row)
    console(stderr=stderr).print(shown)
