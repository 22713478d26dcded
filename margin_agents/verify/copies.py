"""Scratch copies of a project. A large one is made once, and put back as it was after each run."""

import os
import stat
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from margin_agents.verify.project import Project
from margin_agents.verify.sandbox.scratch import new_scratch_folder, remove, scratch_folder

MANY_FILES = 300

Stamp = tuple[int, ...]
"""A stamp tells whether an entry has changed. No process can set a file's ctime back."""


class Copies:
    """The copy of the project is the folder `project` in the scratch folder that `lend` gives."""

    def __init__(self, project: Project | None, *, reuse: bool = False) -> None:
        self._project = project
        self._reuses = project is not None and (reuse or len(project) > MANY_FILES)
        self._turn = threading.Lock()
        self._scratch: Path | None = None
        self._stamps: dict[str, Stamp] = {}

    @contextmanager
    def lend(self, *, keep: bool = False) -> Iterator[Path]:
        """With `keep`, what the run adds stays for later ones, as what a compiler made of the project."""
        if not self._reuses:
            with scratch_folder() as scratch:
                yield self._filled(scratch)
            return
        with self._turn:
            if self._scratch is None:
                self._scratch = new_scratch_folder()
                self._remove = weakref.finalize(self, remove, self._scratch)
                self._stamps = _stamps_under(self._filled(self._scratch))
            try:
                yield self._scratch
            finally:
                try:
                    self._restore(self._scratch, keep=keep)
                except OSError:  # the next run gets a new copy
                    self.close()

    def close(self) -> None:
        if self._scratch:
            self._scratch = None
            self._remove()

    def _filled(self, scratch: Path) -> Path:
        if self._project:
            self._project.copy_to(scratch / "project")
            (scratch / "pytest.ini").touch()  # ends pytest's search for settings above the copy
        return scratch

    def _restore(self, scratch: Path, *, keep: bool) -> None:
        assert self._project
        kept, folders = {}, [str(scratch)]
        for folder in folders:
            for entry in list(os.scandir(folder)):
                stamp, before = _stamp(entry.path), self._stamps.get(entry.path)
                if stamp == before or (keep and before is None):
                    kept[entry.path] = stamp
                    if stat.S_ISDIR(stamp[0]):
                        folders.append(entry.path)
                else:
                    remove(Path(entry.path))
        if lost := self._stamps.keys() - kept.keys():
            (scratch / "tmp").mkdir(exist_ok=True)
            (scratch / "pytest.ini").touch()
            self._project.copy_to(scratch / "project", only=lost)
            kept |= {
                path: _stamp(path) for path in [*lost, str(scratch / "pytest.ini")] if os.path.lexists(path)
            }
        self._stamps = kept


def _stamp(path: str) -> Stamp:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns


def _stamps_under(folder: Path) -> dict[str, Stamp]:
    paths = (f"{parent}/{name}" for parent, *names in os.walk(folder) for name in (*names[0], *names[1]))
    return {path: _stamp(path) for path in paths}
