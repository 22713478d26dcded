"""`margin-agents fix`"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from margin_agents._util.figures import dollars
from margin_agents.cli import output
from margin_agents.cli.consent import listen_to_the_terminal, verdict_on
from margin_agents.cli.decision import how_sure, read_task, show_responses
from margin_agents.cli.options import EXISTING, Setup, json_option, pool_options
from margin_agents.cli.output import ExitStatus
from margin_agents.cli.testing import Testing, as_data, show_failure, testing_options
from margin_agents.coding.finding.selection import DEFAULT_SIZE
from margin_agents.coding.fixing.briefing import Briefing
from margin_agents.coding.fixing.bug_fix import SUITE_SECONDS, BugFix, Costs, FixAttempt
from margin_agents.errors import NoAnswerError
from margin_agents.pool import Agent
from margin_agents.pool.agent import OLLAMA
from margin_agents.pool.meter import BYTES_A_TOKEN
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Failure, Response
from margin_agents.router import Router
from margin_agents.verify.runners import find_environment, find_test_command

_CONTEXT_STEP = 4096
"""A context grows by so many tokens, since Ollama loads a model again for each new size."""


@click.command("fix")
@click.argument("report")
@click.option(
    "--file", "files", type=EXISTING, multiple=True, help="A file that is surely involved. Repeatable."
)
@click.option("--size", default=DEFAULT_SIZE, show_default=True, help="The most characters of code to send.")
@click.option("--dry-run", is_flag=True, help="Print what would be sent and what it may cost, and stop.")
@testing_options(SUITE_SECONDS)
@pool_options
@json_option
def command(
    setup: Setup,
    testing: Testing,
    report: str,
    files: tuple[Path, ...],
    context: tuple[Path, ...],
    size: int,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Find the code that a bug REPORT is about, and have the pool fix it and test each other.

    A REPORT of - is read from stdin.
    """
    text = read_task(report)
    if report == "-":
        listen_to_the_terminal()
    testing = replace(testing, python=testing.python or find_environment())
    if not testing.has_tests:
        testing = replace(testing, test_command=find_test_command())
    prompts = Prompts(setup.router_options.get("prompts"))
    job = BugFix(testing.verifier(), text, file=files, context=context, size=size, prompts=prompts)
    router = setup.router(agents=[_with_room(agent, job.briefing) for agent in setup.agents()])

    costs = job.costs(router)
    _show_plan(job.briefing, testing)
    _show_costs(costs, job.costs(router, job.briefing.most_on_request), router)
    if dry_run:
        if as_json:
            output.say_json({"sent": job.briefing.sent, "message": job.briefing.message, "costs": costs})
        else:
            output.say(job.briefing.message)
        return
    if not yes and sys.stdin.isatty() and (set(costs.values()) != {0} or router.options["judges"]):
        click.confirm("Send it?", default=True, abort=True, err=True)

    output.note("\nRunning the project's tests.")
    output.note(
        f"{'Some fail already. ' if job.baseline.fails else ''}Asking the models, and testing each fix."
    )
    try:
        attempts = testing.rounds(
            partial(job.ask, router), partial(job.repair, router), _show, as_json=as_json
        )
    except NoAnswerError as error:
        _advise_on(error.failures)
        raise
    best, written = attempts[-1], list[str]()
    status, is_offered = _conclude(attempts, yes=yes)
    if not as_json and status != ExitStatus.ABSTAINED:
        if best.diff:
            output.say_diff(best.diff)
        else:
            output.note(best.decision.answer)
    try:
        if is_offered:
            is_right = None if yes else _verdict(best, is_seen=sys.stdout.isatty() and not as_json)
            try:
                if yes or is_right:
                    job.files.write(best.changes)
                    status, written = 0, sorted(best.changes)
                output.note(f"Changed {', '.join(written)}." if written else "Nothing was changed.")
            finally:
                _teach(best, is_right, router, setup)
    finally:
        if as_json:
            output.say_json(as_data(attempts, testing, written) | _findings(best))
    sys.exit(status)


def _with_room(agent: Agent, briefing: Briefing) -> Agent:
    """Ollama's own default context holds far less than a project's code."""
    if agent.num_ctx or not str(agent.model).startswith(OLLAMA):
        return agent
    tokens = (len(briefing.message.encode()) + briefing.most_on_request) // BYTES_A_TOKEN
    return agent.model_copy(update={"num_ctx": (tokens // _CONTEXT_STEP + 2) * _CONTEXT_STEP})


def _show_plan(briefing: Briefing, testing: Testing) -> None:
    output.note(f"Tests: {testing.test_command or ' '.join(testing.tests)}\n")
    rows = [
        (part.path, "all" if part.is_whole else "a part", f"{part.size:,}")
        for part in filter(None, [*briefing.parts, briefing.example])
    ]
    output.table(["file to send", "how much", "characters"], rows, stderr=True)
    if not briefing.parts:
        output.note("No file fits the report's words. Name a function or an error message, or give --file.")
    with_map = " and a map of other files" if briefing.map else ""
    output.note(f"\nWith the report{with_map}, that is {len(briefing.message):,} characters for each model.")
    if hidden := len(briefing.masks):
        output.note(f"Values that look like keys are hidden: {hidden}.")


def _show_costs(costs: Costs, of_follow_ups: Costs, router: Router) -> None:
    unknown = [agent for agent, cost in costs.items() if cost is None]
    if total := sum(filter(None, costs.values())):
        most = total + sum(filter(None, of_follow_ups.values()))
        output.note(f"It may cost about {dollars(total)}, or {dollars(most)} if all ask for more files.")
    elif not unknown:
        output.note("The replies cost nothing.")
    if unknown:
        output.note(f"The price of {', '.join(unknown)} is unknown.")
    if router.options["judges"]:
        output.note("The judges may be sent the same, and their cost comes on top.")


def _show(attempt: FixAttempt) -> None:
    def result(response: Response) -> str:
        return "-" if response.shadow else attempt.results[response.agent]

    output.note()
    show_responses(attempt.decision, "fix", result)
    _advise_on(attempt.decision.failures)
    for test in attempt.tests:
        passes = f"shows the bug. Fixes that pass it: {', '.join(test.passed_by) or 'none'}"
        verdict = f"doesn't count: {test.rejected}" if test.rejected else passes
        output.note(f"The test of {test.agent} {verdict}.")


def _advise_on(failures: Sequence[Failure]) -> None:
    if any(failure.cause == "too_long" for failure in failures):
        output.note("The code is too much for some models. Send less with --size.")


def _conclude(attempts: list[FixAttempt], *, yes: bool) -> tuple[int, bool]:
    """Say how it ended. Return the exit status so far, and whether the fix may be written."""
    attempt, decision = attempts[-1], attempts[-1].decision
    for warning in decision.warnings:
        output.note(warning)
    if attempt.failure is not None:
        # A model's test may itself be wrong, so a person can overrule it.
        if attempt.breaks_nothing and not (yes or decision.abstained):
            show_failure(attempts, ", but the tests may be wrong, and the best attempt breaks nothing")
            return ExitStatus.NO_ANSWER, True
        show_failure(attempts)
        return ExitStatus.NO_ANSWER, False
    if decision.abstained:
        output.note(f"\nAbstained. The best fix, by {decision.agent}, is {how_sure(decision)}.")
        output.note(attempt.basis)
        return ExitStatus.ABSTAINED, False
    output.note(f"\nThe fix of {decision.agent} wins, {how_sure(decision)}.\n{attempt.basis}\n")
    if yes and not attempt.is_supported:
        output.note("No test shows that it works, so --yes doesn't write it. `git apply` takes this diff:")
        return ExitStatus.NO_ANSWER, False
    return 0, True


def _verdict(attempt: FixAttempt, *, is_seen: bool) -> bool | None:
    if sys.stdin.isatty() and not is_seen:
        output.note(attempt.diff)
    return verdict_on(f"\nIs this fix right? A yes changes {', '.join(sorted(attempt.changes))}.")


def _teach(attempt: FixAttempt, is_right: bool | None, router: Router, setup: Setup) -> None:
    """With --yes nobody has looked, so that is no verdict."""
    if is_right is None:
        output.note(setup.how_to_teach(attempt.decision))
    else:
        router.feedback(attempt.decision.id, correct=is_right)
    if is_right and attempt.refuted:
        router.feedback(attempt.decision.id, outcomes=dict.fromkeys(attempt.refuted, False))


def _findings(attempt: FixAttempt) -> dict[str, Any]:
    return {"basis": attempt.basis, "sent": attempt.sent, "tests": [test._asdict() for test in attempt.tests]}
