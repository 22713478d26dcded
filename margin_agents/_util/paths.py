"""Paths as users give them."""

import os
from pathlib import Path

from margin_agents.errors import InputError

StrPath = str | os.PathLike[str]


def expanded(path: StrPath) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{path} starts with nobody's home folder. For your own, start with ~/") from None
