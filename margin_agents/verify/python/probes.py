"""Choose the calls on which programs are compared, from the task and from the models' replies."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from margin_agents.verify.python.examples import stated_result, variations
from margin_agents.verify.python.extraction import DEFINITIONS, code_blocks, parse

MAX_PROBES = 24
_LONGEST_CALL = 600


class Probe(NamedTuple):
    name: str | None
    """`None` stands for whatever each program calls its main function."""
    arguments: str
    """They are written with their brackets."""
    result: str | None = None
    """The task says that the call gives this, which is written in Python."""
    is_varied: bool = False


def defined_names(program: ast.Module) -> list[str]:
    return [node.name for node in program.body if isinstance(node, DEFINITIONS)]


def main_function(program: ast.Module) -> str | None:
    """Name the last definition that no other one uses."""
    nodes = [n for n in program.body if isinstance(n, DEFINITIONS) and not re.match(r"_|test|main$", n.name)]
    used = {n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name) and n.id != node.name}
    names = [node.name for node in nodes]
    return next(reversed([name for name in names if name not in used] or names), None)


def choose_probes(task: str, replies: Sequence[str], programs: Sequence[ast.Module]) -> list[Probe]:
    """Take the task's examples, the replies' in turn so that no model supplies all, and variations."""
    defined = {name for program in programs for name in defined_names(program)}
    # Helpers differ from one right program to the next, so only what the task names is called.
    asked = {name for name in defined if re.search(rf"\b{name}\(|`{name}`", task)}
    names = asked or {name for program in programs if (name := main_function(program))}
    proposed = chain.from_iterable(zip_longest(*(_calls(reply, names) for reply in sorted(replies))))
    calls: dict[tuple[str | None, str], str | None] = {}
    for name, arguments, result in _calls(task, names):
        key = name if asked else None, arguments
        calls[key] = calls.get(key) or result
    shown = list(calls)
    for name, arguments, _ in filter(None, proposed):  # what a model says of its own code proves nothing
        calls.setdefault((name if asked else None, arguments))
    probes = [Probe(*call, result) for call, result in calls.items()][:MAX_PROBES]
    by_name = {
        name: [arguments for other, arguments in shown if other == name][:MAX_PROBES] for name, _ in shown
    }
    return probes + [
        Probe(name, arguments, is_varied=True)
        for name, examples in by_name.items()
        for arguments in variations(examples, MAX_PROBES // len(by_name))
    ]


def shown_imports(task: str) -> list[str]:
    """List the imports in the task's own code, which a model may take as given."""
    trees = filter(None, map(parse, code_blocks(task) or [task]))
    return [ast.unparse(n) for tree in trees for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom)]


def _calls(text: str, names: set[str]) -> Iterator[tuple[str, str, str | None]]:
    for found in re.finditer(r"(?<!def )(?<!class )\b(\w+)\(", text):
        if found[1] not in names:
            continue
        rest = text[found.end() - 1 :][: 2 * _LONGEST_CALL]
        ends = (end.end() for end in re.finditer(r"\)", rest[:_LONGEST_CALL]))
        for tree, end in islice(((tree, end) for end in ends if (tree := parse("f" + rest[:end]))), 1):
            variables = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)][1:]
            # `slugify(title)` is a signature, and `fib(n - 1)` a piece of the program.
            if all(hasattr(builtins, name) for name in variables):
                before = text[max(found.start() - _LONGEST_CALL, 0) : found.start()]
                yield found[1], ast.unparse(tree).removeprefix("f"), stated_result(before, rest[end:])
