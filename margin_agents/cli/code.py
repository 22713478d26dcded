"""`margin-agents code`"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from margin_agents.cli import output
from margin_agents.cli.decision import how_sure, read_task, show_responses
from margin_agents.cli.options import Setup, json_option, pool_options
from margin_agents.cli.output import ExitStatus
from margin_agents.coding import Assistant, Attempt
from margin_agents.coding.target import Target
from margin_agents.errors import InputError, NoAnswerError, StoreError
from margin_agents.verify import CodeKind, CodeVerifier, Limits, NoSandbox, find_sandbox
from margin_agents.verify.python.extraction import parse
from margin_agents.verify.workspace import DEFAULT_OUT

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
_TESTED: dict[float | None, str] = {None: "-", 0: "failed", 1: "passed"}


@click.command("code")
@click.argument("task")
@click.option("--tests", multiple=True, help="A file of tests, a folder or a pytest node id. Repeatable.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Where tests find the code, and where it is saved. Default: --file, else {DEFAULT_OUT}, unsaved.",
)
@click.option("--file", type=_EXISTING, help="Existing code to change.")
@click.option("--context", type=_EXISTING, multiple=True, help="A file for the models to read. Repeatable.")
@click.option("--repairs", type=click.IntRange(0), help="Rounds of repair if none passes. Default: ask.")
@click.option("--python", help="The interpreter that runs the code. Default: this one.")
@click.option("--time-limit", default=Limits.seconds, type=float, show_default=True, help="Seconds per run.")
@click.option("--memory-limit", default=Limits.memory_mb, show_default=True, help="MB per run.")
@click.option("-y", "--yes", is_flag=True, help="Replace an existing file without asking.")
@click.option("--no-sandbox", is_flag=True, help="Run the models' code with all your rights.")
@pool_options
@json_option
def command(
    setup: Setup,
    task: str,
    tests: tuple[str, ...],
    out: Path | None,
    file: Path | None,
    context: tuple[Path, ...],
    repairs: int | None,
    python: str | None,
    time_limit: float,
    memory_limit: int,
    yes: bool,
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Have the pool write Python for TASK, and print the best code. A TASK of - is read from stdin."""
    task = read_task(task)
    if repairs and not tests:
        raise InputError("A repair needs a failure to go by. Add --tests, or leave out --repairs.")
    out = out or file
    target = out and Target(out)
    sandbox = NoSandbox() if no_sandbox else find_sandbox()
    output.note(
        "Sandbox: none. The models' code runs with all your rights."
        if no_sandbox
        else f"Sandbox: {sandbox.name}"
    )
    place: dict[str, Any] = {"python": python, "sandbox": sandbox, "limits": Limits(time_limit, memory_limit)}
    verifier = CodeVerifier(tests, out=out or DEFAULT_OUT, **place) if tests else None
    router = setup.router()
    probe = not tests or any(agent.confidence == "consistency" for agent in router.agents)
    # Code that stands alone needs no copy of the project to be probed.
    kind = CodeKind(probe=probe, out=out if file or context or tests else None, **place)
    assistant = Assistant(router, verifier, kind=kind, prompts=setup.router_options.get("prompts"))

    try:
        attempts = [_shown(assistant.write(task, file=file, context=context))]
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

    decision = attempts[-1].decision
    status = _conclude(attempts[-1], setup, tested=bool(tests), repaired=len(attempts) > 1)
    if not as_json and status != ExitStatus.ABSTAINED:
        output.say(decision.answer)
    written = False
    try:
        written = bool(target and not status and _save(target, decision.answer, yes))
    finally:
        if as_json:
            extras = {"sandbox": sandbox.name, "written": str(out) if written else None}
            output.say_json({**decision.model_dump(), **extras, "rounds": list(map(_round, attempts))})
    sys.exit(status)


def _goes_on(rounds: int, repairs: int | None) -> bool:
    if repairs is not None:
        return rounds <= repairs
    return sys.stdin.isatty() and click.confirm(
        "\nNone passed. Send the failure back for a repair?", err=True
    )


def _shown(attempt: Attempt) -> Attempt:
    show_responses(attempt.decision, "tests", lambda one: _TESTED[one.grade])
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
    if tested:
        output.note("\n".join(["", *decision.warnings]))
        output.note(f"The code of {decision.agent} could not be tested, so nothing is written:")
        return ExitStatus.NO_ANSWER
    sure = how_sure(decision)
    if decision.abstained:
        output.note(f"\nAbstained. The best code, by {decision.agent}, is unverified and {sure}.")
        return ExitStatus.ABSTAINED
    if parse(decision.answer) is None:
        output.note(
            f"\nThe code of {decision.agent} is unverified and doesn't compile, so nothing is written:"
        )
        return ExitStatus.NO_ANSWER
    output.note(f"\nThis result is unverified. Add --tests to check it. {setup.how_to_teach(decision)}")
    output.note(f"{decision.agent} wins, {sure}:")
    return 0


def _save(target: Target, code: str, yes: bool) -> bool:
    if target.existed:
        if not (diff := target.diff(code)):
            output.note(f"{target.path} holds this code already.")
            return False
        output.note(f"\n{diff}\n")
        try:
            agreed = yes or click.confirm(output.printable(f"Replace {target.path}?"), err=True)
        except click.Abort:
            raise InputError(f"{target.path} was left as it is. Pass --yes to replace it unasked.") from None
        if not agreed:
            output.note(f"{target.path} was left as it is.")
            return False
    target.write(code)
    output.note(f"Wrote {target.path}.")
    return True


def _round(attempt: Attempt) -> dict[str, Any]:
    decision, checks = attempt.decision, {agent: asdict(check) for agent, check in attempt.checks.items()}
    return {"id": decision.id, "scope": decision.scope, "cost": decision.cost, "checks": checks}
