"""Code as a kind of answer: two programs agree when they behave the same."""

import ast
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from pathlib import Path

from margin_agents._util.paths import StrPath
from margin_agents.answers.agreement import Grouper, grouper, overrides
from margin_agents.answers.kind import Kind
from margin_agents.records import Response
from margin_agents.verify.project import Project, find_root
from margin_agents.verify.python.extraction import DEFINITIONS, find_program, parse
from margin_agents.verify.python.probes import (
    Probe,
    choose_probes,
    defined_names,
    main_function,
    shown_imports,
)
from margin_agents.verify.sandbox.base import Sandbox
from margin_agents.verify.sandbox.supervisor import Limits
from margin_agents.verify.workspace import DEFAULT_OUT, Workspace, once_each

_SECONDS_PER_CALL = 0.5

Runs = dict[tuple[Probe, ...], dict[str, Hashable]]
"""What programs did, by the calls that they were given and by their shape."""


class CodeKind(Kind):
    """A Python program.

    Programs are run in a sandbox on the example calls in the task and the replies, and agree if every call
    ends alike. With `out`, each runs at that path in a copy of the project. With `probe=False` nothing is
    run, and programs agree if they differ only in layout, comments and docstrings.
    """

    name = "code"
    short = False
    exclusive = False
    slow = True

    def __init__(
        self,
        *,
        probe: bool = True,
        out: StrPath | None = None,
        python: StrPath | None = None,
        sandbox: Sandbox | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.probe = probe
        self._out = None if out is None else Path(out).resolve()
        self._python, self._sandbox, self._limits = python, sandbox, limits

    def read(self, text: str) -> str | None:
        return find_program(text)

    def clean(self, answer: object) -> str:
        return find_program(str(answer)) or str(answer).strip()

    def same(self, first: str, second: str) -> bool:
        return _shape(first) == _shape(second)

    def group(self, responses: Sequence[Response], task: str) -> list[int]:
        return self._group(responses, task, {})

    def _group(self, responses: Sequence[Response], task: str, runs: Runs) -> list[int]:
        answers = [response.answer for response in responses]
        if self.probe and len(answers) > 1:
            keys = self._behaviours(answers, task, [r.text or r.answer for r in responses], runs)
        else:
            keys = {answer: _shape(answer) for answer in answers}
        numbers: dict[Hashable, int] = {}
        # A program without a key agrees with nothing, not even with a copy of itself.
        return [numbers.setdefault(keys.get(answer) or n, len(numbers)) for n, answer in enumerate(answers)]

    @cached_property
    def workspace(self) -> Workspace:
        """Where programs run. Raises `SandboxError` if there is no sandbox."""
        project = Project(find_root(self._out)) if self._out else None
        out = self._out or DEFAULT_OUT
        return Workspace(project, out, python=self._python, sandbox=self._sandbox, limits=self._limits)

    def _behaviours(
        self, answers: list[str], task: str, replies: list[str], runs: Runs
    ) -> dict[str, Hashable]:
        trees = {answer: tree for answer in answers if (tree := parse(answer))}
        probes = choose_probes(task, replies, list(trees.values()))
        workspace, imports = self.workspace, shown_imports(task)

        def behaviour(answer: str) -> Hashable:
            main = main_function(trees[answer])
            job = {
                "runner": "run_probes",
                "imports": [] if workspace.project else imports,
                "is_script": not probes and set(defined_names(trees[answer])) <= {"main"},
                "calls": [(name or main, arguments) for name, arguments in probes],
                "seconds": _SECONDS_PER_CALL,
            }
            with workspace.holding(answer) as copy:
                effects = workspace.run(copy, job).result
            if effects is None:
                return None
            if any(did_something for did_something, _ in effects):
                return tuple(effects)
            return None if probes else _shape(answer)

        shapes = {answer: _shape(answer) for answer in trees}
        one_of = {shapes[answer]: answer for answer in sorted(trees)}
        seen = runs.setdefault(tuple(probes), {})
        new = once_each(behaviour, [answer for shape, answer in one_of.items() if shape not in seen])
        seen.update((shapes[answer], effects) for answer, effects in new.items())
        return {answer: seen[shape] for answer, shape in shapes.items()}


@grouper.register
def _running_each_once(kind: CodeKind, task: str) -> Grouper:
    """A program runs again only if a later reply brings new example calls."""
    if overrides(kind, CodeKind.group):
        return lambda responses: kind.group(responses, task)
    return partial(kind._group, task=task, runs={})  # noqa: SLF001


def _shape(code: str) -> str:
    """The program without its layout, comments and docstrings."""
    if (tree := parse(code)) is None:
        return code
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    try:
        return ast.dump(tree)
    except (RecursionError, ValueError):  # a sum of a thousand terms, or a number of as many digits
        return code
