"""Grade code by the user's tests."""

import os
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.verify.project import Project, find_root
from margin_agents.verify.python.suite import plan_files, plan_script, split_node_id
from margin_agents.verify.sandbox.base import Run, Sandbox
from margin_agents.verify.sandbox.supervisor import Limits
from margin_agents.verify.workspace import DEFAULT_OUT, Workspace

# It leaves a mark when loaded, in whatever process, and has every name that the tests may ask for.
_STAND_IN = """
open(__file__ + ".loaded", "w").close()

def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    def missing(*args, **kwargs):
        raise NotImplementedError(name)
    return missing
"""
_BROKEN = re.compile(
    r"^E?\s*((ModuleNotFound|Syntax|Indentation|Tab)Error: |fixture '.*' not found)", re.MULTILINE
)
_KEPT_OUTPUT = 3000


@dataclass(frozen=True)
class Check:
    """How one candidate did."""

    passed: bool
    output: str
    """The end of what the tests printed, and the limit that stopped them if one did."""
    seconds: float


class CodeVerifier:
    """A verifier for `Router(verifier=...)` that runs tests on each answer, in a sandbox.

    `tests` are files, folders or pytest node ids; they run in a copy of their project, taken now, with the
    answer laid at `out`. Or give plain asserts or doctests as `source`, and no files are copied.

    >>> CodeVerifier(source="assert double(2) == 4").check("def double(x): return x + x").passed
    True
    """

    def __init__(
        self,
        tests: StrPath | Sequence[StrPath] = (),
        *,
        source: str | None = None,
        out: StrPath = DEFAULT_OUT,
        python: StrPath | None = None,
        sandbox: Sandbox | None = None,
        limits: Limits | None = None,
    ) -> None:
        given = [tests] if isinstance(tests, str | os.PathLike) else tests
        if bool(given) == (source is not None):
            raise InputError("Give the tests either as paths or as source=, for example 'test_slug.py'.")
        files = [split_node_id(os.fspath(test)) for test in given]
        project = Project(find_root(files[0][0]), [path for path, _ in files]) if files else None
        self._workspace = Workspace(project, out, python=python, sandbox=sandbox, limits=limits)
        self._source = source
        if source is None:
            self._jobs = plan_files(files, self._workspace)
        elif job := plan_script(source, "tests.py", self._workspace):
            self._jobs = [job]
        else:
            raise InputError("source= takes plain asserts or doctests. Put tests for pytest in a file.")
        self.sandbox = self._workspace.sandbox
        self._lock = threading.Lock()
        self._rehearsed = False

    def __call__(self, task: str, answer: str) -> bool:
        return self.check(answer).passed

    def check(self, code: str) -> Check:
        """Run the tests on `code`. If it is the tests or the sandbox that failed, raise instead."""
        self.rehearse()
        started = time.perf_counter()
        for job in self._jobs:
            run, _ = self._run(job, code)
            if run.result != "passed":
                break
        return Check(run.result == "passed", _ending(run), time.perf_counter() - started)

    def rehearse(self) -> None:
        """Run the tests once on a stand-in, and raise `InputError` if they could judge no code at all."""
        with self._lock:
            if self._rehearsed:
                return
            loaded = False
            for job in self._jobs:
                run, marked = self._run(job, _STAND_IN)
                loaded |= marked
                if run.exceeded and not marked:
                    raise InputError(
                        f"The tests reach a limit before they load {self._workspace.out}. "
                        f"Raise --time-limit or --memory-limit (in Python, limits=).\n{_ending(run)}"
                    )
                if run.result == "empty":
                    raise InputError(f"No test ran: none was found, or all were skipped.\n{_ending(run)}")
                if run.result != "passed" and _BROKEN.search(run.output):
                    raise InputError(
                        f"The tests fail whatever the code in {self._workspace.out} is. Mend them, or check "
                        f"--out (the file they import) and --python (their packages).\n{_ending(run)}"
                    )
            if not loaded:
                raise InputError(
                    f"The tests never load {self._workspace.out}, so they say nothing about the code. "
                    f"Have them import from {self._workspace.module}, or give the file that they import "
                    f"as --out (in Python, out=).\n{_ending(run)}".rstrip()
                )
            self._rehearsed = True

    def _run(self, job: dict[str, Any], code: str) -> tuple[Run, bool]:
        with self._workspace.holding(code) as copy:
            if self._source is not None and self._workspace.out.name != "tests.py":
                (copy / "tests.py").write_text(self._source, "utf-8")  # for the lines of a traceback
            run = self._workspace.run(copy, job)
            return run, os.path.lexists(f"{copy / self._workspace.out}.loaded")


def _ending(run: Run) -> str:
    output = run.output.strip()
    if len(output) > _KEPT_OUTPUT:
        output = "...\n" + output[-_KEPT_OUTPUT:]
    return f"{output}\n{run.problem or ''}".strip()
