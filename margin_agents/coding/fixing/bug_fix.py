"""One bug report, from what is sent to the fix that is shown, over any number of rounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from margin_agents._util.threads import run_sync
from margin_agents.coding.attempt import Attempt
from margin_agents.coding.files import Files
from margin_agents.coding.finding.roles import TEST_NAME
from margin_agents.coding.fixing.briefing import Briefing
from margin_agents.coding.fixing.cross_testing import CrossTesting, Entry, Table
from margin_agents.coding.fixing.replies import Fixing
from margin_agents.coding.fixing.verdicts import basis_of, check_of, result_of
from margin_agents.coding.messages import Paths, listed
from margin_agents.pool import Pool, Request
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Decision, Response, voters
from margin_agents.router import Router
from margin_agents.verify import CodeVerifier
from margin_agents.verify.baseline import Baseline, NewTest

SUITE_SECONDS = 120
"""This is the default limit for one run, since a whole suite takes longer than one test."""
_COMPILED = (".c", ".cc", ".cpp", ".go", ".java", ".rs")

Costs = dict[str, float | None]
"""They go by agent, and `None` means unknown."""


class ModelTest(NamedTuple):
    """This is a test that an agent wrote."""

    agent: str
    path: str
    passed_by: list[str]
    """These agents' fixes pass it."""
    rejected: str | None
    """This says why it doesn't count."""


@dataclass(frozen=True, kw_only=True)
class FixAttempt(Attempt):
    """This is the `Attempt` that `Assistant.fix` returns.

    `decision.answer` is the fix alone, while `changes` and `diff` have the best test too.
    """

    basis: str
    """This says in words what the result rests on."""
    is_supported: bool
    """A test that failed without the fix passes with it."""
    breaks_nothing: bool
    """Its edits can be used, and no test of the project fails that passed before."""
    results: dict[str, str]
    """This says in a few words how each agent's fix did."""
    tests: list[ModelTest]
    """These are the tests that the models wrote."""
    sent: list[str]
    """The models saw all or part of these files."""
    refuted: list[str]
    """These agents' fixes fail the test in `changes`, so whoever accepts that test finds them wrong."""
    test: NewTest | None = field(repr=False)
    job: BugFix = field(repr=False, compare=False)

    @property
    def changes(self) -> dict[str, str | None]:
        return super().changes | ({self.test.path: self.test.text} if self.test else {})


class BugFix:
    """Making one reads the project. It runs no test and asks no model until `ask`."""

    def __init__(
        self, tests: CodeVerifier, report: str, *, file: Paths, context: Paths, size: int, prompts: Prompts
    ) -> None:
        self.baseline, self._prompts = Baseline(tests, report), prompts
        project = self.baseline.project
        self.briefing = briefing = Briefing(report, project, listed(file), listed(context), size, prompts)
        own_tests = _test_paths(tests, project.root, briefing.contents)
        self.files = Files(
            project.root, list(map(Path, briefing.named)), own_tests, snapshot=briefing.contents
        )
        self._kind = Fixing(briefing, self.files, self._faults)
        self._testing = CrossTesting(self.baseline, report, self._kind.candidates)
        self._earlier: list[Entry] = []
        self._latest = self._testing.table([])

    def costs(self, router: Router, more: int = 0) -> Costs:
        """Estimate what one reply of each agent costs, with `more` characters in the message."""
        pool = Pool(router.agents, prompts=self._prompts)
        run_sync(pool.prices(list(pool.backends)))
        request = Request([{"role": "user", "content": self.briefing.message + " " * more}], self._kind)
        estimates = {agent: task.meter.estimate for agent, task in pool.tasks(request, pool.backends).items()}
        return {agent.name: cost and cost * agent.calls for agent, cost in estimates.items()}

    def ask(self, router: Router) -> FixAttempt:
        # Whatever would spoil the round is found before a model is paid.
        self.baseline.before  # noqa: B018
        return self._round(router, self.briefing.message, None)

    def repair(self, router: Router, attempt: Attempt) -> FixAttempt:
        """The tests of earlier rounds go on counting."""
        reply = self._kind.candidates[attempt.decision.answer].reply
        message = self.briefing.for_repair(reply, attempt.failure or "")
        return self._round(router, message, attempt.scope_of_repairs)

    def _round(self, router: Router, message: str, scope: str | None) -> FixAttempt:
        def suite(_task: str, answer: str) -> bool | None:
            """A suite that passed before can show that a fix is wrong, but not that it is right."""
            if self._kind.candidates[answer].fault:
                return False
            effect = self._testing.effect(answer)
            if effect.holds:
                return True if effect.outcome.passed and self.baseline.fails else None
            return False if effect.refutes else None

        def models_tests(_task: str, answer: str) -> float | None:
            return self._latest.grade(answer)

        judges = [*router.options["judges"], models_tests]
        decision = router.ask(message, kind=self._kind, scope=scope, verifier=suite, judges=judges)
        table = self._table(voters(decision.responses))
        self._earlier = [entry._replace(answer=None) for entry in table.entries if entry.test in table.runs]
        return self._attempt(decision, table)

    def _table(self, responses: Sequence[Response]) -> Table:
        entries = [Entry(own.agent, own.answer, self._kind.test_in(own.text or "")) for own in responses]
        return self._testing.table([*entries, *self._earlier])

    def _faults(self, responses: Sequence[Response]) -> dict[str, int]:
        self._latest = self._table(responses)
        return self._latest.faults()

    def _attempt(self, decision: Decision, table: Table) -> FixAttempt:
        answers = {entry.agent: entry.answer for entry in table.entries if entry.answer}
        checks = {
            agent: check_of(answer, self._kind.candidates[answer].fault, table, self.baseline)
            for agent, answer in answers.items()
        }
        tests = [
            ModelTest(
                agent,
                test.path,
                [other for other, answer in answers.items() if test in table.passed(answer)],
                table.rejected.get(test),
            )
            for agent, test in dict.fromkeys((entry.agent, entry.test) for entry in table.entries)
            if test
        ]
        best = decision.answer
        # The suite has not yet run with the new test in it, and the two may clash.
        fitting = (test for test in table.best_tests(best) if self._testing.effect(best, test, None).holds)
        shown = next(fitting, None) if checks[decision.agent].passed else None
        failing = [answer for answer, run in table.runs[shown].items() if run.refutes] if shown else []
        return FixAttempt(
            decision,
            checks,
            self.briefing.message,
            self._kind,
            basis=basis_of(best, table, self.baseline),
            is_supported=table.is_sound(best)
            and bool(decision.verified or table.passed(best) or table.suite[best].mended),
            breaks_nothing=table.is_sound(best),
            tests=tests,
            sent=self.briefing.sent,
            results={agent: result_of(answer, table) for agent, answer in answers.items()},
            refuted=[agent for agent, answer in answers.items() if answer in failing],
            test=shown,
            job=self,
        )


def _test_paths(tests: CodeVerifier, root: Path, contents: Mapping[str, bytes]) -> list[Path]:
    """No fix may change the tests. A command also names code, in a folder or as a file to compile."""
    if tests.command:
        return [path for path in tests.paths if path.is_file() and path.suffix not in _COMPILED]
    by_name = [root / name for name in contents if TEST_NAME.search(name)]
    return [path for path in tests.paths if not any(path in test.parents for test in by_name)]
