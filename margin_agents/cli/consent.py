"""One question of yes or no, of which it is known early whether anyone can answer it."""

import io
import os
import select
import sys
from contextlib import suppress
from pathlib import Path

import click

from margin_agents._util.text import printable
from margin_agents.errors import InputError

_NOBODY = (
    "Nobody can be asked before files are changed, so all are left as they are. Pass --yes to change them."
)


class Consent:
    def __init__(self, given: bool) -> None:
        self._answer: bool | None = given or None

    def check_possible(self) -> None:
        """An answer that was piped in is read now. A pipe that is silent so far may yet give one."""
        if self._answer or (sys.stdin and sys.stdin.isatty()):
            return
        try:
            if sys.stdin and not select.select([sys.stdin], [], [], 0)[0]:
                return
        except io.UnsupportedOperation:  # stdin has been replaced by an object
            pass
        except OSError:  # Windows can select only on sockets, so the answer is read when it is needed.
            return
        if not (line := sys.stdin and sys.stdin.readline()):
            raise InputError(_NOBODY)
        self._answer = line.strip().lower() in ("y", "yes")

    def given(self, question: str) -> bool:
        try:
            return click.confirm(printable(question), err=True) if self._answer is None else self._answer
        except click.Abort:
            raise InputError(_NOBODY) from None


def verdict_on(question: str) -> bool | None:
    """It has no default, since the answer is learned from. `None` means that nobody answered."""
    try:
        return click.confirm(printable(question), default=None, err=True)
    except click.Abort:
        click.echo(err=True)
        return None


def listen_to_the_terminal() -> None:
    """Once stdin is used up, questions can still be answered where they are shown."""
    if sys.stderr.isatty() and not sys.stdin.isatty():
        with suppress(OSError), Path("/dev/tty").open() as terminal:
            os.dup2(terminal.fileno(), sys.stdin.fileno())
