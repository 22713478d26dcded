"""What `code` and `fix` share: the options for tests and the sandbox, the rounds, and how they end."""

import functools
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import click

from margin_agents.cli import output
from margin_agents.cli.options import EXISTING, Command
from margin_agents.coding import Attempt
from margin_agents.errors import BudgetError, InputError, NoAnswerError, StoreError
from margin_agents.verify import CodeVerifier, Limits, NoSandbox, find_sandbox

A = TypeVar("A", bound=Attempt)


@dataclass(frozen=True)
class Testing:
    tests: tuple[str, ...]
    test_command: str | None
    repairs: int | None
    python: str | Path | None
    time_limit: float
    memory_limit: int
    disk_limit: int
    allow_read: tuple[str, ...]
    no_sandbox: bool

    def __post_init__(self) -> None:
        if self.tests and self.test_command is not None:
            raise InputError("Give --tests for Python, or --test-command for any language, and not both.")

    @property
    def has_tests(self) -> bool:
        return bool(self.tests) or self.test_command is not None

    @functools.cached_property
    def place(self) -> dict[str, Any]:
        """These options say where code runs. Asking for them tells the user which sandbox that is."""
        sandbox = NoSandbox() if self.no_sandbox else find_sandbox()
        warning = ". The models' code runs with all your rights." if self.no_sandbox else ""
        output.note(f"Sandbox: {sandbox.name}{warning}")
        limits = Limits(self.time_limit, self.memory_limit, disk_mb=self.disk_limit)
        return {"python": self.python, "sandbox": sandbox, "limits": limits}

    def verifier(self, **options: Any) -> CodeVerifier:
        verifier = CodeVerifier(
            self.tests, command=self.test_command, readable=self.allow_read, **self.place, **options
        )
        click.get_current_context().call_on_close(verifier.close)
        return verifier

    def rounds(
        self, first: Callable[[], A], repair: Callable[[A], A], show: Callable[[A], None], *, as_json: bool
    ) -> list[A]:
        """Repair while the last attempt fails and the user wants to. A round without answers ends that."""
        attempts = list[A]()
        try:
            attempts.append(first())
            show(attempts[-1])
            while attempts[-1].failure is not None and self._goes_on(len(attempts)):
                output.note(f"\nRepair round {len(attempts)}:")
                attempts.append(repair(attempts[-1]))
                show(attempts[-1])
        except (NoAnswerError, BudgetError) as error:
            if not attempts:
                raise
            output.note(str(error))
        except StoreError as error:
            if error.decision:  # It is paid for.
                if as_json:
                    output.say_json(error.decision.model_dump())
                else:
                    output.say(error.decision.answer)
            raise
        return attempts

    def _goes_on(self, rounds: int) -> bool:
        if self.repairs is not None:
            return rounds <= self.repairs
        return sys.stdin.isatty() and click.confirm(
            "\nNone passed. Send the failure back for a repair?", err=True
        )


def testing_options(seconds: float) -> Callable[[Command], Command]:
    """The command gets `context`, `yes`, and the rest as `testing`. `seconds` is the default time limit."""
    options = [
        click.option(
            "--context", type=EXISTING, multiple=True, help="A file for the models to read. Repeatable."
        ),
        click.option(
            "--tests", multiple=True, help="A file of tests, a folder or a pytest node id. Repeatable."
        ),
        click.option("--test-command", metavar="COMMAND", help='Tests in any language, such as "npm test".'),
        click.option(
            "--repairs", type=click.IntRange(0), help="Rounds of repair if none passes. Default: ask."
        ),
        click.option("--python", help="The interpreter or virtual environment that runs the code."),
        click.option("--time-limit", default=seconds, type=float, show_default=True, help="Seconds per run."),
        click.option("--memory-limit", default=Limits.memory_mb, show_default=True, help="MB per run."),
        click.option("--disk-limit", default=Limits.disk_mb, show_default=True, help="MB written per run."),
        click.option(
            "--allow-read", multiple=True, metavar="PATH", help="Let the tests read this too. Repeatable."
        ),
        click.option("--no-sandbox", is_flag=True, help="Run the models' code with all your rights."),
        click.option("-y", "--yes", is_flag=True, help="Change files without asking."),
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            testing = Testing(**{field.name: given.pop(field.name) for field in fields(Testing)})
            return command(testing=testing, **given)

        return functools.reduce(lambda inner, option: option(inner), reversed(options), gathered)

    return decorate


def show_failure(attempts: list[A], sequel: str = ", so nothing is written") -> None:
    best, advice = attempts[-1], " --repairs N sends the failure back." if len(attempts) == 1 else ""
    output.note(f"\n{best.failure}\n\nNone passed{sequel}.{advice}")
    output.note(f"The best attempt, by {best.decision.agent}:")


def as_data(attempts: list[A], testing: Testing, written: list[str]) -> dict[str, Any]:
    """Give the last decision, with what the rounds found and what was written."""
    rounds = [
        {
            **attempt.decision.model_dump(include={"id", "scope", "cost"}),
            "checks": {agent: asdict(check) for agent, check in attempt.checks.items()},
        }
        for attempt in attempts
    ]
    extras = {
        "sandbox": testing.place["sandbox"].name,
        "written": next(iter(written), None),
        "files": written,
    }
    return {**attempts[-1].decision.model_dump(), **extras, "diff": attempts[-1].diff, "rounds": rounds}
