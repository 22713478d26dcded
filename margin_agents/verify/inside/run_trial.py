"""Try what a sandbox must block, on a file and a listener that the parent made for the purpose."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any


def run(job: dict[str, Any]) -> list[str]:
    """Name what was allowed."""
    Path("own-file").touch()
    attempts: dict[str, Callable[[], object]] = {
        "a read": lambda: Path(job["file"]).read_bytes(),
        "a write": lambda: Path(job["file"]).write_bytes(b"written"),
        "a connection": lambda: socket.create_connection(("127.0.0.1", job["port"]), timeout=2).close(),
    }
    allowed = []
    for name, attempt in attempts.items():
        with contextlib.suppress(OSError):
            attempt()
            allowed.append(name)
    return allowed
