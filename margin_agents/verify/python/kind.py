"""Code as a kind of answer: two programs agree when they behave the same."""

import ast
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from margin_agents._util.paths import StrPath
from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.likeness import ByLikeness
from margin_agents.answers.kinds.base import Kind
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


class Behaviour(NamedTuple):
    key: Hashable
    """Programs that share one agree."""
    faults: int
    """It misses so many of the results that the task states."""


class CodeKind(Kind):
    """This is the kind `code` with options. Its answer is a Python program.

    Programs run in a sandbox on the example calls in the task and the replies, and agree if every call ends
    alike. With `out`, each runs at that path in a copy of the project. With `probe=False` nothing runs, and
    programs agree if they differ only in layout, comments and docstrings. The other arguments are those of
    `CodeVerifier`.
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
        return self.comparison(task).group(responses)

    def comparison(self, task: str | None) -> Comparison:
        return ByBehaviour(self, task)

    @cached_property
    def workspace(self) -> Workspace:
        """Programs run here. Without a sandbox, this raises `SandboxError`."""
        project = Project(find_root(self._out)) if self._out else None
        out = self._out or DEFAULT_OUT
        return Workspace(project, out, python=self._python, sandbox=self._sandbox, limits=self._limits)


class ByBehaviour(ByLikeness):
    """A program runs again only if a later reply brings new example calls."""

    kind: CodeKind

    def __init__(self, kind: CodeKind, task: str | None) -> None:
        super().__init__(kind, task)
        self._runs: dict[tuple[Probe, ...], dict[str, Behaviour]] = {}
        """This holds what programs did, by the calls that they were given and by their shape."""

    def group(self, responses: Sequence[Response]) -> list[int]:
        answers = [response.answer for response in responses]
        keys: dict[str, Hashable] = {answer: _shape(answer) for answer in answers}
        if self.kind.probe:
            replies = [response.text or response.answer for response in responses]
            for answer, behaviour in self._behaviours(answers, self.task or "", replies).items():
                keys[answer], self.faults[answer] = behaviour
        numbers: dict[Hashable, int] = {}
        # A program without a key agrees with nothing, not even with a copy of itself.
        return [numbers.setdefault(keys[answer] or n, len(numbers)) for n, answer in enumerate(answers)]

    def _behaviours(self, answers: list[str], task: str, replies: list[str]) -> dict[str, Behaviour]:
        trees = {answer: tree for answer in answers if (tree := parse(answer))}
        probes = choose_probes(task, replies, list(trees.values()))
        broken = Behaviour(None, 1 + sum(probe.result is not None for probe in probes))
        if len(answers) == 1 and broken.faults == 1:  # there is nothing to compare it with
            return {}
        workspace, imports = self.kind.workspace, shown_imports(task)

        def behaviour(answer: str) -> Behaviour:
            main = main_function(trees[answer])
            job = {
                "runner": "run_probes",
                "imports": [] if workspace.project else imports,
                "is_script": not probes and set(defined_names(trees[answer])) <= {"main"},
                "calls": [
                    (name or main, arguments, result, _SECONDS_PER_CALL / (10 if is_varied else 1))
                    for name, arguments, result, is_varied in probes
                ],
                "seconds": _SECONDS_PER_CALL,
            }
            with workspace.holding(answer) as copy:
                report = workspace.run(copy, job).result
            if report is None:  # which may be for a package that the sandbox lacks
                return broken if broken.faults > 1 else Behaviour(None, 0)
            effects, faults = report
            if any(did_something for did_something, _ in effects):
                return Behaviour(tuple(effects), faults)
            return Behaviour(None if probes else _shape(answer), faults)

        shapes = {answer: _shape(answer) for answer in trees}
        one_of = {shapes[answer]: answer for answer in sorted(trees)}
        seen = self._runs.setdefault(tuple(probes), {})
        new = once_each(behaviour, [answer for shape, answer in one_of.items() if shape not in seen])
        seen.update((shapes[answer], found) for answer, found in new.items())
        return {answer: seen[shapes[answer]] if answer in trees else broken for answer in answers}


def _shape(code: str) -> str:
    """Give the program without its layout, comments and docstrings."""
    if (tree := parse(code)) is None:
        return code
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    try:
        return ast.dump(tree)
    except (RecursionError, ValueError):  # a sum of a thousand terms, or a number of as many digits
        return code
