"""Run pytest, and count for ourselves: its exit status is 0 after `pytest.exit(returncode=0)` too."""

from __future__ import annotations

from pathlib import Path
from typing import Any


class Tally:
    """A pytest plugin."""

    def __init__(self, candidate: str) -> None:
        self.candidate = Path(candidate)
        self.session: Any = None
        self.passed = self.failed = self.finished = 0

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    def pytest_collectreport(self, report: Any) -> None:
        self.failed += report.failed
        if report.skipped:
            self.failed += Path(report.longrepr[0]).resolve() == self.candidate

    def pytest_runtest_makereport(self, call: Any) -> None:
        # A candidate can't excuse itself from a test.
        if call.excinfo and call.excinfo.typename in ("Skipped", "SkipTest", "XFailed"):
            places = {Path(str(entry.path)).resolve() for entry in call.excinfo.traceback}
            self.failed += self.candidate in places

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.failed += report.failed
        self.passed += report.passed and report.when == "call"
        self.finished += report.when == "teardown"


def run(job: dict[str, Any]) -> str:
    import pytest

    tally = Tally(job["out"])
    options = ["-q", "--tb=short", "--maxfail=3", "--capture=no", "--color=no", "--disable-warnings"]
    pytest.main([*options, *job["arguments"]], plugins=[tally])
    if tally.failed or not tally.session or tally.finished < tally.session.testscollected:
        return "failed"
    return "passed" if tally.passed else "empty"
