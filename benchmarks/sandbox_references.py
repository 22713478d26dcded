"""Do the published solutions pass through the sandbox, and does an empty function fail?

python benchmarks/sandbox_references.py HumanEval.jsonl.gz sanitized-mbpp.json [--sandbox landlock]
"""

import argparse
import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from margin_agents.verify import CodeKind, find_sandbox
from margin_agents.verify.python.tasks import code_task


def rows_of(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return json.loads(data) if path.suffix == ".json" else [json.loads(line) for line in data.splitlines()]


def grade(row, sandbox):
    """Whether the solution passes, and whether a function that does nothing passes."""
    task, kind = code_task(row), CodeKind()
    solution = row["code"] if "code" in row else row["prompt"] + row["canonical_solution"]
    empty = [f"def {row['entry_point']}(*args, **kwargs):\n    pass"] if "entry_point" in row else []
    # Read from a reply, as a model's code would be.
    passed, *empty_passed = task.grade([kind.read(f"```python\n{solution}\n```"), *empty], sandbox=sandbox)
    if not passed:
        plain = subprocess.run([sys.executable, "-c", f"{solution}\n{task.tests}"], capture_output=True)
        print(f"{task.id} fails, and {'fails' if plain.returncode else 'passes'} by plain Python")
    return bool(passed), empty_passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--sandbox")
    arguments = parser.parse_args()
    sandbox, missed = find_sandbox(arguments.sandbox), False
    for path in arguments.files:
        with ThreadPoolExecutor(2) as threads:
            results = list(threads.map(lambda row: grade(row, sandbox), rows_of(path)))
        passed, empty = sum(one for one, _ in results), [one for _, some in results for one in some]
        print(f"{path.name}, {sandbox.name}: {passed} of {len(results)} solutions pass")
        if empty:
            print(f"{path.name}, {sandbox.name}: {empty.count(False)} of {len(empty)} empty functions fail")
        missed |= passed < len(results) or empty.count(False) < len(empty)
    return missed


if __name__ == "__main__":
    sys.exit(main())
