"""Tests in any language, as a shell command whose exit status is the result."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.verify.changes import Changes
from margin_agents.verify.sandbox.base import Run, SandboxError
from margin_agents.verify.toolchains import find_toolchain
from margin_agents.verify.workspace import Workspace

CANNOT_START = (126, 127)
_CANNOT_RUN = re.compile(
    r"""Missing\ script | Could\ not\ read\ package\.json | no\ test\ specified | ENOTCACHED
    | requireStack:\ \[\] | ^Could\ not\ find\ ' | Cannot\ find\ (?:module|package)\ '[^./]
    | No\ module\ named\ '?pytest | can't\ open\ file
    | No\ rule\ to\ make\ target\ '[^'.]+'\. | No\ targets\ specified | \]\ Error\ 12[67]
    | could\ not\ find\ `Cargo\.toml` | no\ matching\ package\ named | --offline | rustup\ could\ not
    | go\.mod\ file\ not\ found | GOPROXY=off | ^(?:/bin/)?(?:ba)?sh:\ .*(?:not\ found|Syntax
      |cannot\ open)""",
    re.M | re.X,
)


class Command:
    def __init__(self, text: str, workspace: Workspace, readable: Sequence[Path]) -> None:
        assert workspace.project
        self.text, self._workspace = text, workspace
        self._toolchain = find_toolchain(text, workspace.project.root)
        self.readable = [*self._toolchain.readable, *workspace.project.dependencies, *readable]

    @property
    def paths(self) -> list[Path]:
        """The command names these files and folders, among them any source file that it compiles."""
        return [
            Path(word).resolve() for word in re.findall(r"[\w./@+-]{1,200}", self.text) if Path(word).exists()
        ]

    def run(self, changes: Changes, environment: Mapping[str, str] | None = None) -> Run:
        """The result is the exit status. What the untouched project builds is kept for later runs."""
        with self._workspace.holding(changes, keep=not changes) as copy:
            for name, target in self._toolchain.in_home.items():
                (link := copy.parent / "tmp" / name).parent.mkdir(exist_ok=True)
                with suppress(FileExistsError):
                    link.symlink_to(target)
            job = {
                "runner": "run_command",
                "command": self.text,
                "environment": self._environment() | dict(environment or {}),
            }
            run = self._workspace.run(copy, job, self.readable)
        if self._workspace.sandbox.name == "landlock" and re.search(r"\./\S+: Permission denied", run.output):
            raise SandboxError("Under Landlock a newly compiled program can't be run. Install bubblewrap.")
        return run

    def check_can_run(self, run: Run) -> None:
        """Raise `InputError` if it couldn't even start, since every candidate would be learned as wrong."""
        if run.exceeded:
            advice = (
                "Raise --time-limit, --memory-limit or --disk-limit (in Python, limits=), or run fewer tests."
            )
        elif run.result != 0 and (run.result in (None, *CANNOT_START) or _CANNOT_RUN.search(run.output)):
            advice = (
                "Check that it works in this folder with no network, and that its packages are installed. "
                "If it needs files from elsewhere, add --allow-read PATH (in Python, readable=)."
            )
        else:
            return
        raise InputError(f"The test command can't run on the untouched project. {advice}\n{run.ending}")

    def _environment(self) -> dict[str, str]:
        """A Python in the command is the one that was chosen, and not the first on the user's path."""
        python, environment = Path(self._workspace.interpreter.executable).parent, self._toolchain.environment
        folders = [environment["PATH"], "/usr/bin", "/bin"]
        folders.insert(0 if (python.parent / "pyvenv.cfg").exists() else 1, str(python))
        return environment | {"PATH": os.pathsep.join(filter(None, folders))}
