"""The user's files: as they were when first read, which of them a model may change, and the one write."""

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path

from margin_agents.coding.edits.applying import with_lf
from margin_agents.coding.edits.reading import EditError
from margin_agents.coding.replacing import replace_all
from margin_agents.errors import InputError
from margin_agents.verify.changes import renames_in
from margin_agents.verify.secret_files import is_secret

_OF_TESTS = """
    test tests __tests__ spec specs testdata __snapshots__ __mocks__ test_* *_test.* *_spec.* *.test.*
    *.spec.* test.* tests.*
"""
_OF_SET_UP = """
    conftest.py pytest.* tox.ini noxfile.py setup.cfg setup.py pyproject.toml *customize.py *.pth package.json
    package-lock.json tsconfig*.json jest.* vitest.* vite.config.* babel.config.* karma.conf.* makefile
    gnumakefile *.mk cmakelists.txt cargo.toml build.rs go.mod pom.xml *.gradle *.gradle.kts *.csproj rakefile
    gemfile phpunit.xml* composer.json node_modules venv .*
"""


class Files:
    """Paths are spelt as from the working folder or, with a snapshot, as from the root."""

    def __init__(
        self,
        root: Path,
        named: Collection[Path],
        tests: Collection[Path] = (),
        start: Path | None = None,
        snapshot: Mapping[str, bytes] | None = None,
    ) -> None:
        """`named` are those that the user gave to be changed. Edits to the only one begin from `start`.

        A `snapshot` is the project as the models saw it. No other file that exists may then be changed.
        """
        self._root, self._here, self._snapshot = root, root if snapshot else Path.cwd(), snapshot
        self._named = {self.real(str(path)): str(path) for path in named}
        # A folder of tests that holds the code too is judged by its files' names.
        holding = {self._here, *self._here.parents}.union(*(path.parents for path in self._named))
        self._tests, self._start = [path for path in tests if path not in holding], start
        self._before: dict[str, bytes | None] = dict(snapshot or {})
        for name in self.named:
            self.text(name)

    @property
    def named(self) -> list[str]:
        return list(self._named.values())

    def real(self, name: str) -> Path:
        return (self._here / name).resolve()

    def exists(self, name: str) -> bool:
        self.text(name)
        return self._before[name] is not None

    def has(self, name: str, text: str | None) -> bool:
        return self.exists(name) and self.text(name) == text

    def is_taken(self, name: str) -> bool:
        return os.path.lexists(self._here / name)

    def text(self, name: str) -> str:
        """Give a file as it was when first read. One that doesn't exist is empty."""
        try:
            if name not in self._before:
                self._before[name] = self._now(name)
            text = (self._before[name] or b"").decode()
        except OSError as error:
            raise InputError(f"Can't read {name}: {error.strerror}.") from None
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.")
        return text

    def origin(self, name: str) -> str:
        """Give the text from which edits under this name begin."""
        return self.text(str(self._start) if self._start and name in self.named else name)

    def seen(self, name: str) -> str:
        """Give that text as the models see it."""
        return with_lf(self.origin(name))

    def meant_by(self, spelt: str) -> str:
        """Give the file that a model means by a path, or raise `EditError` if it may not change that."""
        spelt = spelt.replace("\\", "/")
        if not spelt.isprintable() or spelt.startswith("~") or len(spelt) > 250:
            raise EditError(f"{spelt[:80]!r} is no path in the project.")
        path = self.real(spelt)
        if not os.path.lexists(path) and path not in self._named:
            ending = [named for named in self._named if named.as_posix().endswith(f"/{spelt}")]
            others = [*ending[: len(ending) == 1], *filter(Path.exists, [(self._root / spelt).resolve()])]
            path = next(iter(others), path)
        if self._start and path == self.real(str(self._start)):
            return self.named[0]
        if path in self._named:
            return self._named[path]
        if not path.is_relative_to(self._root) or Path.home().resolve().is_relative_to(self._root):
            raise EditError(f"{spelt} lies outside the project.")
        inner = path.relative_to(self._root)
        if any(map(path.is_relative_to, self._tests)) or _fits(inner, _OF_TESTS + _OF_SET_UP):
            raise EditError(f"{spelt} belongs to the tests or the project's set-up. Leave it as it is.")
        if is_secret(inner, path.read_bytes() if path.is_file() else b""):
            raise EditError(f"{spelt} is for keys. Leave it to the user.")
        if self._snapshot and path.exists() and str(inner) not in self._snapshot:
            raise EditError(f"{spelt} is no part of the project's code. Leave it as it is.")
        return os.path.relpath(path, self._here)

    def for_a_test(self, spelt: str) -> str | None:
        """Give the name for a new test, unless the path lies outside the project or in its set-up."""
        path = self.real(spelt) if spelt.isprintable() and len(spelt) <= 200 else None
        if not (path and path.is_relative_to(self._root)) or any(map(Path.is_file, path.parents)):
            return None
        inner = path.relative_to(self._root)
        is_fit = inner.suffix and not (_fits(inner, f"{_OF_SET_UP} __init__.py") or is_secret(inner))
        return os.path.relpath(path, self._here) if is_fit else None

    def to_move(self, spelt: str) -> str:
        """Give the file that a model wants to rename or delete, or raise `EditError`."""
        name = self.meant_by(spelt)
        if not self.exists(name):
            raise EditError(f"There is no file {spelt}.")
        # In both cases the name leads to another file than the one that the model means.
        is_link = any(
            path.is_symlink() for path in (self._here / spelt, self._root / spelt, self._here / name)
        )
        if is_link or (self._start and name in self.named):
            raise EditError(f"{spelt} can't be renamed or deleted here. Leave that to the user.")
        return name

    def renames(self, changes: Mapping[str, str | None]) -> dict[str, str]:
        """Give the old name of each file that gets a new one."""
        return renames_in(changes, lambda name: self.text(name) if self.exists(name) else None)

    def diff(self, changes: Mapping[str, str | None]) -> str:
        """Write the changes as git does. Its own headers are needed only to rename and to delete."""
        renames, lines = self.renames(changes), list[str]()
        for name in sorted(changes.keys() - renames.values()):
            old = renames.get(name, name)
            if None in changes.values():
                lines += self._git_header(old, name, changes[name])
            lines += self._diff(old, name, changes[name])
        return "".join(lines).rstrip("\n")

    def check_writable(self) -> None:
        for path, name in self._named.items():
            folder = next(parent for parent in path.parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(
                    f"{name} can't be written, since {folder} is no folder that you can write to."
                )

    def write(self, changes: Mapping[str, str | None]) -> None:
        """Write all of them or none. Each keeps its mode, and any link to it."""
        for name in changes:
            self.text(name)
            if self._now(name) != self._before[name]:
                raise InputError(
                    f"{name} changed while the models worked, so nothing was written. Run again."
                )
        renames = {self.real(new): self.real(old) for new, old in self.renames(changes).items()}
        replace_all({self.real(name): text for name, text in changes.items()}, renames)

    def _git_header(self, old: str, name: str, text: str | None) -> Iterator[str]:
        yield f"diff --git a/{old} b/{name}\n"
        if old != name:
            yield f"rename from {old}\nrename to {name}\n"
        elif text is None or not self.exists(name):
            mode = 100755 if os.access(self.real(name), os.X_OK) else 100644
            yield f"{'deleted' if text is None else 'new'} file mode {mode}\n"

    def _diff(self, old: str, name: str, new: str | None) -> Iterator[str]:
        labels = f"a/{old}" if self.exists(old) else "/dev/null", "/dev/null" if new is None else f"b/{name}"
        before, after = (re.findall(r".*\n|.+", text) for text in (self.text(old), new or ""))
        for line in difflib.unified_diff(before, after, *labels):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    def _now(self, name: str) -> bytes | None:
        path = self.real(name)
        if path.exists() and not path.is_file():
            raise InputError(f"{name} is not a plain file. Name one.")
        return path.read_bytes() if path.exists() else None


def _fits(path: Path, patterns: str) -> bool:
    return any(fnmatch(part.lower(), pattern) for part in path.parts for pattern in patterns.split())
