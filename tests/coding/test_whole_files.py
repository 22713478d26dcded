"""A block replaces a file only if it is recognisably that file, at any length."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents.coding.candidates import Editing
from margin_agents.coding.files import Files
from margin_agents.coding.masking import Masks
from margin_agents.verify import CodeKind
from tests.support.edits import search, whole

SETTINGS = "host: example.org\nport: 8080\nretries: 3\nlog:\n  level: info\n  file: shop.log\n"
SCRIPT = '''"""Discs."""
import math


def area(r):
    # In square metres.
    total = 0
    total += math.pi * r
    return total


def name():
    print("Named.")
    return "disc"


if __name__ == "__main__":
    print(area(2))
'''
ADD = "// Sums.\nfunction add(a, b) {\n  log(a);\n  return a - b;\n}\n\nmodule.exports = { add };\n"
README = "# Shpo\n\nIt sells hats to the public.\n\n## Use\n\nOpen the page, and pick one.\n"
CELLS = [{"cell_type": "code", "source": [line]} for line in ("import os", "x = 1", "print(x)")]
NOTEBOOK = json.dumps({"cells": CELLS, "nbformat": 4})


def read(name, old, reply, task="Make the change."):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path(name).write_text(old)
        files = Files(Path.cwd(), [Path(name)])
        kind = Editing(CodeKind(probe=False), files, Masks(Path()), [name], name, task)
        return kind.candidates.get(kind.read(reply))


@pytest.mark.parametrize(
    ("name", "old", "changes", "task"),
    [
        ("app.yaml", SETTINGS, {"retries: 3": "retries: 5\ntimeout: 9"}, ""),
        ("app.yaml", "retries: 3\n", {"3": "[1, 2, 4, 8, 16, 32]"}, ""),
        ("app.yaml", "retires: 3\n", {"retires": "retries"}, ""),
        ("app.yaml", SETTINGS, {"log:\n  level: info\n  file: shop.log\n": ""}, "Remove the log section."),
        ("app.yaml", SETTINGS, {"host: example.org\n": "", "log:": "host: example.org\nlog:"}, ""),
        ("VERSION", "1.2.3\n", {"1.2.3": "1.3.0"}, ""),
        ("disc.py", SCRIPT, {"total = 0\n    total += math.pi * r\n    return total": "return 3 * r**2"}, ""),
        ("disc.py", SCRIPT, {"import math\n": "", "math.pi": "3.14"}, ""),
        ("disc.py", SCRIPT, {'    print("Named.")\n': ""}, "name() must be silent."),
        ("todo.py", "# TODO: write it\n", {"# TODO: write it": "def f():\n    return 1"}, ""),
        ("add.js", ADD, {"  log(a);\n  return a - b;": "  return a + b;"}, ""),
        ("add.js", ADD, {"// Sums.": "// Less.\nfunction sub(a, b) {\n  return a - b;\n}\n// Sums."}, ""),
        ("README.md", README, {"Shpo": "Shop", "It sells hats to the public.": "Buy headwear here!"}, ""),
        ("README.md", README, {"## Use": "---\n\n- one\n\n> two\n\n>>> 3\n\n## Use"}, ""),
        ("a.ipynb", NOTEBOOK, {"x = 1": "x = 2", ", ": ",\n"}, ""),
    ],
)
def test_the_file_with_a_change_is_taken(name, old, changes, task):
    new = old
    for before, after in changes.items():
        new = new.replace(before, after)
    candidate = read(name, old, whole(name, new), task or "Make the change.")
    assert (candidate.fault, candidate.changes[name].strip()) == (None, new.strip())


@pytest.mark.parametrize(
    ("name", "old", "block", "reason"),
    [
        ("app.yaml", SETTINGS, "retries: 5", "lacks these lines:\nhost: example.org"),
        ("app.yaml", SETTINGS, SETTINGS.replace("port: 8080\n", ""), "port: 8080"),
        ("app.yaml", "retries: 3\n", "sed -i 's/3/5/' app.yaml", "about the file"),
        ("app.yaml", "retries: 3\n", "cat > app.yaml <<END\nretries: 5\nEND", "about the file"),
        ("app.yaml", "retries: 3\n", "# Before\nretries: 3\n# After\nretries: 5", "twice"),
        ("app.yaml", "retries: 3\n", "1 | retries: 5", "lacks"),
        ("disc.py", SCRIPT, SCRIPT.partition("if __name__")[0], "__main__"),
        ("disc.py", SCRIPT, SCRIPT.replace("import math", ""), "import math"),
        ("disc.py", SCRIPT, SCRIPT.replace('    print("Named.")\n', ""), "Named."),
        (
            "add.js",
            ADD,
            ADD.replace("  return a - b;", "-  return a - b;\n+  return a + b;"),
            "mark of an edit",
        ),
        ("run.sh", "#!/bin/sh\necho ready\n", "ready\ndone", "lacks"),
        ("a.ipynb", NOTEBOOK, "x = 2", "not valid as a .ipynb"),
        ("a.ipynb", NOTEBOOK, json.dumps({"cells": CELLS[1:2], "nbformat": 4}), "import os"),
        ("README.md", README, README + "\n```\nmake\n```\n\nThat is all.", "four backticks"),
    ],
)
def test_anything_else_fails_with_a_reason(name, old, block, reason):
    candidate = read(name, old, whole(name, block))
    assert not candidate.changes
    assert reason in candidate.fault


@pytest.mark.parametrize(
    "reply",
    [
        "### Node.js\n```js\n{new}```",
        "```js\n{new}```\nIt prints:\n```\n" + "a long line of output\n" * 9 + "```",
        "add.js\n```js\n{new}```\n**Node.js**\n```js\nconsole.log(require('./add').add(1, 2));\n```",
        "add.js\n```js\n{new}```\n### Input/Output\n```\n3\n```",
    ],
)
def test_the_file_is_told_from_the_blocks_and_headings_around_it(reply):
    new = ADD.replace("a - b", "a + b")
    assert read("add.js", ADD, reply.format(new=new)).changes == {"add.js": new}


def test_a_new_file_that_the_change_uses_is_made():
    reply = whole("add.js", f"const log = require('./notes');\n{ADD}") + whole(
        "### notes.js", "exports.a = 1;"
    )
    assert list(read("add.js", ADD, reply).changes) == ["add.js", "notes.js"]


WORDS = ["apple", "bridge", "copper", "dolphin", "engine", "forest", "guitar", "honey", "island", "jungle"]
FORMATS = {
    "a.yaml": "{}: {}",
    "a.py": "{} = {}",
    "a.js": "const {} = {};",
    "a.env": "{}={}",
    "a.md": "The {0} is {0} number {1}.",
    "a.sh": "{0} --{0} {1}",
}
SHAPES = [
    "{new}",
    "<<<<<<< ORIGINAL\n{old}\n=======\n{new}\n>>>>>>> UPDATED",
    "------- SEARCH\n{old}\n=======\n{new}\n+++++++ REPLACE",
    "*** Begin Patch\n*** Update File: {name}\n@@\n{minus}\n{plus}\n*** End Patch",
    "{minus}\n{plus}",
    "sed -i 's/{old}/{new}/' {name}",
    "...\n{new}\n...",
    "<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE",
]


@pytest.mark.slow
@settings(derandomize=True, database=None, max_examples=400, deadline=None)
@given(
    st.data(),
    st.sampled_from(list(FORMATS)),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=10, unique=True),
    st.sampled_from(SHAPES),
    st.sampled_from(["", "{name}", "### Node.js", "Change this in `{name}`:"]),
)
def test_no_reply_makes_a_file_lose_lines_that_no_edit_names(data, name, words, shape, caption):
    lines = [FORMATS[name].format(word, 1) for word in words]
    start = data.draw(st.integers(0, len(lines) - 1))
    end = data.draw(st.integers(start + 1, len(lines)))
    place = data.draw(st.integers(start, end - 1))
    changed = [*lines[:place], FORMATS[name].format(words[place], 22), *lines[place + 1 :]]
    old, new = "\n".join(lines[start:end]), "\n".join(changed[start:end])
    minus, plus = (mark + text.replace("\n", f"\n{mark}") for mark, text in (("-", old), ("+", new)))
    block = shape.format(old=old, new=new, minus=minus, plus=plus, name=name)
    candidate = read(name, "\n".join(lines) + "\n", whole(caption.format(name=name), block))
    right = {name: "\n".join(changed) + "\n"}
    is_usable = shape == SHAPES[-1] or (shape == SHAPES[0] and end - start == len(lines))
    assert (candidate.changes if candidate else {}) == (right if is_usable else {})


def test_lines_that_an_edit_names_may_go():
    candidate = read("app.yaml", SETTINGS, search("app.yaml", "port: 8080\nretries: 3", "retries: 3"))
    assert candidate.changes == {"app.yaml": SETTINGS.replace("port: 8080\n", "")}
