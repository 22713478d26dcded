"""A sandboxed check against the same check in a bare subprocess. The target is at most 2.

The sandboxed time covers the scratch copy, the run and the clean-up. It leaves out what is done once: the
sandbox's trial, the snapshot of the project and the rehearsal of the tests.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from margin_agents.verify import CodeVerifier, find_sandbox

TARGET = 2
CODE = """
import re

def slugify(title):
    return "-".join(re.findall("[a-z0-9]+", title.lower()))
"""
BARE_CODE = "def slugify(title):\n    return '-'.join(title.lower().split())\n"
ASSERTS = "from solution import slugify\nassert slugify('Hello World') == 'hello-world'\n"
PYTEST = "from solution import slugify\ndef test_it():\n    assert slugify('Hello World') == 'hello-world'\n"
CASES = [  # name, code, tests, the bare command's arguments, repeats
    ("one assert, no imports", BARE_CODE, ASSERTS, ["test_it.py"], 40),
    ("one assert, importing re", CODE, ASSERTS, ["test_it.py"], 40),
    ("pytest", CODE, PYTEST, ["-m", "pytest", "-q", "test_it.py"], 5),
]


def timed(action, *arguments, **options):
    started = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - started, result


def measure(sandbox, code, tests, arguments, repeats):
    """Median seconds, bare and sandboxed, taken in turns."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("test_it.py").write_text(tests)
        Path("solution.py").write_text(code)
        verifier = CodeVerifier("test_it.py", sandbox=sandbox)
        verifier.rehearse()
        bare, boxed = [], []
        for _ in range(repeats):
            bare.append(
                timed(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)[0]
            )
            seconds, check = timed(verifier.check, code)
            assert check.passed, check.output
            boxed.append(seconds)
    return statistics.median(bare), statistics.median(boxed)


def main():
    worst = 0
    for name in ("bubblewrap", "landlock") if sys.platform == "linux" else (None,):
        sandbox = find_sandbox(name)
        for case, *details in CASES:
            bare, boxed = measure(sandbox, *details)
            worst = max(worst, boxed / bare)
            print(
                f"{sandbox.name}, {case}: {boxed * 1000:.0f} ms / {bare * 1000:.0f} ms = {boxed / bare:.2f}"
            )
    print(f"worst ratio {worst:.2f}, target {TARGET}")
    return worst > TARGET


if __name__ == "__main__":
    sys.exit(main())
