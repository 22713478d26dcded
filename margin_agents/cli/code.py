"""`margin-agents code`"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from margin_agents.cli import output
from margin_agents.cli.consent import Consent
from margin_agents.cli.decision import how_sure, read_task, show_responses
from margin_agents.cli.options import Setup, json_option, pool_options
from margin_agents.cli.output import ExitStatus
from margin_agents.coding import Assistant, Attempt
from margin_agents.coding.files import Files
from margin_agents.errors import InputError, NoAnswerError, StoreError
from margin_agents.verify import CodeKind, CodeVerifier, Limits, NoSandbox, find_sandbox
from margin_agents.verify.changes import texts_in
from margin_agents.verify.python.extraction import parse
from margin_agents.verify.workspace import DEFAULT_OUT

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_ALREADY_PASSED = (
    "The tests passed before the change too, so they only ruled out code that breaks them, and taught "
    "nothing. For proof, add a test that fails first."
)


@click.command("code")
@click.argument("task")
@click.option("--tests", multiple=True, help="A file of tests, a folder or a pytest node id. Repeatable.")
@click.option("--test-command", metavar="COMMAND", help='Tests in any language, such as "npm test".')
@click.option(
    "--out",
    type=_FILE,
    help=f"Where tests find the code, and where it is saved. Default: --file, else {DEFAULT_OUT}, unsaved.",
)
@click.option("--file", "files", type=_FILE, multiple=True, help="A file to change, or to make. Repeatable.")
@click.option("--context", type=_EXISTING, multiple=True, help="A file for the models to read. Repeatable.")
@click.option("--repairs", type=click.IntRange(0), help="Rounds of repair if none passes. Default: ask.")
@click.option("--python", help="The interpreter that runs the code. Default: this one.")
@click.option("--time-limit", default=Limits.seconds, type=float, show_default=True, help="Seconds per run.")
@click.option("--memory-limit", default=Limits.memory_mb, show_default=True, help="MB per run.")
@click.option("--disk-limit", default=Limits.disk_mb, show_default=True, help="MB written per run.")
@click.option("--allow-read", multiple=True, metavar="PATH", help="Let the tests read this too. Repeatable.")
@click.option("-y", "--yes", is_flag=True, help="Change files without asking.")
@click.option("--no-sandbox", is_flag=True, help="Run the models' code with all your rights.")
@pool_options
@json_option
def command(
    setup: Setup,
    task: str,
    tests: tuple[str, ...],
    test_command: str | None,
    out: Path | None,
    files: tuple[Path, ...],
    context: tuple[Path, ...],
    repairs: int | None,
    python: str | None,
    time_limit: float,
    memory_limit: int,
    disk_limit: int,
    allow_read: tuple[str, ...],
    yes: bool,
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Have the pool write or change code for TASK. A TASK of - is read from stdin."""
    task, tested = read_task(task), bool(tests) or test_command is not None
    if tests and test_command is not None:
        raise InputError("Give --tests for Python, or --test-command for any language, and not both.")
    if repairs and not (tested or files):
        raise InputError("A repair needs a failure to go by. Add --tests, or leave out --repairs.")
    targets = [out] if out else list(files)
    Files(Path.cwd(), targets).check_writable()
    consent = Consent(yes)
    if any(path.exists() for path in targets) or (test_command and not targets):
        consent.check_possible()
    sandbox = NoSandbox() if no_sandbox else find_sandbox()
    output.note(
        "Sandbox: none. The models' code runs with all your rights."
        if no_sandbox
        else f"Sandbox: {sandbox.name}"
    )
    limits = Limits(time_limit, memory_limit, disk_mb=disk_limit)
    place: dict[str, Any] = {"python": python, "sandbox": sandbox, "limits": limits}
    main = targets[0] if len(targets) == 1 else None
    module, verifier = main if main and main.suffix == ".py" else None, None
    if tested:
        laid_at = (main if test_command else out or module) or DEFAULT_OUT
        verifier = CodeVerifier(tests, command=test_command, out=laid_at, readable=allow_read, **place)
        click.get_current_context().call_on_close(verifier.close)
    router = setup.router()
    probe = not tested or any(agent.confidence == "consistency" for agent in router.agents)
    # Code that stands alone needs no copy of the project to be probed.
    kind = CodeKind(out=module if files or context or tested else None, **place) if probe else None
    assistant = Assistant(router, verifier, kind=kind, prompts=setup.router_options.get("prompts"))

    try:
        attempts = [_shown(assistant.write(task, file=files, context=context, out=out))]
        while attempts[-1].failure is not None and _goes_on(len(attempts), repairs):
            output.note(f"\nRepair round {len(attempts)}:")
            try:
                attempts.append(_shown(assistant.repair(attempts[-1])))
            except NoAnswerError as error:
                output.note(str(error))
                break
    except StoreError as error:
        if error.decision:  # it is paid for
            output.say_json(error.decision.model_dump()) if as_json else output.say(error.decision.answer)
        raise

    best = attempts[-1]
    status = _conclude(best, setup, tested=tested, repaired=len(attempts) > 1)
    if not as_json and status != ExitStatus.ABSTAINED:
        output.say(best.decision.answer)
    written: list[str] = []
    try:
        if not status and (targets or set(best.changes) - {DEFAULT_OUT}):
            written = _save(best, targets, consent)
    finally:
        if as_json:
            extras = {"sandbox": sandbox.name, "written": next(iter(written), None), "files": written}
            rounds = list(map(_round, attempts))
            output.say_json({**best.decision.model_dump(), **extras, "diff": best.diff, "rounds": rounds})
    sys.exit(status)


def _goes_on(rounds: int, repairs: int | None) -> bool:
    if repairs is not None:
        return rounds <= repairs
    return sys.stdin.isatty() and click.confirm(
        "\nNone passed. Send the failure back for a repair?", err=True
    )


def _shown(attempt: Attempt) -> Attempt:
    results = {agent: "passed" if check.passed else "failed" for agent, check in attempt.checks.items()}
    show_responses(attempt.decision, "tests", lambda one: results.get(one.agent, "-"))
    return attempt


def _conclude(attempt: Attempt, setup: Setup, *, tested: bool, repaired: bool) -> int:
    """Say how it ended, and return the exit status."""
    decision = attempt.decision
    if decision.verified:
        output.note(f"\nThe code of {decision.agent} passed the tests:")
        return 0
    if attempt.failure is not None:
        advice = "" if repaired else " --repairs N sends the failure back."
        output.note(f"\n{attempt.failure}\n\nNone passed, so nothing is written.{advice}")
        output.note(f"The best attempt, by {decision.agent}:")
        return ExitStatus.NO_ANSWER
    if tested and decision.agent not in attempt.checks:
        output.note("\n".join(["", *decision.warnings]))
        output.note(f"The code of {decision.agent} could not be tested, so nothing is written:")
        return ExitStatus.NO_ANSWER
    sure = how_sure(decision)
    if decision.abstained:
        output.note(f"\nAbstained. The best code, by {decision.agent}, is unverified and {sure}.")
        return ExitStatus.ABSTAINED
    if any(
        name.endswith(".py") and parse(text.lstrip("\ufeff")) is None
        for name, text in texts_in(attempt.changes).items()
    ):
        output.note(
            f"\nThe code of {decision.agent} is unverified and doesn't compile, so nothing is written:"
        )
        return ExitStatus.NO_ANSWER
    advice = _ALREADY_PASSED if tested else "Add --tests to check it."
    output.note(f"\nThis result is unverified. {advice} {setup.how_to_teach(decision)}")
    output.note(f"{decision.agent} wins, {sure}:")
    return 0


def _save(attempt: Attempt, targets: list[Path], consent: Consent) -> list[str]:
    """Returns the files that were written. Only new ones that the user named need no consent."""
    names = sorted(attempt.changes)
    listed = ", ".join(names)
    if not names:
        output.note(f"{', '.join(map(str, targets))} holds this code already.")
        return []
    if any(Path(name).exists() or Path(name) not in targets for name in names):
        output.note(f"\n{attempt.diff}\n")
        if not consent.given(f"Write {listed}?"):
            output.note(f"{listed} {'was left as it is' if len(names) == 1 else 'were left as they are'}.")
            return []
    attempt.apply()
    output.note(f"Wrote {listed}.")
    return names


def _round(attempt: Attempt) -> dict[str, Any]:
    decision, checks = attempt.decision, {agent: asdict(check) for agent, check in attempt.checks.items()}
    return {"id": decision.id, "scope": decision.scope, "cost": decision.cost, "checks": checks}
