"""The options of `ask` and `run` that say what an answer looks like."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from margin_agents.cli.options import EXISTING, Command
from margin_agents.errors import InputError


def _list_option(flag: str, help: str) -> Callable[[Command], Command]:
    """One flag holds a list with commas, and repeated flags hold an item each."""

    def listed(_context: object, _option: object, values: tuple[str, ...]) -> list[str] | None:
        return [value.strip() for value in (values[0].split(",") if len(values) == 1 else values)] or None

    return click.option(flag, multiple=True, callback=listed, help=help)


def choices_option(command: Command) -> Command:
    """Add --ordered and --multiple, and pass --choices, --label and --labels-file as one argument."""

    @functools.wraps(command)
    def gathered(
        choices: list[str] | None, label: tuple[tuple[str, str], ...], labels_file: Path | None, **given: Any
    ) -> Any:
        from margin_agents.batch.labels_file import read_labels

        meanings = (
            dict.fromkeys(choices or (), "") | (read_labels(labels_file) if labels_file else {}) | dict(label)
        )
        return command(choices=meanings if label or labels_file else choices, **given)

    decorated: Command = gathered
    for option in (
        click.option("--multiple", is_flag=True, help="A task may have any number of the labels."),
        click.option("--ordered", is_flag=True, help="The labels are a rating, from lowest to highest."),
        click.option("--labels-file", type=EXISTING, help="A table with the columns label and meaning."),
        click.option("--label", nargs=2, multiple=True, metavar="NAME MEANING", help="A label. Repeat it."),
        _list_option("--choices", "The labels of a classification: a,b,c, or one to a flag."),
    ):
        decorated = option(decorated)
    return decorated


def record_options(command: Command) -> Command:
    """Add --schema, --compare and --per-field."""

    def read(_context: object, _option: object, path: Path | None) -> Any:
        try:
            return path and json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is not JSON: {error}. Mend that and run again.") from None
        except RecursionError:
            raise InputError(f"{path} is nested too deeply. Move parts of it to $defs.") from None

    schema = click.option("--schema", type=EXISTING, callback=read, help="A JSON Schema to extract.")
    compare = _list_option("--compare", "The fields on which answers must agree. Default: all.")
    per_field = click.option("--per-field", is_flag=True, help="Merge the records field by field.")
    return schema(compare(per_field(command)))
