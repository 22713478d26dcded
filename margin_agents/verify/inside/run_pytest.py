"""Run pytest, and count for ourselves: its exit status is 0 after `pytest.exit(returncode=0)` too."""

from __future__ import annotations

import functools
import inspect
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any


class Tally:
    """This pytest plugin counts the results."""

    def __init__(self, candidates: list[str]) -> None:
        self.candidates = set(map(Path, candidates))
        self.session: Any = None
        self.passed = self.failed = self.finished = self.skipped = 0
        self.failed_imports: list[str] = []

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    def pytest_collectreport(self, report: Any) -> None:
        self.failed += report.failed
        if report.skipped:
            self.skipped += 1
            self.failed += Path(report.longrepr[0]).resolve() in self.candidates

    def pytest_runtest_call(self, item: Any) -> None:
        if inspect.isroutine(getattr(item, "obj", None)):
            item.obj = failing_on_false(item.obj)

    def pytest_runtest_makereport(self, call: Any) -> None:
        # A candidate can't excuse itself from a test.
        if call.excinfo and call.excinfo.typename in ("Skipped", "SkipTest", "XFailed"):
            places = {Path(str(entry.path)).resolve() for entry in call.excinfo.traceback}
            self.failed += bool(self.candidates & places)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.failed += report.failed
        self.passed += report.passed and report.when == "call"
        self.skipped += report.skipped
        self.finished += report.when == "teardown"


def failing_on_false(test: Any) -> Any:
    """pytest only warns of a test that returns its comparison."""

    def check(result: object) -> None:
        if type(result).__name__ in ("bool", "bool_") and not result:
            raise AssertionError(f"{test.__name__} returned False")

    async def awaiting(*args: Any, **kwargs: Any) -> None:
        check(await test(*args, **kwargs))

    def calling(*args: Any, **kwargs: Any) -> Any:
        check(result := test(*args, **kwargs))
        return result

    return functools.wraps(test)(awaiting if inspect.iscoroutinefunction(test) else calling)


def watch_imports(tally: Tally) -> None:
    """Tests may skip themselves if an import fails, as with `importorskip`, and that would be a pass."""
    execute = SourceFileLoader.exec_module

    def watched(loader: Any, module: Any) -> None:
        try:
            execute(loader, module)
        except Exception as error:
            if Path(loader.path).resolve() in tally.candidates:
                tally.failed_imports.append(f"{loader.path} can't be imported: {error!r}")
            raise

    SourceFileLoader.exec_module = watched  # type: ignore[method-assign, assignment]


def run(job: dict[str, Any]) -> str:
    import pytest

    tally = Tally(job["candidates"])
    watch_imports(tally)
    options = ["-q", "--tb=short", "--maxfail=3", "--capture=no", "--color=no", "--disable-warnings"]
    pytest.main([*options, *job.get("options", ()), *job["arguments"]], plugins=[tally])
    if tally.skipped and tally.failed_imports:
        print(tally.failed_imports[0])
        return "failed"
    if tally.failed or not tally.session or tally.finished < tally.session.testscollected:
        return "failed"
    return "passed" if tally.passed else "empty"
