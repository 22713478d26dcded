"""The `margin-agents` command. Each subcommand is the `command` of its own module, loaded when it is run."""

from importlib import import_module
from typing import Any

import click

from margin_agents._util.text import printable
from margin_agents.cli.output import ExitStatus
from margin_agents.errors import BudgetError, MarginError, NoAnswerError

COMMANDS = {
    "demo": "Watch trust being learned, on live models.",
    "ask": "Put one task to the pool.",
    "feedback": "Say how a decision turned out.",
    "review": "Grade the decisions that would teach most.",
    "status": "Show how the pool and each agent are doing.",
    "show": "Explain one decision.",
    "ui": "Serve a web page for watching and reviewing.",
    "doctor": "Check models, keys, store and sandbox.",
    "run": "Learn from the rows of a file, and predict those without a truth.",
    "fix": "Go from a bug report to a tested fix.",
    "code": "Have the pool write code, and test it in a sandbox.",
    "replay": "Evaluate recorded answers, with no model calls.",
    "serve": "Serve the pool through the OpenAI protocol.",
    "store": "Rebuild, prune, reset, copy, import and export.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly on it
            raise
        except (MarginError, OSError) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(
                ExitStatus.NO_ANSWER
                if isinstance(error, NoAnswerError | BudgetError)
                else ExitStatus.BAD_INPUT
            )


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="margin-agents")
def main() -> None:
    """Ask a pool of models, and learn how far to trust each.

    Exit status: 0 done, 1 no answer or tests failed, 2 bad usage or input, 3 abstained.
    """
