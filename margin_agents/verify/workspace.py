"""Where a candidate runs: a scratch copy of the project, with its files in their places."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.verify.changes import Changes, renames_in
from margin_agents.verify.copies import Copies
from margin_agents.verify.project import Project
from margin_agents.verify.sandbox.base import CORES, Run, Sandbox
from margin_agents.verify.sandbox.interpreter import find_interpreter
from margin_agents.verify.sandbox.isolation import find_sandbox
from margin_agents.verify.sandbox.scratch import remove
from margin_agents.verify.sandbox.supervisor import Limits

T = TypeVar("T")
DEFAULT_OUT = "solution.py"


class Workspace:
    """Without a project, or if `out` lies outside it, the candidate is laid in the working folder."""

    def __init__(
        self,
        project: Project | None = None,
        out: StrPath = DEFAULT_OUT,
        *,
        python: StrPath | None = None,
        sandbox: Sandbox | None = None,
        limits: Limits | None = None,
        for_command: bool = False,
    ) -> None:
        out = Path(out).resolve()
        if out.is_dir() or not (out.suffix == ".py" or for_command):
            raise InputError(
                f"The code is laid at {out}, which must be a file whose name ends in .py. "
                "For other languages, use --test-command (in Python, command=)."
            )
        if not isinstance(sandbox, Sandbox | None):
            raise InputError(f"sandbox= takes what find_sandbox gives, as in find_sandbox({sandbox!r}).")
        if not isinstance(limits, Limits | None):
            raise InputError("limits= takes a Limits, as in Limits(seconds=10).")
        self.sandbox = sandbox or find_sandbox()
        self.interpreter = find_interpreter(python)
        self.limits = limits or Limits()
        self.project, self.copies = project, Copies(project, reuse=for_command)

        # These three are relative to the project's root.
        self.folder = self.relative(Path.cwd()) or Path()
        self.out = self.relative(out) or self.folder / out.name
        self._import_root = self.out.parent
        while (
            project and self._import_root.name and (project.root / self._import_root / "__init__.py").exists()
        ):
            self._import_root = self._import_root.parent
        parts = self.out.relative_to(self._import_root).with_suffix("").parts
        self.module = ".".join(parts).removesuffix(".__init__")

    def relative(self, path: Path) -> Path | None:
        inside = self.project and path.is_relative_to(self.project.root)
        return path.relative_to(self.project.root) if self.project and inside else None

    @contextmanager
    def holding(self, code: str | Changes, *, keep: bool = False) -> Iterator[Path]:
        """Give the root of a scratch copy that holds `code`: at `out`, or by each path from the root."""
        with self.copies.lend(keep=keep) as scratch:
            copy = scratch / "project"
            (copy / self.folder).mkdir(parents=True, exist_ok=True)
            changes = {self.out: code} if isinstance(code, str) else code
            for path, text in changes.items():
                if not (place := (copy / path).resolve()).is_relative_to(copy):
                    raise InputError(f"{path} leads out of the project, through a link or its dependencies.")
                if text is not None:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    place.write_bytes(text.encode(errors="replace"))
            for new, old in renames_in(changes, self.project.find).items() if self.project else ():
                shutil.copymode(copy / old, copy / new)
            for path in (path for path, text in changes.items() if text is None):
                (copy / path).unlink(missing_ok=True)
            yield copy

    def run(self, copy: Path, job: dict[str, Any], also_readable: Sequence[Path] = ()) -> Run:
        folder = copy / self.folder
        path, readable = self._sources(copy) if self.project else ([], [])
        python, readable = self.interpreter, [*readable, *also_readable]
        job = {
            **job,
            "out": str(copy / self.out),
            "module": self.module,
            "path": [str(folder), *python.standard_library, *path, *python.site_packages],
            "child_path": [str(folder), *path],
        }
        run = self.sandbox.run(job, copy.parent, python, self.limits, folder=folder, readable=readable)
        return replace(run, output=run.output.replace(f"{folder}/", "").replace(f"{copy}/", ""))

    def _sources(self, copy: Path) -> tuple[list[str], list[Path]]:
        """Point editable installs at the copy. Return the import path, and what else it needs."""
        links = copy.parent / "links"
        remove(links)
        links.mkdir()
        path = [copy / inner for inner in map(self.relative, self.interpreter.source_folders) if inner]
        elsewhere = []
        for name, place in self.interpreter.source_modules.items():
            inner = self.relative(place)
            if inner and inner.stem == name:
                path.append(copy / inner.parent)
            elif inner or (place.exists() and self.project and not self.project.root.is_relative_to(place)):
                (links / (name if place.is_dir() else name + place.suffix)).symlink_to(
                    copy / inner if inner else place
                )
                if not inner:
                    elsewhere.append(place)
        path += [copy / self._import_root, copy, links]
        return list(map(str, dict.fromkeys(path))), elsewhere


def once_each(function: Callable[[str], T], programs: Iterable[str]) -> dict[str, T]:
    """Apply a function to each distinct program, in parallel."""
    distinct = list(dict.fromkeys(programs))
    with ThreadPoolExecutor(max(2, CORES)) as threads:
        return dict(zip(distinct, threads.map(function, distinct), strict=True))
