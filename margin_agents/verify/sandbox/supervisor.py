"""Watch one process and all that it starts, hold them to their limits, and leave none behind."""

import contextlib
import math
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from dataclasses import astuple, dataclass
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.verify.sandbox.disk import DiskUse

_MB = 2**20
_TICK = 0.1


@dataclass(frozen=True)
class Limits:
    """These limits say what one run may use. A run that needs more has failed."""

    seconds: float = 30
    """It may take this many seconds."""
    memory_mb: int = 2048
    """It may use this many megabytes of memory."""
    processes: int = 64
    """It may have this many processes."""
    output_mb: float = 4
    """It may print this many megabytes."""
    file_mb: int = 256
    """Each file that it writes may have this many megabytes."""
    disk_mb: int = 2048
    """All files that it writes may have this many megabytes together."""

    def __post_init__(self) -> None:
        if not all(isinstance(value, int | float) and 0 < value < 1e9 for value in astuple(self)):
            raise InputError(f"Every limit must be a number above 0 and below a billion: {self}")

    def for_kernel(self) -> dict[str, int]:
        """Give the limits on each process. They act at once, whereas the supervisor looks now and then."""
        limits = {
            "RLIMIT_CORE": 0,
            "RLIMIT_CPU": math.ceil(self.seconds * (os.cpu_count() or 1)) + 1,
            "RLIMIT_FSIZE": int(self.file_mb * _MB),
        }
        if sys.platform == "linux":
            # RLIMIT_NPROC counts every thread of the user, so it can only be a backstop.
            threads_now = int(Path("/proc/loadavg").read_text().split()[3].split("/")[1])
            limits["RLIMIT_NPROC"] = threads_now + int(self.processes) + 512
            limits["RLIMIT_DATA"] = int(self.memory_mb * _MB)
        return limits


class Supervisor:
    """This reads a process's output and report until `last_words` arrive, it ends, or it passes a limit."""

    def __init__(self, process: subprocess.Popen[bytes], channel: int, limits: Limits, disk: DiskUse) -> None:
        assert process.stdout
        self.output, self.report = bytearray(), bytearray()
        self._process, self._limits, self._disk = process, limits, disk
        self._pipes = selectors.DefaultSelector()
        self._pipes.register(process.stdout, selectors.EVENT_READ, self.output)
        self._pipes.register(channel, selectors.EVENT_READ, self.report)

    def watch(self, last_words: bytes) -> str | None:
        """Return the limit that was passed, if one was."""
        started = looked = time.monotonic()
        while not (last_words in self.report and self.report.endswith(b"\n")):
            self._read(_TICK)
            now = time.monotonic()
            if len(self.output) + len(self.report) > self._limits.output_mb * _MB:
                return f"more than {self._limits.output_mb:g} MB of output"
            if self._process.poll() is not None:
                break
            if now - started > self._limits.seconds:
                return f"more than {self._limits.seconds:g} s"
            if now - looked > _TICK:
                looked = now
                if excess := self._excess():
                    return excess
        return self._excess_on_disk(())

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says the latter of zombies
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        # The pipes close as the last process dies. Only without a sandbox can one outlast the group.
        deadline = time.monotonic() + 2
        while self._pipes.get_map() and time.monotonic() < deadline:
            self._read(_TICK)
        self._pipes.close()

    def _read(self, timeout: float) -> None:
        if not self._pipes.get_map():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
            return
        for pipe, _ in self._pipes.select(timeout):
            if not (chunk := os.read(pipe.fd, 2**16)):
                self._pipes.unregister(pipe.fd)
            elif len(pipe.data) <= self._limits.output_mb * _MB:
                pipe.data.extend(chunk)

    def _excess(self) -> str | None:
        import psutil

        # An orphan stays a descendant under bubblewrap, and stays in the process group under Landlock.
        members, memory = set(), 0
        with contextlib.suppress(psutil.Error):
            members = {child.pid for child in psutil.Process(self._process.pid).children(recursive=True)}
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if pid in members or os.getpgid(pid) == self._process.pid:
                    members.add(pid)
                    memory += psutil.Process(pid).memory_info().rss
        if len(members) > self._limits.processes:
            return f"more than {self._limits.processes} processes"
        if memory > self._limits.memory_mb * _MB:
            return f"more than {self._limits.memory_mb} MB of memory"
        return self._excess_on_disk(members)

    def _excess_on_disk(self, processes: Collection[int]) -> str | None:
        is_over = self._disk.is_over(self._limits.disk_mb * _MB, processes)
        return f"more than {self._limits.disk_mb} MB on disk" if is_over else None


def die_with_us(lifeline: int, group: int) -> None:
    """Have Linux kill a process group when a pipe's other end closes, as it does even if we are killed."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
