import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SAMPLE = """
import socket, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
import pytest

@pytest.fixture(scope="session")
def listening():
    return ThreadPoolExecutor().submit(socket.create_server, ("127.0.0.1", 0)).result()

def test_process(): subprocess.run([sys.executable, "-c", ""])
def test_server(listening): pass
def test_same_server(listening): pass
def test_caught(): ThreadPoolExecutor().submit(subprocess.run, [sys.executable, "-c", ""]).exception()
@pytest.mark.needs("git")
def test_program(): pass
@pytest.mark.slow
def test_long(): pass
def test_pure(): pass
def test_broken(): raise ValueError
"""


def test_quick_skips_what_reaches_outside_and_hides_no_failure(tmp_path):
    (sample := tmp_path / "test_sample.py").write_text(SAMPLE)
    options = [
        "-c",
        ROOT / "pyproject.toml",
        "-p",
        "tests.conftest",
        "-p",
        "no:cacheprovider",
        "--quick",
        "-v",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, sample], cwd=ROOT, capture_output=True, text=True
    )
    skipped = dict.fromkeys(["process", "server", "same_server", "caught", "program", "long"], "SKIPPED")
    outcomes = dict(re.findall(r"::test_(\w+) ([A-Z]+)", done.stdout))
    assert outcomes == skipped | {"pure": "PASSED", "broken": "FAILED"}
