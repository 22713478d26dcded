"""How often `fix` sends the code that has to change, and how fast it finds it.

Each commit that changed one to three source files is a case, with its message as the report and its parent as
the project. Give the folder of another git repository to measure on that one.
"""

import random
import re
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from margin_agents.coding.finding.history import commits_up_to
from margin_agents.coding.finding.roles import role_of
from margin_agents.coding.finding.selection import DEFAULT_SIZE, Selection, sendable

REPOSITORY = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1]
SIZES = (10_000, DEFAULT_SIZE, 100_000)
FILES, TARGET_SHARE, TARGET_SECONDS = 5000, 0.8, 2
blobs = {}


def git(*arguments, given=None):
    return subprocess.run(
        ["git", "-C", REPOSITORY, *arguments], input=given, capture_output=True, check=True
    ).stdout


def tree(commit):
    entries = re.findall(r"blob (\w+)\t([^\0]+)", git("ls-tree", "-rz", commit).decode(errors="replace"))
    new = list({name for name, _ in entries} - blobs.keys())
    data, start = git("cat-file", "--batch", given="\n".join(new).encode()), 0
    for name in new:
        body = data.index(b"\n", start) + 1
        start = body + int(data[start:body].split()[2]) + 1
        blobs[name] = data[body : start - 1]
    return {path: blobs[name] for name, path in entries}


def cases():
    """A commit that only adds files has nothing to find."""
    for commit in git("rev-list", "--min-parents=1", "--max-parents=1", "HEAD").decode().split():
        listed = git("diff", "--name-status", "--no-renames", f"{commit}^", commit).decode()
        changed = [
            (how, path) for how, path in re.findall(r"(\w)\t(.+)", listed) if role_of(path) == "source"
        ]
        if len(changed) <= 3 and (paths := [path for how, path in changed if how != "A"]):
            diffs = {path: git("diff", "-U0", f"{commit}^", commit, "--", path).decode() for path in paths}
            lines = {
                path: [max(int(n), 1) for n in re.findall(r"(?m)^@@ -(\d+)", diffs[path])] for path in paths
            }
            report, history = (
                git("show", "-s", "--format=%B", commit).decode(),
                commits_up_to(REPOSITORY, f"{commit}^"),
            )
            yield report, sendable(tree(f"{commit}^")), history, lines


def outcome(report, texts, history, lines, size):
    parts = Selection(report, texts, size, history=history).parts
    sent = [part for part in parts if part.path in lines]
    has_a_line = any(
        first <= line < first + text.count("\n")
        for part in sent
        for first, text in part.passages
        for line in lines[part.path]
    )
    by_chance = [path for path in texts if role_of(path) == "source"]
    draws = [random.sample(by_chance, min(len(parts), len(by_chance))) for _ in range(200)]
    chance = statistics.mean(not lines.keys().isdisjoint(draw) for draw in draws)
    return (
        bool(sent),
        len(sent) == len(lines),
        has_a_line,
        bool(parts) and parts[0].path in lines,
        chance,
        len(parts),
    )


def many_files():
    """Real code has many more distinct words than made-up files, so these are the installed packages."""
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    drawn = random.sample(paths, min(FILES, len(paths)))
    return {str(path.relative_to(sysconfig.get_path("purelib"))): path.read_bytes() for path in drawn}


random.seed(0)
found, shares = list(cases()), {}
print(f"{len(found)} commits")
print("size     a changed file  all of them  a changed line  ranked first  by chance  files sent")
for size in SIZES:
    *means, files = map(statistics.mean, zip(*(outcome(*case, size) for case in found), strict=True))
    shares[size] = means[0]
    print(f"{size:<8}", *(f"{mean:>12.0%} " for mean in means), f"{files:>8.1f}")

contents, times = many_files(), []
for report, _, history, _ in sorted(found, key=lambda case: len(case[0]))[-3:]:
    started = time.process_time()
    Selection(report, sendable(contents), history=history)
    times.append(time.process_time() - started)
megabytes, seconds = sum(map(len, contents.values())) / 1e6, statistics.median(times)
print(f"{len(contents)} files with {megabytes:.0f} MB: {seconds:.2f} s of CPU, target {TARGET_SECONDS}")
sys.exit(shares[DEFAULT_SIZE] < TARGET_SHARE or seconds > TARGET_SECONDS)
