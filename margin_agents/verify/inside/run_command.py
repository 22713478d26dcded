"""Run a shell command, and report its exit status."""

from __future__ import annotations

import os
import subprocess
from typing import Any


def run(job: dict[str, Any]) -> int:
    environment = {**os.environ, **job["environment"]}
    return subprocess.call(["/bin/sh", "-c", job["command"]], stdin=subprocess.DEVNULL, env=environment)
