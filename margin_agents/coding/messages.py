"""Put files and output into the prompts' templates."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from margin_agents._util.paths import StrPath
from margin_agents.pool.prompts import Prompts

Paths = StrPath | Sequence[StrPath]


def filled(prompts: Prompts, name: str, **values: str) -> str:
    return Template(prompts.text(name)).safe_substitute(values)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def listed(paths: Paths) -> list[Path]:
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else map(Path, paths)
    return list({path.resolve(): path for path in given}.values())
