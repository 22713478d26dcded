"""Put files and output into the prompts' templates."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from margin_agents._util.paths import StrPath
from margin_agents.coding.masking import Masks, holds_code
from margin_agents.errors import InputError
from margin_agents.pool.prompts import Prompts
from margin_agents.verify.python.suite import read_source
from margin_agents.verify.secret_files import is_secret

Paths = StrPath | Sequence[StrPath]


def filled(prompts: Prompts, name: str, **values: str) -> str:
    return Template(prompts.text(name)).safe_substitute(values)


def named_file(prompts: Prompts, name: str, path: Path, masks: Masks) -> str:
    """Show a file that the user named, without its keys."""
    text = read_source(path)
    refuse_secret(path, text.encode())
    code = fenced(masks.hide(text, is_code=holds_code(path.name)))
    return filled(prompts, name, path=str(path), code=code)


def refuse_secret(path: Path, content: bytes) -> None:
    if is_secret(path.absolute(), content) or is_secret(path.resolve(), content):
        raise InputError(f"{path} is for keys, and is never sent to a model. Leave it out.")


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def listed(paths: Paths) -> list[Path]:
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else map(Path, paths)
    return list({path.resolve(): path for path in given}.values())
