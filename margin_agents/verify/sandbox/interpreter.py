"""What a Python interpreter must be able to read in order to work inside a sandbox."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from margin_agents._util.paths import StrPath, expanded
from margin_agents.errors import InputError

INSIDE = Path(__file__).resolve().parents[1] / "inside"

# Never /usr, /opt or a prefix as a whole: projects live in /usr/src/app, and `venv .` makes one a prefix.
_PARTS_OF_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg", "Python")
_SYSTEM = """
    /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share /usr/local/lib /nix/store
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/hosts
    /usr/local/Cellar /opt/homebrew/Cellar /home/linuxbrew/.linuxbrew/Cellar /home/linuxbrew/.linuxbrew/lib
    /home/linuxbrew/.linuxbrew/opt
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: tuple[int, int]
    has_pytest: bool
    user_base: str
    standard_library: tuple[str, ...]
    site_packages: tuple[str, ...]
    source_folders: tuple[Path, ...]
    """These are the user's own folders on `sys.path`, from editable installs and PYTHONPATH."""
    source_modules: dict[str, Path]
    """These are the packages in those folders, and whatever else editable installs provide."""
    readable: tuple[Path, ...]


def find_interpreter(python: StrPath | None = None) -> Interpreter:
    """Look into an interpreter, given as a path, a command or the folder of a virtual environment."""
    given = expanded(python or sys.executable)
    executable = shutil.which(given / "bin" / "python" if given.is_dir() else given)
    if executable is None:
        raise InputError(f"There is no Python interpreter at {given}. Give one like .venv/bin/python.")
    return _inspect(str(Path(executable).absolute()), os.environ.get("PYTHONPATH"))


@cache
def _inspect(executable: str, _pythonpath: str | None) -> Interpreter:
    try:
        command = [executable, str(INSIDE / "describe.py")]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
        facts = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise InputError(f"{executable} doesn't run as Python 3.8 or newer. Give one that does.") from None

    own = [Path(prefix, part) for prefix in facts["prefixes"] for part in _PARTS_OF_PREFIX]
    sites = [entry for entry in facts["path"] if Path(entry).name in ("site-packages", "dist-packages")]
    others = [entry for entry in facts["path"] if entry not in sites]
    standard = [entry for entry in others if any(map(Path(entry).is_relative_to, own))]
    sources = [Path(entry).resolve() for entry in others if entry not in standard]
    modules = {
        file.parent.name: file.parent for source in sources[::-1] for file in source.glob("*/__init__.py")
    }
    modules |= {name: Path(place).resolve() for name, place in facts["editable"].items()}
    needed = [
        *map(Path, _SYSTEM.split()),
        *own,
        *map(Path, sites),
        *_links(Path(facts["executable"])),
        INSIDE,
    ]
    return Interpreter(
        executable=facts["executable"],
        version=tuple(facts["version"]),
        has_pytest=facts["has_pytest"],
        user_base=facts["user_base"],
        standard_library=tuple(standard),
        site_packages=tuple(sites),
        source_folders=tuple(sources),
        source_modules=modules,
        readable=tuple(path for path in dict.fromkeys(needed) if path.exists()),
    )


def _links(path: Path) -> list[Path]:
    """List a path, and each step of the chain of symbolic links that starts there."""
    return (
        [path, *_links(Path(os.path.normpath(path.parent / path.readlink())))]
        if path.is_symlink()
        else [path]
    )
