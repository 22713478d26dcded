"""Did the sandbox make the tests fail? Then the failure says nothing about the code."""

import errno
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from margin_agents.verify.project import Project

# Programs in every language report a refusal by the system's own words or names for it.
_ERRORS = (
    "ECONNREFUSED",
    "ENETUNREACH",
    "EHOSTUNREACH",
    "EADDRNOTAVAIL",
    "EPERM",
    "EACCES",
    "EROFS",
    "ENOSYS",
)
_REFUSAL = re.compile(
    "|".join([*(rf"\b{name}\b|{os.strerror(getattr(errno, name))}" for name in _ERRORS)])
    + r"|EAI_AGAIN|\bENOTFOUND|name resolution|service not known|nodename nor servname|UnknownHost"
    r"|resolve host|no such host|(?:failed to|could ?n.?t|can.?not|can't|unable to) connect"
    r"|connect(?:ion)? ?error",
    re.I,
)
_NO_MODULE = re.compile(
    r"no module named|cannot import|cannot (?:find|load) (?:module|such)|fatal error", re.I
)
_NO_FILE = re.compile(
    r"no such file|ENOENT|not ?found|not exist|(?:can.?not|can't|unable to) (?:find|open)", re.I
)
_NO_VARIABLE = re.compile(r"KeyError|not set|unset|missing|undefined|unbound|required", re.I)
_IN_HOME = re.compile(r".*/margin-agents-\w+/tmp/")


class Obstacle(NamedTuple):
    reason: str
    is_certain: bool = False
    """No code could get past it."""


def obstacle_in(
    output: str, project: Project | None, readable: Sequence[Path], changed: Collection[Path]
) -> Obstacle | None:
    """`readable` is what the sandbox shows of the machine, and `changed` are paths within the project."""
    for line in dict.fromkeys(line.strip()[:1000] for line in output.splitlines()):
        if _NO_MODULE.search(line) or _NO_FILE.search(line):
            for path in _hidden_paths(line, project, readable, changed):
                return Obstacle(
                    f"The tests look for {path}, which the sandbox hides. If the models may see it, add "
                    f"--allow-read {path} (in Python, readable=).",
                    is_certain=bool(_NO_MODULE.search(line)),
                )
        if refusal := _REFUSAL.search(line):
            return Obstacle(f"The sandbox has no network and few rights, which can cause: {refusal[0]}.")
        for name in re.findall(r"\b[A-Z][A-Z\d_]{2,}\b", line) if _NO_VARIABLE.search(line) else ():
            if name in os.environ:
                return Obstacle(f"The sandbox hides your environment, and so {name}.")
    return None


def _hidden_paths(
    line: str, project: Project | None, readable: Sequence[Path], changed: Collection[Path]
) -> Iterator[str]:
    for word in re.findall(r"[\w./@+-]{2,250}", line):
        path = Path(_IN_HOME.sub(lambda _: f"{Path.home()}/", word))
        if path.is_absolute() and os.path.exists(path) and not any(map(path.is_relative_to, readable)):  # noqa: PTH110
            yield str(path)
        # An error quotes what it lacks, or else gives a name that has an ending or a folder.
        elif project and (re.search(r"\w[./]\w", word) or re.search(f"['\"`]{re.escape(word)}['\"`]", line)):
            for found in project.left_out_as(word):
                if found not in changed:
                    yield os.path.relpath(project.root / found)
