"""Ask a pool for code, and ask again with the failure if no candidate passes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from margin_agents._util.paths import StrPath
from margin_agents.errors import InputError
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Decision, voters
from margin_agents.router import Router
from margin_agents.verify import Check, CodeKind, CodeVerifier
from margin_agents.verify.python.suite import read_source

_REPAIRS = "/repair"


@dataclass(frozen=True)
class Attempt:
    """One round. `decision.answer` is its best code, and `decision.verified` says whether that passed."""

    decision: Decision
    checks: dict[str, Check]
    """By agent. Empty without tests."""
    task: str
    """As first put to the models, with the files."""

    @property
    def failure(self) -> str | None:
        """What the tests printed, if the best code failed them."""
        check = self.checks.get(self.decision.agent)
        return check.output if check and not check.passed else None


class Assistant:
    """Has a router's pool write code. With `tests`, every candidate is tested and every result is learned."""

    def __init__(
        self,
        router: Router,
        tests: CodeVerifier | None = None,
        *,
        kind: CodeKind | None = None,
        prompts: StrPath | None = None,
    ) -> None:
        self._router, self._tests, self._prompts = router, tests, Prompts(prompts)
        self._kind = kind or CodeKind(probe=tests is None)

    def write(self, task: str, *, file: StrPath | None = None, context: Sequence[StrPath] = ()) -> Attempt:
        """The first round. `file` holds code to change, and `context` names files to read."""
        if not task.strip():
            raise InputError("The task is empty. Say what the code should do.")
        shown = [("code_context", path) for path in ([context] if isinstance(context, str) else context)]
        shown += [("code_file", file)] if file else []
        parts = [
            self._fill(name, path=str(path), code=_fenced(read_source(Path(path)))) for name, path in shown
        ]
        task = "\n\n".join([*parts, task])
        # Whatever would spoil the round is found before a model is paid.
        if self._tests:
            self._tests.rehearse()
        if self._kind.probe:
            self._kind.workspace  # noqa: B018
        return self._ask(task, task, scope=None)

    def repair(self, attempt: Attempt) -> Attempt:
        """A further round, in which every model sees the best failed code and what the tests printed."""
        if attempt.failure is None:
            raise InputError("Only an attempt that failed its tests can be repaired. Check attempt.failure.")
        code, failure = _fenced(attempt.decision.answer), _fenced(attempt.failure, "text")
        message = self._fill("repair", task=attempt.task, code=code, failure=failure)
        # Mending code with a hint is other work than writing it, so it is learned apart.
        return self._ask(attempt.task, message, attempt.decision.scope.removesuffix(_REPAIRS) + _REPAIRS)

    def _ask(self, task: str, message: str, scope: str | None) -> Attempt:
        checks: dict[str, Check] = {}

        def verifier(_task: str, code: str) -> bool:
            assert self._tests
            checks[code] = self._tests.check(code)
            return checks[code].passed

        decision = self._router.ask(
            message, kind=self._kind, scope=scope, verifier=verifier if self._tests else None
        )
        return Attempt(
            decision,
            {r.agent: checks[r.answer] for r in voters(decision.responses) if r.answer in checks},
            task,
        )

    def _fill(self, prompt: str, **values: str) -> str:
        return Template(self._prompts.text(prompt)).safe_substitute(values)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
