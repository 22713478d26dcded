"""Where `run` and `replay` may write their `--report`."""

import os
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.reporting.pages import is_report


def check_report_path(path: Path) -> None:
    """Refuse before the work what could not be written after it, or what is somebody's own file."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"The report is a web page, so name a file that ends in .html, unlike {path}.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"There is no folder {path.parent} that you can write the report to. Name another.")
    if path.exists() and not is_report(path.read_bytes()):
        raise InputError(f"{path} exists, and is no earlier report. Give --report another name.")
