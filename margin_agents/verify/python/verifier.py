"""Grade code by the user's tests."""

import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from margin_agents._util.paths import StrPath, expanded
from margin_agents.errors import InputError
from margin_agents.verify.changes import Changes
from margin_agents.verify.command import Command
from margin_agents.verify.exits import early_exit
from margin_agents.verify.obstacles import Obstacle, obstacle_in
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


@dataclass(frozen=True)
class Check:
    """A check says how one candidate did in the tests."""

    passed: bool
    """The tests passed."""
    output: str
    """This is the end of what the tests printed, with the limit that stopped them if one did."""
    seconds: float
    """The tests took this long."""
    teaches: bool = True
    """This is false if the result may not be the code's own doing, as when the tests need the network."""

    @property
    def grade(self) -> bool | None:
        return self.passed if self.teaches else None


class CodeVerifier:
    """This verifier runs tests on each answer, in a sandbox. Give it to a `Router` or an `Assistant`.

    >>> CodeVerifier(source="assert double(2) == 4").check("def double(x): return x + x").passed
    True

    Args:
        tests: These files, folders or pytest node ids run in a copy of their project, which is taken now.
        source: These asserts or doctests run in place of `tests`, and no files are copied.
        command: This shell command runs in place of `tests`, in a copy of the working folder's project.
        out: The answer is put at this path for the tests to find.
        python: This interpreter or virtual environment runs the code.
        sandbox: The code runs in this sandbox. The default is the one that `find_sandbox` returns.
        limits: A run that exceeds these `Limits` has failed.
        readable: The code may also read these files and folders.
    """

    def __init__(
        self,
        tests: StrPath | Sequence[StrPath] = (),
        *,
        source: str | None = None,
        command: str | None = None,
        out: StrPath = DEFAULT_OUT,
        python: StrPath | None = None,
        sandbox: Sandbox | None = None,
        limits: Limits | None = None,
        readable: Sequence[StrPath] = (),
    ) -> None:
        given = [tests] if isinstance(tests, str | os.PathLike) else tests
        if [bool(given), source is not None, bool(command and command.strip())].count(True) != 1:
            raise InputError(
                "Give the tests either as paths or as source= or command=, for example 'test_slug.py'."
            )
        files = [split_node_id(os.fspath(test)) for test in given]
        self.readable = list(map(_existing, readable))
        project = _project([path for path, _ in files], self.readable) if source is None else None
        self.workspace = Workspace(
            project, out, python=python, sandbox=sandbox, limits=limits, for_command=bool(command)
        )
        self._source, self.jobs = source, []
        self.command = Command(command, self.workspace, self.readable) if command else None
        if files:
            self.jobs = plan_files(files, self.workspace)
        elif source is not None and (job := plan_script(source, "tests.py", self.workspace)):
            self.jobs = [job]
        elif not command:
            raise InputError("source= takes plain asserts or doctests. Put tests for pytest in a file.")
        self.sandbox, self.root = self.workspace.sandbox, project.root if project else None
        self.place: dict[str, Any] = {"python": python, "sandbox": self.sandbox, "limits": limits}
        """With these options, other code runs as the tests do."""
        self.anew = partial(
            CodeVerifier, given, source=source, command=command, out=out, readable=readable, **self.place
        )
        """It makes the same verifier for the project as it is by then."""
        self.out = None if out == DEFAULT_OUT else Path(out)
        self.paths = self.command.paths if self.command else [path for path, _ in files]
        """These hold the tests."""
        self.passes_untouched = False
        """A rehearsal found that the tests pass already, so they can't tell a fix from no change."""
        self._lock = threading.Lock()
        self._rehearsed_on: Changes | None = None

    def __call__(self, task: str, answer: str) -> bool | None:
        grade = self.check(answer).grade
        return None if self.passes_untouched else grade

    def check(self, code: str | Mapping[Any, str | None], *, main: Path | None = None) -> Check:
        """Run the tests on some code, and return a `Check`.

        `code` is the text for `out`, or a dict of texts by path, of which `main` stands for `out`. A text of
        `None` deletes its file. If the tests themselves or the sandbox are at fault, this raises.
        """
        changes = {self.workspace.out: code} if isinstance(code, str) else self._placed(code, main)
        if self._rehearsed_on is None:
            self.rehearse(() if isinstance(code, str) else list(map(Path, code)))
        started = time.perf_counter()
        passed, run = self._try(changes)
        status = f"Exit status {run.result}." * bool(self.command and run.result)
        doubt = self._doubt_of_pass(changes) if passed else self._doubt_of_failure(run, changes)
        output = "\n".join(filter(None, [run.ending, status, doubt]))
        return Check(passed and not doubt, output, time.perf_counter() - started, teaches=not doubt)

    def rehearse(
        self, files: Sequence[Path] = (), task: str = "", untouched: Mapping[Path, str] | None = None
    ) -> bool:
        """Say whether the tests can prove a change to these files, which they can't if they pass already.

        `untouched` is the text that each starts from, if the project's copy may have another. Raises
        `InputError` if the tests could judge no change at all.
        """
        main = files[0].resolve() if len(files) == 1 else None
        project = self.workspace.project
        placed = self._placed(untouched or {}, main)
        start = {path: text for path, text in placed.items() if not project or text != project.text(path)}
        with self._lock:
            if start != self._rehearsed_on:
                passed, run = self._try(start) if project or start else (False, None)
                obstacle = run and not passed and self.obstacle(run, [self.workspace.out, *placed])
                if run and obstacle and obstacle.is_certain:
                    raise InputError(f"{obstacle.reason}\n{run.ending}")
                if self.command and run:
                    self.command.check_can_run(run)
                elif self._rehearsed_on is None:
                    self._rehearse_on_stand_ins(files, task)
                self.passes_untouched, self._rehearsed_on = passed, start
            return not self.passes_untouched

    def close(self) -> None:
        """Remove the scratch copy now, rather than when this is collected."""
        self.workspace.copies.close()

    def _try(self, changes: Changes) -> tuple[bool, Run]:
        if self.command:
            run = self.command.run(changes)
            return run.result == 0, run
        for job in self.jobs:
            run, _ = self.run_job(job, changes)
            if run.result != "passed":
                break
        return run.result == "passed", run

    def _doubt_of_pass(self, changes: Changes) -> str | None:
        """Python's runners report that they reached their end. A command has only its exit status."""
        project = self.workspace.project
        if not (self.command and project):
            return None
        return early_exit(changes, project.find, lambda variant: self._try(variant)[0])

    def _doubt_of_failure(self, run: Run, changes: Changes) -> str | None:
        obstacle = self.obstacle(run, list(changes))
        return obstacle and f"{obstacle.reason} So nothing is learned from this failure."

    def obstacle(self, run: Run, changed: Sequence[Path]) -> Obstacle | None:
        readable = [*self.workspace.interpreter.readable, *(self.command.readable if self.command else ())]
        return obstacle_in(run.output, self.workspace.project, [*readable, *self.readable], changed)

    def _rehearse_on_stand_ins(self, files: Sequence[Path], task: str) -> None:
        workspace, main = self.workspace, files[0].resolve() if len(files) == 1 else None
        modules = [path for path in files if path.suffix == ".py"]
        stand_ins = (
            self._placed(dict.fromkeys(modules, _STAND_IN), main) if files else {workspace.out: _STAND_IN}
        )
        names, loaded = " or ".join(map(str, stand_ins)), len(modules) < len(files)
        for job in self.jobs:
            run, marked = self.run_job(job, stand_ins)
            is_to_be_made = self._lacks_a_new_module(run, task, editing=bool(files))
            loaded |= marked or is_to_be_made
            if run.exceeded and not marked:
                raise InputError(
                    f"The tests reach a limit before they load {names}. "
                    f"Raise --time-limit or --memory-limit (in Python, limits=).\n{run.ending}"
                )
            if not marked and run.result != "passed" and (obstacle := self.obstacle(run, list(stand_ins))):
                raise InputError(f"The tests fail before they load {names}. {obstacle.reason}\n{run.ending}")
            if run.result == "empty":
                raise InputError(f"No test ran: none was found, or all were skipped.\n{run.ending}")
            if run.result != "passed" and _BROKEN.search(run.output) and not is_to_be_made:
                raise InputError(
                    f"The tests fail whatever the code in {names} is. Mend them, or check "
                    f"--out (the file they import) and --python (their packages).\n{run.ending}"
                )
        if not loaded:
            raise InputError(
                f"The tests never load {names}, so they say nothing about the code. "
                f"Have them import from {workspace.module}, or give the file that they import "
                f"as --out (in Python, out=).\n{run.ending}".rstrip()
            )

    def _lacks_a_new_module(self, run: Run, task: str, *, editing: bool) -> bool:
        """A new module is one that the task spells out, or that would lie in a package which exists."""
        missing = re.findall(r"No module named '([\w.]+)'", run.output)
        spelt = (
            f"{name.rpartition('.')[2]}.py" in task or ("." in name and (editing or name in task))
            for name in missing
        )
        return bool(missing) and self.root is not None and all(spelt)

    def _placed(self, texts: Mapping[Any, str | None], main: Path | None) -> Changes:
        workspace, placed = self.workspace, {}
        for given, text in texts.items():
            inner = workspace.relative(path := Path(given).resolve())
            if path == main and path.suffix == workspace.out.suffix and (self.out or not self.command):
                placed[workspace.out] = text
                if self.out or not inner:
                    continue
            placed[inner or Path(os.path.relpath(path))] = text
        return placed

    def run_job(self, job: dict[str, Any], changes: Changes) -> tuple[Run, bool]:
        with self.workspace.holding(changes) as copy:
            if self._source is not None and self.workspace.out.name != "tests.py":
                (copy / "tests.py").write_text(self._source, "utf-8")  # for the lines of a traceback
            candidates = [str(copy / path) for path in changes]
            run = self.workspace.run(copy, job | {"candidates": candidates}, self.readable)
            return run, any(os.path.lexists(f"{path}.loaded") for path in candidates)


def _project(tests: list[Path], readable: list[Path]) -> Project:
    """Copy the project of these tests. Without any, copy the one around the working folder, for a command."""
    root = find_root(tests[0] if tests else Path.cwd())
    if not tests and Path.home().resolve().is_relative_to(root):
        raise InputError("A test command runs in a copy of the project. Start it in the project's folder.")
    allowed = [path for path in map(Path.resolve, readable) if path.is_relative_to(root)]
    project = Project(root, [*tests, *allowed])
    if not tests:
        project.link_dependencies()
    for path in allowed:
        project.link_folder(path)
    return project


def _existing(path: StrPath) -> Path:
    if not expanded(path).exists():
        raise InputError(f"{path} can't be made readable, since it doesn't exist. Check the path.")
    return expanded(path).absolute()
