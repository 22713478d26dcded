"""Checking a candidate in a repository of 5,000 files, against its bare test command."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.sandbox_overhead import TARGET, timed
from margin_agents.verify import CodeVerifier

FILES, REPEATS = 5000, 7
COMMAND = "sleep 1 && node check.js"
RIGHT = "exports.double = (x) => 2 * x;\n"

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    subprocess.run(["git", "init", "--quiet"], check=True)
    for number in range(FILES):
        (path := Path(f"src/part{number % 100}/file{number}.js")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(RIGHT * 60)
    Path("check.js").write_text('require("assert").equal(require("./double").double(3), 6);')
    Path("double.js").write_text(RIGHT)
    snapshot, verifier = timed(CodeVerifier, command=COMMAND)
    rehearsal, _ = timed(verifier.rehearse)
    bare, boxed = [], []
    for number in range(REPEATS):
        bare.append(timed(subprocess.run, COMMAND, shell=True, check=True)[0])
        seconds, check = timed(verifier.check, {"double.js": f"{RIGHT}// {number}"})
        assert check.passed, check.output
        boxed.append(seconds)
ratio = statistics.median(boxed) / statistics.median(bare)
print(f"once: {snapshot + rehearsal:.1f} s to copy the project and run the command on it")
print(f"each candidate: {statistics.median(boxed):.2f} s, ratio {ratio:.2f}, target {TARGET}")
sys.exit(ratio > TARGET)
