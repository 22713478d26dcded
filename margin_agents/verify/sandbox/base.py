"""Run one job in a confined interpreter. A subclass says how it is confined."""

import contextlib
import marshal
import os
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from margin_agents._util.syntax import literal
from margin_agents.errors import MarginError
from margin_agents.verify.sandbox.disk import DiskUse
from margin_agents.verify.sandbox.interpreter import INSIDE, Interpreter
from margin_agents.verify.sandbox.supervisor import Limits, Supervisor, die_with_us

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_KEPT_OUTPUT = 3000
# More runs than cores would let a busy machine turn right answers into time-outs.
_turns = threading.BoundedSemaphore(max(2, CORES))


class SandboxError(MarginError):
    """There is no sandbox, or it didn't start. That says nothing about the code, and teaches nothing."""


@dataclass
class Launch:
    """This says how a process is about to be started."""

    command: list[str]
    job: dict[str, Any]
    scratch: Path
    """It may write only to this folder."""
    readable: Sequence[Path]
    descriptors: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    result: Any
    """The runner returned this. It is `None` if it never got that far."""
    output: str
    problem: str | None
    """This says why there is no result."""
    exceeded: bool = False
    """The problem is one of the limits."""

    @property
    def ending(self) -> str:
        output = self.output.strip()
        if len(output) > _KEPT_OUTPUT:
            output = "...\n" + output[-_KEPT_OUTPUT:]
        return f"{output}\n{self.problem or ''}".strip()


class Sandbox:
    """A sandbox confines the code that a model wrote. Get one from `find_sandbox`, which tries it first."""

    name: str

    def confine(self, launch: Launch, cleanup: contextlib.ExitStack) -> None:
        """Change `launch` so that the process is confined."""
        raise NotImplementedError

    def run(
        self,
        job: dict[str, Any],
        scratch: Path,
        interpreter: Interpreter,
        limits: Limits,
        *,
        folder: Path | None = None,
        readable: Sequence[Path] = (),
    ) -> Run:
        """Run `inside/<job["runner"]>.py` with `folder` as its working folder."""
        token = secrets.token_hex(8)
        path = [*interpreter.standard_library, *interpreter.site_packages]
        job = {"path": path, "child_path": [], **job, "token": token, "limits": limits.for_kernel()}
        command = [interpreter.executable, str(INSIDE / "launch.py")]
        launch = Launch(command, job, scratch, [*interpreter.readable, *readable])
        with _turns, contextlib.ExitStack() as cleanup:
            disk = DiskUse(scratch)
            try:
                self.confine(launch, cleanup)
                process, channel = _start(
                    launch, folder or scratch, _environment(scratch, interpreter), cleanup
                )
            except OSError as error:
                raise SandboxError(f"The sandbox ({self.name}) didn't start: {error}") from None
            supervisor = Supervisor(process, channel, limits, disk)
            try:
                excess = supervisor.watch(f"{token}('finished'".encode())
            finally:
                supervisor.stop()

        output = supervisor.output.decode(errors="replace")
        events = _events(supervisor.report.decode(errors="replace"), token)
        if "started" not in events:
            cause = output.strip()[-500:] or (
                f"it took {excess}" if excess else f"status {process.returncode}"
            )
            raise SandboxError(f"The sandbox ({self.name}) didn't start: {cause}")
        if excess:
            return Run(None, output, f"Stopped after {excess}.", exceeded=True)
        if "finished" not in events:
            return Run(None, output, f"The process ended early, with status {process.returncode}.")
        return Run(events["finished"], output, None)


class NoSandbox(Sandbox):
    """This runs code with all your rights. Only the scratch copy, clean environment and limits remain."""

    name = "none"

    def confine(self, launch: Launch, cleanup: contextlib.ExitStack) -> None:
        if os.name != "posix":
            raise SandboxError("Running generated code needs Linux or macOS. On Windows, run: wsl --install")


def _environment(scratch: Path, interpreter: Interpreter) -> dict[str, str]:
    return {
        "PATH": f"{Path(interpreter.executable).parent}:/usr/bin:/bin",
        "HOME": str(scratch / "tmp"),
        "TMPDIR": str(scratch / "tmp"),
        "USER": "sandbox",
        "PYTHONUSERBASE": interpreter.user_base,
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": "1",  # NumPy would reserve memory for a thread on every core
    }


def _start(
    launch: Launch, folder: Path, environment: dict[str, str], cleanup: contextlib.ExitStack
) -> tuple[subprocess.Popen[bytes], int]:
    """Return the process, and the pipe on which it reports."""
    with contextlib.ExitStack() as theirs:
        channel, their_channel = os.pipe()
        cleanup.callback(os.close, channel)
        theirs.callback(os.close, their_channel)
        their_lifeline, lifeline = os.pipe()
        cleanup.callback(os.close, lifeline)
        theirs.callback(os.close, their_lifeline)
        job = theirs.enter_context(tempfile.TemporaryFile(dir=launch.scratch))
        job.write(marshal.dumps({**launch.job, "channel": their_channel}, 4))
        job.seek(0)
        process = subprocess.Popen(
            launch.command,
            stdin=job,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
            pass_fds=[their_channel, their_lifeline, *launch.descriptors],
            start_new_session=True,
        )
        die_with_us(their_lifeline, process.pid)
    return cleanup.enter_context(process), channel


def _events(report: str, token: str) -> dict[str, Any]:
    """Read the launcher's lines. Without the token, a line is something that the candidate wrote."""
    events = {}
    for line in report.split("\n"):
        if line.startswith(token):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                event, value = literal(line.removeprefix(token))
                events[event] = value
    return events
