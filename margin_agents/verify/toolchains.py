"""What a test command needs from outside the project: its programs, and their caches of packages."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PROGRAMS = """
    node npm npx yarn pnpm deno bun cargo rustc go java mvn gradle dotnet ruby bundle php cc gcc clang
    make cmake
"""
_SYSTEM = """
    /sbin /usr/sbin /usr/include /usr/local/bin /usr/local/include /usr/local/libexec /etc/ssl/openssl.cnf
    /etc/java* /etc/maven/m2.conf
"""
# Never a prefix as a whole: ~/.local/bin has ~/.local/share beside it.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include")
_MARKS_OF_A_TOOLCHAIN = ("pkg/tool", "lib/modules", "host/fxr", "bin/m2.conf")
"""These lie in the folders of Go, a JDK, .NET and Maven, which hold nothing else."""


class Toolchain(NamedTuple):
    readable: list[Path]
    environment: dict[str, str]
    in_home: dict[str, Path]
    """These links go into the sandbox's home, for caches that must lie in a writable folder."""


def find_toolchain(command: str, project: Path) -> Toolchain:
    home = Path.home()

    def is_private(folder: Path) -> bool:
        return home.is_relative_to(folder) or project.is_relative_to(folder) or folder.is_relative_to(project)

    words = [word for word in re.findall(r"[\w./+-]+", command) if "/" not in word or word[0] == "/"]
    programs = [Path(found) for name in (*words, *_PROGRAMS.split()) if (found := shutil.which(name))]
    programs = [program for program in programs if program.is_absolute()]
    folders = {folder for program in programs for folder in (program.parent, program.resolve().parent)}
    readable = [part for folder in folders for part in _parts(folder) if not is_private(part)]
    path = [entry for entry in os.get_exec_path() if Path(entry) in readable]

    def setting(name: str, default: Path) -> Path:
        return Path(os.environ.get(name) or default)

    cargo = setting("CARGO_HOME", home / ".cargo")
    in_home = {".cargo/registry": cargo / "registry", ".cargo/git": cargo / "git"}
    in_home[".m2/repository"] = home / ".m2/repository"
    places = {
        "RUSTUP_HOME": setting("RUSTUP_HOME", home / ".rustup"),
        "GOMODCACHE": setting("GOMODCACHE", setting("GOPATH", home / "go") / "pkg/mod"),
        "COREPACK_HOME": setting("COREPACK_HOME", home / ".cache/node/corepack"),
    }
    places, in_home = (
        {name: place for name, place in some.items() if place.exists()} for some in (places, in_home)
    )
    readable += [*places.values(), *in_home.values()]
    readable += [found for pattern in _SYSTEM.split() for found in Path("/").glob(pattern[1:])]
    offline = {"CI": "true", "NO_COLOR": "1", "CARGO_NET_OFFLINE": "true", "GOPROXY": "off"}
    offline |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    environment = {
        "PATH": os.pathsep.join(path),
        **offline,
        **{name: str(place) for name, place in places.items()},
    }
    return Toolchain([place for place in dict.fromkeys(readable) if place.exists()], environment, in_home)


def _parts(folder: Path) -> Iterator[Path]:
    yield folder
    for prefix in (folder, folder.parent):
        if any((prefix / mark).exists() for mark in _MARKS_OF_A_TOOLCHAIN):
            yield prefix
    if folder.name == "bin":
        yield from (folder.parent / name for name in _BESIDE_BIN)
