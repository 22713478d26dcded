"""The three kinds of isolation, and the trial that one must pass before it is used."""

import json
import os
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.verify.sandbox.base import Launch, Sandbox, SandboxError
from margin_agents.verify.sandbox.interpreter import find_interpreter
from margin_agents.verify.sandbox.scratch import scratch_folder
from margin_agents.verify.sandbox.supervisor import Limits

_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class Bubblewrap(Sandbox):
    """This makes new namespaces, in which nothing else of the machine exists."""

    name = "bubblewrap"

    def confine(self, launch: Launch, cleanup: ExitStack) -> None:
        try:
            from margin_agents.verify.sandbox.syscalls import hidden_memory_filter
        except (ImportError, RuntimeError) as error:  # the latter if there is no libseccomp
            raise SandboxError(str(error)) from None
        scratch, rules = str(launch.scratch), cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        os.pwrite(rules.fileno(), hidden_memory_filter(), 0)
        launch.descriptors.append(rules.fileno())
        launch.command[:0] = [
            _program("bwrap"),
            *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--seccomp", str(rules.fileno())),
            *("--proc", "/proc", "--dev", "/dev", "--bind", f"{scratch}/tmp", "/dev/shm"),
            *_mounts(tuple(launch.readable)),
            *("--bind", scratch, scratch),
            *("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--"),
        ]


class Landlock(Sandbox):
    """This uses the kernel's rules on files, and a seccomp filter for the rest, without namespaces."""

    name = "landlock"

    def confine(self, launch: Launch, cleanup: ExitStack) -> None:
        try:
            from landlockpy import AccessFS, Ruleset, Scope, abi_version

            from margin_agents.verify.sandbox.syscalls import syscall_filter
        except (ImportError, RuntimeError) as error:  # the latter if there is no libseccomp
            raise SandboxError(str(error)) from None
        if abi_version() < 3:  # before that, any file could be truncated
            raise SandboxError("it needs Linux 6.2 or newer, with Landlock switched on")

        rules = cleanup.enter_context(Ruleset(scoped=Scope.SIGNAL))
        read = AccessFS.READ_FILE | AccessFS.EXECUTE
        for path in launch.readable:
            rules.allow_path(path, read | AccessFS.READ_DIR if path.is_dir() else read)
        for device in _DEVICES:
            rules.allow_path(device, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        rules.allow_path(launch.scratch, rules.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
        launch.descriptors.append(rules.fileno())
        launch.job["landlock"] = (rules.fileno(), syscall_filter(signals=abi_version() >= 6))


class SandboxExec(Sandbox):
    """This is the sandbox of macOS. The profile has never been run on a Mac, so the name says so."""

    name = "sandbox-exec (untried)"

    def confine(self, launch: Launch, cleanup: ExitStack) -> None:
        def under(*paths: Path | str) -> str:
            return " ".join(
                f"(subpath {json.dumps(str(Path(p).resolve()), ensure_ascii=False)})" for p in paths
            )

        system = under("/System/Library", "/System/Volumes/Preboot", "/private/var/db/timezone")
        profile = f"""(version 1) (deny default)
            (allow process-fork process-exec sysctl-read file-read-metadata)
            (allow signal (target same-sandbox))
            (allow file-read* (literal "/") {system} {under(*launch.readable)})
            (allow file-read* file-write* {under(launch.scratch, *_DEVICES)})"""
        launch.command[:0] = [_program("sandbox-exec"), "-p", profile]


_SANDBOXES = {"bubblewrap": Bubblewrap, "landlock": Landlock, "sandbox-exec": SandboxExec}
_BY_PLATFORM = {"linux": ["bubblewrap", "landlock"], "darwin": ["sandbox-exec"]}


@cache
def find_sandbox(name: str | None = None) -> Sandbox:
    """Return the first sandbox that works here, or the named one. If none does, raise `SandboxError`."""
    if name is not None and name not in _SANDBOXES:
        raise InputError(f"There is no sandbox called {name!r}. Choose from: {', '.join(_SANDBOXES)}.")
    causes = ""
    for choice in [name] if name else _BY_PLATFORM.get(sys.platform, []):
        try:
            return tried(_SANDBOXES[choice]())
        except SandboxError as error:
            causes += f"\n  {choice}: {error}"
    remedy = {
        "linux": "Install bubblewrap: sudo apt install bubblewrap (or: sudo dnf install bubblewrap)",
        "win32": "Work under Linux: wsl --install",
    }.get(sys.platform, "Work in a Linux container or virtual machine, after: apt install bubblewrap")
    raise SandboxError(f"No sandbox works here, so no generated code is run.{causes}\n{remedy}")


def tried(sandbox: Sandbox) -> Sandbox:
    """Return the sandbox once it has blocked a read, a write and a connection to a listener of ours."""
    with scratch_folder() as scratch, scratch_folder() as outside, ExitStack() as cleanup:
        try:
            listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        except OSError as error:
            raise SandboxError(f"it can't be tried without a loopback port ({error})") from None
        file = outside / "file"
        file.touch()
        job = {"runner": "run_trial", "file": str(file), "port": listener.getsockname()[1]}
        run = sandbox.run(job, scratch, find_interpreter(), Limits())
    if run.result != []:
        raise SandboxError(run.problem or f"it allowed {' and '.join(run.result)}")
    return sandbox


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise SandboxError(f"{name} is not installed")


@lru_cache(maxsize=16)
def _mounts(readable: tuple[Path, ...]) -> list[str]:
    """Bind each real path once, and rebuild the symbolic links that lead there, such as /lib."""
    arguments: list[str] = []
    present: list[Path] = []
    for path in sorted({*readable, *(path.resolve() for path in readable)}):
        if not any(map(path.is_relative_to, present)):
            present.append(path)
            real = path.resolve()
            arguments += ["--ro-bind" if real == path else "--symlink", str(real), str(path)]
    return arguments
