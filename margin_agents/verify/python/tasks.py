"""Tasks with hidden tests, in the formats of HumanEval and MBPP."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from margin_agents.errors import InputError
from margin_agents.verify.python.extraction import parse
from margin_agents.verify.sandbox.base import Sandbox, SandboxError
from margin_agents.verify.workspace import Workspace, once_each


@dataclass(frozen=True)
class CodeTask:
    id: str
    prompt: str
    """The models see this."""
    tests: str
    """These are hidden. They run after the answer, in the same namespace."""
    opening: str = ""
    """This is the code in the prompt, which an answer may continue or replace."""

    def grade(self, answers: Sequence[str], *, sandbox: Sandbox | None = None) -> list[bool | None]:
        """Say whether each answer passes, with `None` where the sandbox or the tests are at fault."""
        workspace = Workspace(sandbox=sandbox)
        if parse(self.tests) is None:
            return [None] * len(answers)

        def passes(answer: str) -> bool | None:
            steps = [*(("solution.py", part) for part in self._program(answer)), ("tests.py", self.tests)]
            try:
                with workspace.holding("") as copy:
                    run = workspace.run(copy, {"runner": "run_script", "name": "solution", "steps": steps})
            except SandboxError:
                return None
            return bool(run.result == "passed")

        grades = once_each(passes, answers)
        return [grades[answer] for answer in answers]

    def _program(self, answer: str) -> list[str]:
        if not self.opening:
            return [answer]
        if not any(line.startswith(("def ", "async def ")) for line in answer.splitlines()):
            # Only the function's body, with or without its indentation.
            return [f"{self.opening}\n{textwrap.indent(textwrap.dedent(answer), '    ')}"]
        if answer.lstrip("\n")[:1].isspace():
            return [f"{self.opening}\n{answer}"]
        return [self.opening, answer] if parse(self.opening) else [answer]


def code_task(row: Mapping[str, Any]) -> CodeTask | None:
    """Read a row of HumanEval or MBPP (full or sanitized). Any other row gives `None`."""
    if "entry_point" in row and "test" in row:
        opening, entry_point, test = (_text(row, field) for field in ("prompt", "entry_point", "test"))
        # With the instruction in front, small models copy the docstring and stop.
        prompt = (
            f"```python\n{opening.strip()}\n```\n\nImplement this function. Write only code, no comments."
        )
        return CodeTask(
            str(row.get("task_id", entry_point)), prompt, f"{test}\ncheck({entry_point})\n", opening
        )
    if "test_list" in row:
        text, asserts = _text(row, "prompt" if "prompt" in row else "text"), _lines(row, "test_list")
        if not asserts:
            raise InputError(f"Task {row.get('task_id')} has no tests. Give it some in 'test_list'.")
        setup = [*_lines(row, "test_imports"), str(row.get("test_setup_code") or "")]
        # MBPP's text doesn't name the function, so one test is shown. The others stay hidden.
        prompt = f"{text}\nIt must pass this test:\n\n```python\n{asserts[0]}\n```"
        return CodeTask(str(row.get("task_id", text)), prompt, "\n".join([*setup, *asserts]))
    return None


def _text(row: Mapping[str, Any], field: str) -> str:
    value = row.get(field)
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"Task {row.get('task_id')} needs text in its field {field!r}.")
    return value


def _lines(row: Mapping[str, Any], field: str) -> list[str]:
    value = row.get(field) or []
    if not isinstance(value, list) or not all(isinstance(line, str) for line in value):
        raise InputError(f"Task {row.get('task_id')} needs a list of lines of Python in its field {field!r}.")
    return value
