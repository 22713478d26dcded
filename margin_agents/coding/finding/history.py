"""A project's latest commits. A bug tends to be in what changed of late, or under like words."""

import re
from pathlib import Path
from typing import NamedTuple

from margin_agents.errors import InputError
from margin_agents.verify.project import git

COMMITS = 300


class Commit(NamedTuple):
    message: str
    paths: list[str]


def commits_up_to(root: Path, revision: str) -> list[Commit]:
    """The newest comes first."""
    options = [
        "--no-merges",
        "--no-renames",
        "--no-show-signature",
        "--name-only",
        "-z",
        "--format=%x01%B%x02",
    ]
    log = git(root, "log", f"--max-count={COMMITS}", *options, revision, "--")
    entries = re.findall(r"\x01([^\x02]*)\x02([^\x01]*)", log)
    return [Commit(message[:1000], re.findall(r"[^\0\n]+", paths)) for message, paths in entries]


def history_of(root: Path) -> list[Commit]:
    """What is not committed yet counts as the newest commit. A project may have none at all."""
    try:
        commits = commits_up_to(root, "HEAD")
        changed = git(root, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
    except InputError:
        return []
    return [Commit("", re.findall(r"[^\0]+", changed)), *commits]
