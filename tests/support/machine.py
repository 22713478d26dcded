"""What some tests need beyond Python, make and git. Without it they are skipped, and the run says so."""

import shutil
import sys

import pytest

NEED_EVENT = "tests.need"
"""This audit event tells `--quick` that a test is about to run another program."""

each_sandbox = pytest.mark.parametrize(
    "sandbox", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("bubblewrap", "landlock")]
)


def need(*programs):
    """Skip the test unless this machine has each program. The name "sandbox" stands for any that works."""
    sys.audit(NEED_EVENT, programs)
    for name in programs:
        if name == "sandbox":
            _need_sandbox(None)
        elif name in ("bubblewrap", "landlock", "sandbox-exec"):
            _need_sandbox(name)
        elif not shutil.which(name):
            pytest.skip(f"{name} is not installed")


def _need_sandbox(name):
    from margin_agents.verify import SandboxError, find_sandbox

    try:
        find_sandbox(name)
    except SandboxError:
        pytest.skip(f"the sandbox {name} doesn't work here" if name else "no sandbox works here")
