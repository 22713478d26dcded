"""A snapshot of the user's project, without its secrets, from which each scratch copy is made."""

import glob
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Container, Iterator, Sequence
from itertools import product
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.verify.sandbox.interpreter import find_interpreter
from margin_agents.verify.secret_files import is_secret

MAX_MB = 200
# Left out even if git tracks them.
_NEVER = {"__pycache__", "node_modules"}
_MANIFESTS = ("package.json", "composer.json", "Gemfile", "go.mod", "pyproject.toml")
_DEPENDENCIES = ("node_modules", "vendor", ".venv", "venv")


class Project:
    """This has the files under `root` that git doesn't ignore, and those `named`, as they are now."""

    def __init__(self, root: Path, named: Sequence[Path] = ()) -> None:
        self.root = root
        self._files: dict[Path, tuple[bytes, int]] = {}
        self._secrets: set[Path] = set()
        self._links: dict[Path, Path] = {}
        self.dependencies: list[Path] = []
        """The copy has links to these, so they must be readable."""
        # Long enough ago that every build tool takes a candidate's files, and its own products, to be newer.
        self._time, size = time.time() - 60, 0
        # A home folder is no project, and the models' code must not read it.
        listed = [] if Path.home().resolve().is_relative_to(root) else _unignored(root)
        for path in dict.fromkeys([*listed, *named]):
            try:
                if path.is_symlink():
                    self._link(path)
                elif path.is_file() and path.parent.resolve() == path.parent:
                    status = path.stat()
                    if (size := size + status.st_size) > MAX_MB * 2**20:
                        raise InputError(
                            f"{root} holds over {MAX_MB} MB, too much to copy. "
                            "List what the tests don't need in .gitignore."
                        )
                    content = path.read_bytes()
                    if is_secret(path.relative_to(root), content):
                        self._secrets.add(path)
                    if path in named or path not in self._secrets:
                        self._files[path] = content, status.st_mode & 0o777 | 0o600
            except (PermissionError, FileNotFoundError, RuntimeError):  # the last for a loop of links
                continue

    def __len__(self) -> int:
        return len(self._files)

    def text(self, path: Path) -> str:
        """Give a file by its path from the root. One that the snapshot lacks is empty."""
        return self.find(path) or ""

    def find(self, path: Path) -> str | None:
        found = self._files.get(self.root / path)
        return found[0].decode(errors="replace") if found else None

    def contents(self) -> dict[str, bytes]:
        """Give each file by its path from the root, but none for keys, even if the tests may read it."""
        skipped = len(str(self.root).rstrip("/")) + 1
        files = self._files.items()
        return {str(path)[skipped:]: content for path, (content, _) in files if path not in self._secrets}

    def left_out_as(self, name: str) -> Iterator[Path]:
        """Find what the project has and its copy lacks, by a path or a module's name from any folder."""
        name = re.sub(r"\A(?:\.*/)+", "", name)
        spellings = dict.fromkeys(filter(None, [name, name.replace(".", "/").strip("/")]))
        held = {folder for path in self._files for folder in path.parents if folder.is_relative_to(self.root)}
        for folder, spelling in product(sorted(held), spellings):
            for suffix in ("", ".py", ".js", ".json", ".ts", ".rb", ".*.so"):
                for path in folder.glob(f"{glob.escape(spelling)}{suffix}"):
                    is_linked = not self._links.keys().isdisjoint([path, *path.parents])
                    if not (path in self._files or path in held or is_linked or ".." in path.parts):
                        yield path.relative_to(self.root)

    def link_folder(self, folder: Path) -> None:
        """Have the copy lead to a folder that git ignores."""
        if folder.is_dir() and not any(path.is_relative_to(folder) for path in (*self._files, *self._links)):
            self.dependencies.append(folder.resolve())
            self._link(folder)

    def link_dependencies(self) -> None:
        """Have the copy lead to the installed packages that git ignores."""
        folders = {self.root, *(path.parent for path in self._files if path.name in _MANIFESTS)}
        held = {folder for path in self._files for folder in path.parents}
        for folder in (parent / name for parent in sorted(folders) for name in _DEPENDENCIES):
            if folder.is_dir() and folder not in held:
                self._links.pop(folder, None)
                self.dependencies.append(folder.resolve())
                if (folder / "pyvenv.cfg").exists():
                    self.dependencies += find_interpreter(folder).readable
                if folder.name == "node_modules":
                    self._link_each(folder)
                else:
                    self._link(folder)

    def copy_to(self, copy: Path, only: Container[str] | None = None) -> None:
        """Write all files and links, or `only` those with these paths in the copy."""
        made, skipped = {copy}, len(str(self.root).rstrip("/"))
        copy.mkdir(exist_ok=True)
        for path in (*self._files, *self._links):
            if only is not None and f"{copy}{str(path)[skipped:]}" not in only:
                continue
            if (place := copy / path.relative_to(self.root)).parent not in made:
                place.parent.mkdir(parents=True, exist_ok=True)
                made.add(place.parent)
            if path in self._links:
                place.symlink_to(self._links[path])
            else:
                place.write_bytes(self._files[path][0])
                place.chmod(self._files[path][1])
                os.utime(place, (self._time, self._time))

    def _link_each(self, folder: Path) -> None:
        """Link each package, so that tools can write caches beside them, and local ones are the copy's."""
        for package in folder.iterdir():
            if package.name.startswith("@") and package.is_dir():
                self._link_each(package)
            elif not package.name.startswith((".cache", ".vite", ".tmp")):
                self._link(package)

    def _link(self, path: Path) -> None:
        """Copy a link as a link. In the sandbox, it leads only to the copy or to dependencies."""
        target = path.resolve()
        inside = target.is_relative_to(self.root) and not any(map(target.is_relative_to, self.dependencies))
        self._links[path] = Path(os.path.relpath(target, path.parent)) if inside else target


def find_root(path: Path) -> Path:
    """Find a path's project: its git repository, else the working folder, else its own folder."""
    home, here = Path.home().resolve(), Path.cwd()
    folders = [path, *path.parents] if path.is_dir() else list(path.parents)
    possible = [folder for folder in folders if not home.is_relative_to(folder)]
    repository = next((folder for folder in possible if (folder / ".git").exists()), None)
    packaged = next((folder for folder in possible if (folder / "pyproject.toml").exists()), None)
    return repository or (here if here in possible else packaged) or folders[0]


def is_in_git(path: Path) -> bool:
    """Say whether the last commit has this file just as it is, so that git could bring it back."""
    try:
        committed = git(path.parent, "rev-parse", f"HEAD:./{path.name}")
        return committed == git(path.parent, "hash-object", "--no-filters", "--", path.name)
    except InputError:
        return False


def _unignored(root: Path) -> Iterator[Path]:
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    if (root / ".git").exists():
        names = git(root, *listing)
    else:
        # An empty repository elsewhere lets git read .gitignore here. Nobody has vetted the hidden files.
        with tempfile.TemporaryDirectory() as empty:
            git(root, "init", "--quiet", "--bare", "--template=", empty)
            names = git(root, f"--git-dir={empty}", f"--work-tree={root}", *listing, "--exclude=.*")
    paths = [Path(name) for name in names.split("\0") if name]
    environments = {path.parent for path in paths if path.name == "pyvenv.cfg"} - {Path()}
    for path in paths:
        if environments.intersection(path.parents) or _NEVER.intersection(path.parts):
            continue
        nested = not (root / path).is_symlink() and os.path.lexists(root / path / ".git")
        yield from _unignored(root / path) if nested else [root / path]


def git(folder: Path, *arguments: str) -> str:
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    # In a git hook, these would point at another repository.
    environment = {
        k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("Copying a project needs git, to tell what it ignores: apt install git") from None
    if done.returncode:
        raise InputError(f"git can't list the files of {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
