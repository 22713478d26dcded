"""A project's tests as they stand before a change, by which a change or a new test is judged."""

import re
import time
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from margin_agents.errors import InputError
from margin_agents.verify import runners
from margin_agents.verify.changes import Changes
from margin_agents.verify.command import Command
from margin_agents.verify.exits import early_exit
from margin_agents.verify.failures import failed_tests
from margin_agents.verify.python.verifier import CodeVerifier
from margin_agents.verify.sandbox.base import Run

_NO_TESTS = 5
"""This is the exit status of pytest and of unittest if they find none."""
_SOME_PASSED = re.compile(r"\b[1-9]\d* passed\b")


class NewTest(NamedTuple):
    path: str
    """This is relative to the project's root."""
    text: str


class Outcome(NamedTuple):
    """An outcome says how a run of tests went."""

    passed: bool
    failed: Counter[str]
    """These are the tests that failed, as far as the output names them."""
    run: Run
    is_empty: bool = False
    """No test was found."""


class Effect(NamedTuple):
    """An effect is what a change does to the tests that were run."""

    holds: bool
    """No test fails that passed before."""
    mended: frozenset[str]
    """These tests failed before, and no longer do."""
    outcome: Outcome
    seconds: float
    doubt: str | None = None
    """This says why the result may not be the change's own doing."""

    @property
    def refutes(self) -> bool:
        return not (self.holds or self.doubt)

    @property
    def output(self) -> str:
        return "\n".join(filter(None, [self.outcome.run.ending, self.doubt]))


class Baseline:
    """Real suites often have a few tests that fail anyway, so a run is compared by which tests fail."""

    def __init__(self, tests: CodeVerifier, report: str) -> None:
        if not (project := tests.workspace.project):
            raise InputError(
                "A fix needs the project's tests. Give CodeVerifier paths or command=, not source=."
            )
        self.project, self._tests, self._report = project, tests, report
        self._commands: dict[str, Command] = {}
        self._flaky = Counter[str]()

    @cached_property
    def before(self) -> Outcome:
        """Run the untouched suite. Raise `InputError` if it can't run, since it would judge nothing."""
        outcome = self._run({}, None)
        run = outcome.run
        if outcome.passed or outcome.is_empty:
            return outcome
        if not (outcome.failed and _SOME_PASSED.search(run.output)) or run.exceeded:
            self._check_can_run(run)
        # A test that fails only now and then would pass for proof of any fix.
        again = self._run({}, None)
        steady = outcome.failed & again.failed
        self._flaky = (outcome.failed | again.failed) - steady
        return again._replace(failed=steady, passed=again.passed or bool(self._flaky and not steady))

    @property
    def fails(self) -> bool:
        return not (self.before.passed or self.before.is_empty)

    @property
    def tells_new_failures(self) -> bool:
        return not self.fails or bool(self.before.failed)

    def effect_of(self, changes: Changes, test: NewTest | None = None, command: str | None = None) -> Effect:
        """Run the suite on the changes, with the new test if there is one. A `command` runs in its place."""
        started, added = time.perf_counter(), {Path(test.path): test.text} if test else {}
        is_whole = command is None

        def holds(outcome: Outcome) -> bool:
            if outcome.is_empty:  # Plain asserts run when their file is loaded.
                return not is_whole or self.before.is_empty
            if outcome.passed or outcome.run.exceeded:
                return outcome.passed
            if is_whole:
                return bool(outcome.failed) and outcome.failed <= self.before.failed + self._flaky
            # One file alone misses a threshold of coverage.
            return not outcome.failed and bool(_SOME_PASSED.search(outcome.run.output))

        outcome = self._run({**changes, **added}, command)
        held, doubt = holds(outcome), None
        if held:
            doubt = early_exit(
                changes, self.project.find, lambda variant: holds(self._run({**variant, **added}, command))
            )
        elif obstacle := self._tests.obstacle(outcome.run, [*changes, *added]):
            # What the untouched suite runs into anyway doesn't excuse a further failure.
            is_old = is_whole and obstacle == self._tests.obstacle(self.before.run, [])
            doubt = None if is_old else obstacle.reason
        held = held and not doubt
        mended = frozenset(self.before.failed - outcome.failed if held and is_whole else ())
        return Effect(held, mended, outcome, time.perf_counter() - started, doubt)

    def commands_for(self, test: NewTest) -> list[str | None]:
        """List the ways to run a new test, with the project's own first. `None` is the whole suite."""
        workspace, own, path = self._tests.workspace, self._tests.command, Path(test.path)
        python = workspace.interpreter
        usual = runners.by_ending(path, workspace.folder, python.executable, has_pytest=python.has_pytest)
        if not own:
            return [*usual]
        narrowed = runners.narrowed(own.text, path, self.project, workspace.folder)
        return [narrowed] if narrowed else [None, *usual]

    def _run(self, changes: Changes, text: str | None) -> Outcome:
        command = self._command(text) if text else self._tests.command
        if not command:
            return self._run_jobs(changes)
        run = command.run(changes, {"PYTEST_ADDOPTS": " ".join(runners.PYTEST_OPTIONS)})
        is_empty = run.result == _NO_TESTS and bool(re.search("pytest|unittest", command.text))
        return Outcome(run.result == 0, failed_tests(run.output) if run.result else Counter(), run, is_empty)

    def _run_jobs(self, changes: Changes) -> Outcome:
        failed, runs = Counter[str](), []
        for job in self._tests.jobs:
            run, _ = self._tests.run_job(job | {"options": runners.PYTEST_OPTIONS}, changes)
            runs.append(run)
            if run.result not in ("passed", "empty"):
                if not (names := failed_tests(run.output)) or run.result is None:
                    return Outcome(False, Counter(), run)
                failed += names
        results = {run.result for run in runs}
        shown = next((run for run in runs if run.result == "failed"), runs[-1])
        return Outcome(not failed and "passed" in results, failed, shown, results == {"empty"})

    def _command(self, text: str) -> Command:
        if text not in self._commands:
            self._commands[text] = Command(text, self._tests.workspace, self._tests.readable)
        return self._commands[text]

    def _check_can_run(self, run: Run) -> None:
        obstacle = self._tests.obstacle(run, [])
        if obstacle and obstacle.is_certain:
            raise InputError(obstacle.reason)
        if self._tests.command:
            self._tests.command.check_can_run(run)
        elif run.exceeded:
            raise InputError(
                "The tests reach a limit on the untouched project. Raise --time-limit or --memory-limit "
                f"(in Python, limits=), or run fewer tests.\n{run.ending}"
            )
        for module in re.findall(r"No module named '([\w.]+)'", run.output):
            if module not in self._report:
                raise InputError(
                    f"The tests can't import {module}. Install it, or pick the project's interpreter with "
                    f"--python (in Python, python=).\n{run.ending}"
                )
