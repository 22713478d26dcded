"""`margin-agents code`"""

import sys
from functools import partial
from pathlib import Path

import click

from margin_agents.cli import output
from margin_agents.cli.consent import Consent
from margin_agents.cli.decision import how_sure, read_task, show_responses
from margin_agents.cli.options import FILE, Setup, json_option, pool_options
from margin_agents.cli.output import ExitStatus
from margin_agents.cli.testing import Testing, as_data, show_failure, testing_options
from margin_agents.coding import Assistant, Attempt
from margin_agents.coding.files import Files
from margin_agents.errors import InputError
from margin_agents.verify import CodeKind, Limits
from margin_agents.verify.changes import texts_in
from margin_agents.verify.python.extraction import parse
from margin_agents.verify.workspace import DEFAULT_OUT

_ALREADY_PASSED = (
    "The tests passed before the change too, so they only ruled out code that breaks them, and taught "
    "nothing. For proof, add a test that fails first."
)


@click.command("code")
@click.argument("task")
@click.option(
    "--out",
    type=FILE,
    help=f"Where tests find the code, and where it is saved. Default: --file, else {DEFAULT_OUT}, unsaved.",
)
@click.option("--file", "files", type=FILE, multiple=True, help="A file to change, or to make. Repeatable.")
@testing_options(Limits.seconds)
@pool_options
@json_option
def command(
    setup: Setup,
    testing: Testing,
    task: str,
    out: Path | None,
    files: tuple[Path, ...],
    context: tuple[Path, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Have the pool write or change code for TASK. A TASK of - is read from stdin."""
    task, tested = read_task(task), testing.has_tests
    if testing.repairs and not (tested or files):
        raise InputError("A repair needs a failure to go by. Add --tests, or leave out --repairs.")
    targets = [out] if out else list(files)
    Files(Path.cwd(), targets).check_writable()
    consent = Consent(yes)
    if any(path.exists() for path in targets) or (testing.test_command and not targets):
        consent.check_possible()
    place, main = testing.place, targets[0] if len(targets) == 1 else None
    module = main if main and main.suffix == ".py" else None
    laid_at = (main if testing.test_command else out or module) or DEFAULT_OUT
    verifier = testing.verifier(out=laid_at) if tested else None
    router = setup.router()
    probe = not tested or any(agent.confidence == "consistency" for agent in router.agents)
    # Code that stands alone needs no copy of the project to be probed.
    kind = CodeKind(out=module if files or context or tested else None, **place) if probe else None
    assistant = Assistant(router, verifier, kind=kind, prompts=setup.router_options.get("prompts"))

    if tested and not (targets or context):
        output.note("The models see none of your files. For a bug in them, use `margin-agents fix`.")
    write = partial(assistant.write, task, file=files, context=context, out=out)
    attempts = testing.rounds(write, assistant.repair, _show, as_json=as_json)
    best, status = attempts[-1], _conclude(attempts, setup, tested=tested)
    if not as_json and status != ExitStatus.ABSTAINED:
        output.say(best.decision.answer)
    written: list[str] = []
    try:
        if not status and (targets or set(best.changes) - {DEFAULT_OUT}):
            written = _save(best, targets, consent)
    finally:
        if as_json:
            output.say_json(as_data(attempts, testing, written))
    sys.exit(status)


def _show(attempt: Attempt) -> None:
    results = {agent: "passed" if check.passed else "failed" for agent, check in attempt.checks.items()}
    show_responses(attempt.decision, "tests", lambda response: results.get(response.agent, "-"))


def _conclude(attempts: list[Attempt], setup: Setup, *, tested: bool) -> int:
    """Say how it ended, and return the exit status."""
    attempt, decision = attempts[-1], attempts[-1].decision
    if decision.verified:
        output.note(f"\nThe code of {decision.agent} passed the tests:")
        return 0
    if attempt.failure is not None:
        show_failure(attempts)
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
    """Return the files that were written. Only new ones that the user named need no consent."""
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
