"""Say how a fix did: to the models for a repair, and to the user."""

from margin_agents.coding.fixing.cross_testing import Table
from margin_agents.coding.messages import fenced
from margin_agents.verify import Check
from margin_agents.verify.baseline import Baseline


def check_of(answer: str, fault: str | None, table: Table, baseline: Baseline) -> Check:
    """A fix fails if it breaks the suite, or if tests fail without it and it makes none of them pass."""
    if fault:
        return Check(False, fault, 0)
    suite, runs = table.suite[answer], {test: own[answer] for test, own in table.runs.items()}
    seconds = suite.seconds + sum(run.seconds for run in runs.values())
    if not suite.holds:
        return Check(
            False, f"{_suite(answer, table, baseline)}\n{suite.output}", seconds, teaches=not suite.doubt
        )
    if table.passed(answer) or suite.mended or (baseline.fails and suite.outcome.passed):
        return Check(True, suite.output, seconds)
    outputs = [
        f"{test.path} still fails:\n{fenced(test.text[:3000])}\n{run.output}" for test, run in runs.items()
    ][:2]
    if baseline.fails:
        outputs.append(f"The project's suite still fails:\n{suite.output}")
    return Check(not outputs, "\n\n".join(outputs) or suite.output, seconds, teaches=False)


def result_of(answer: str, table: Table) -> str:
    if not table.is_sound(answer):
        return "fails the suite" if answer in table.suite else "unusable"
    tests = (
        f"passes {len(table.passed(answer))} of {len(table.runs)} new tests"
        if table.runs
        else "breaks nothing"
    )
    return f"{tests}, mends {len(mended)}" if (mended := table.suite[answer].mended) else tests


def basis_of(answer: str, table: Table, baseline: Baseline) -> str:
    if answer not in table.suite:
        return "Its edits can't be used, so it was not tested."
    if not table.runs:
        return f"{_suite(answer, table, baseline)} No model wrote a test that shows the bug."
    passed = table.passed(answer)
    others = sum(not table.is_own(test, answer) for test in passed)
    whose = f", {others} of them by another agent" if others else ", and that is its own" if passed else ""
    return (
        f"{_suite(answer, table, baseline)} Of the models' tests that show the bug, it passes "
        f"{len(passed)} of {len(table.runs)}{whose}. Such tests are evidence, and no proof."
    )


def _suite(answer: str, table: Table, baseline: Baseline) -> str:
    effect = table.suite[answer]
    if not effect.holds:
        if not baseline.tells_new_failures:
            return "The project's suite fails with it and without it, and doesn't name the tests that fail."
        return "It breaks tests of the project that passed before."
    if baseline.before.is_empty:
        return "The project has no tests of its own."
    if not baseline.fails:
        return "The project's suite passes with it, as it did before."
    if effect.outcome.passed:
        return "The project's suite failed before, and passes with it."
    return (
        f"It breaks none of the project's tests. Of the {len(baseline.before.failed)} that failed before, "
        f"it mends {len(effect.mended)}."
    )
