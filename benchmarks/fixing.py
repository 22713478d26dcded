"""What real models manage with `margin-agents fix`, on four bugs of one line each.

    python -m benchmarks.fixing ollama_chat/smollm2:360m ollama_chat/smollm2:1.7b

A check that no model sees says which fixes are right. The bugs, the reports and the checks are model-written.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from margin_agents.cli import main
from margin_agents.verify import CodeVerifier

MAX_TOKENS, TIMEOUT = 300, 70


class Bug(NamedTuple):
    report: str
    files: dict
    command: str
    check: str


def in_python(report, module, code, passing, check):
    test = f"from {module} import *\n\n\ndef test_{module}():\n    assert {passing}\n"
    files = {
        f"{module}.py": code,
        f"test_{module}.py": test,
        "greeting.py": 'def hello():\n    return "Hi"\n',
    }
    return Bug(report, files, "python -m pytest", f'python -c "from {module} import *; assert {check}"')


BUGS = [
    in_python(
        "mean([1, 2]) gives 1, and should give 1.5.",
        "stats",
        "def mean(values):\n    return sum(values) // len(values)\n",
        "mean([2, 4]) == 3",
        "(mean([1, 2]), mean([1, 2, 3, 4])) == (1.5, 2.5)",
    ),
    in_python(
        "is_adult(18) is False, but someone who is 18 is an adult.",
        "ages",
        "def is_adult(age):\n    return age > 18\n\n\ndef is_child(age):\n    return age < 13\n",
        "is_adult(30) and is_child(5)",
        "is_adult(18) and is_adult(19) and not is_adult(17) and is_child(12)",
    ),
    Bug(
        "The total ignores quantities: three pens at 5 each cost 5, and should cost 15.",
        {
            "cart.js": "exports.total = (items) => items.reduce((sum, item) => sum + item.price, 0);\n",
            "cart.test.js": 'const assert = require("node:assert");\nconst { total } = require("./cart");\n'
            "assert.equal(total([{ price: 5, quantity: 1 }]), 5);\n",
        },
        "node --test",
        """node -e 'assert.equal(require("./cart").total([{price: 2, quantity: 4}]), 8)'""",
    ),
    in_python(
        'initials("") raises "IndexError: string index out of range". It should return "".',
        "names",
        'def initials(name):\n    return "".join(word[0] for word in name.split(" "))\n',
        'initials("Ada Byron") == "AB"',
        "(initials(''), initials('A B C')) == ('', 'ABC')",
    ),
]


def lay_out(bug):
    for name, text in bug.files.items():
        Path(name).write_text(text)


def is_right(bug, diff):
    """An answer whose edits can't be used is no diff."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        lay_out(bug)
        applying = subprocess.run(
            ["git", "apply"], input=f"{diff}\n".encode(), capture_output=True, check=False
        )
        return not applying.returncode and CodeVerifier(command=bug.check).check({}).passed


def attempt(bug, models):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        lay_out(bug)
        agents = (f'[[agents]]\nmodel = "{model}"\ntemperature = 0\n' for model in models)
        Path(".pool.toml").write_text("".join(agents))
        options = f"--config .pool.toml --store :memory: --max-tokens {MAX_TOKENS} --timeout {TIMEOUT}"
        arguments = ["fix", bug.report, "--test-command", bug.command, "--yes", "--json", *options.split()]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    print(result.stderr)
    return json.loads(result.stdout or "{}")


models, rows = sys.argv[1:] or sys.exit(__doc__), []
for bug in BUGS:
    print(f"\n===== {bug.report}", flush=True)
    started, result = time.monotonic(), attempt(bug, models)
    for reply in result.get("responses", ()):
        print(f"--- {reply['agent']}\n{reply['text']}\n")
    right = [reply["agent"] for reply in result.get("responses", ()) if is_right(bug, reply["answer"])]
    showing = [test["agent"] for test in result.get("tests", ()) if not test["rejected"]]
    rows.append((result.get("agent") in right, bool(result.get("files")), right, showing))
    print(
        f"\nRight fixes: {right}. Tests that count: {showing}. Chosen: {result.get('agent')}. "
        f"Written by --yes: {result.get('files', [])}. {time.monotonic() - started:.0f} s",
        flush=True,
    )

print(f"\nOf {len(rows)} bugs, the chosen fix was right in {sum(row[0] for row in rows)}.")
written = [is_good for is_good, is_written, *_ in rows if is_written]
print(f"--yes wrote {len(written)}, of which {sum(written)} were right.")
for model in models:
    fixes, tests = (sum(model in row[column] for row in rows) for column in (2, 3))
    print(f"{model}: {fixes} right fixes, {tests} tests that count")
