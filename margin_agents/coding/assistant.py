"""Ask a pool for code, and ask again with the failure if no candidate passes."""

from pathlib import Path

from margin_agents._util.paths import StrPath
from margin_agents.coding.attempt import Attempt
from margin_agents.coding.candidates import Editing
from margin_agents.coding.files import Files
from margin_agents.coding.finding.selection import DEFAULT_SIZE
from margin_agents.coding.fixing.bug_fix import SUITE_SECONDS, BugFix, FixAttempt
from margin_agents.coding.masking import Masks
from margin_agents.coding.messages import Paths, fenced, filled, listed, named_file
from margin_agents.errors import InputError, StoreError
from margin_agents.pool.prompts import Prompts
from margin_agents.records import voters
from margin_agents.router import Router
from margin_agents.verify import Check, CodeKind, CodeVerifier, Limits
from margin_agents.verify.project import find_root
from margin_agents.verify.runners import find_environment, find_test_command
from margin_agents.verify.workspace import DEFAULT_OUT


class Assistant:
    """An assistant has a router's pool write or fix code. See docs/code.md#in-python.

    With `tests`, every candidate is tested and the pool learns from each result. `kind` says how programs are
    compared without tests, and `prompts` is a folder of your own prompts.
    """

    def __init__(
        self,
        router: Router,
        tests: CodeVerifier | None = None,
        *,
        kind: CodeKind | None = None,
        prompts: StrPath | None = None,
    ) -> None:
        self._router, self._tests, self._prompts = router, tests, Prompts(prompts)
        self._kind = kind

    def write(
        self, task: str, *, file: Paths | None = None, context: Paths = (), out: StrPath | None = None
    ) -> Attempt:
        """Have the pool write code, and return an `Attempt`.

        `file` names files to change or to make, and `context` files to read. `out` is where new code goes.
        """
        if not task.strip():
            raise InputError("The task is empty. Say what the code should do.")
        named = listed(file or ())
        kind = self._editing(task, named, out)
        parts = [named_file(self._prompts, "code_context", path, kind.masks) for path in listed(context)]
        how = "code_edit" if kind.prompt_names()[0] == "code_edits" else "code_file"
        for path in named:
            if path.exists():
                parts.append(named_file(self._prompts, how, path, kind.masks))
            else:
                parts.append(filled(self._prompts, "code_new", path=str(path)))
        # Whatever would spoil the round is found before a model is paid.
        if kind.code.probe and kind.is_python:
            kind.code.workspace  # noqa: B018
        message = kind.masks.hide("\n\n".join([*parts, task]))
        return self._ask(message, message, kind, scope=None)

    def fix(
        self, report: str, *, file: Paths = (), context: Paths = (), size: int = DEFAULT_SIZE
    ) -> FixAttempt:
        """Find the code that a bug report is about, have the models fix it, and return a `FixAttempt`.

        It works on the project around the working folder, and finds its tests if the assistant has none. The
        models are sent at most `size` characters of the project, beginning with any `file`.
        """
        if self._tests:
            tests = self._tests.anew()
        else:
            tests = CodeVerifier(
                command=find_test_command(), python=find_environment(), limits=Limits(SUITE_SECONDS)
            )
        job = BugFix(tests, report, file=file, context=context, size=size, prompts=self._prompts)
        return job.ask(self._router)

    def repair(self, attempt: Attempt) -> Attempt:
        """Hold a further round, in which every model sees the best failed attempt and why it failed."""
        if attempt.failure is None:
            raise InputError("Only an attempt that failed its tests can be repaired. Check attempt.failure.")
        if isinstance(attempt, FixAttempt):
            return attempt.job.repair(self._router, attempt)
        kind, answer = attempt._kind, attempt.decision.answer  # noqa: SLF001
        best = kind.candidates[answer]
        if self._tests and (project := self._tests.workspace.project):
            kind.masks.learn_files(project.contents())
        is_whole = kind.prompt_names()[0] == "code" and not best.fault and set(best.changes) <= {kind.main}
        is_whole = is_whole and None not in best.changes.values()
        # A diff could quote files that the models were never shown, so they get the reply instead.
        prompt = "repair" if is_whole else "repair_edits"
        code = kind.masks.hide_in_output(answer) if is_whole else best.reply
        message = filled(
            self._prompts,
            prompt,
            task=attempt.task,
            code=fenced(code),
            failure=fenced(kind.masks.hide_in_output(attempt.failure), "text"),
        )
        return self._ask(attempt.task, message, kind, attempt.scope_of_repairs)

    def _editing(self, task: str, named: list[Path], out: StrPath | None) -> Editing:
        tests, out = self._tests, out or (None if named or not self._tests else self._tests.out)
        if out and len(named) > 1:
            raise InputError("--out takes the place of one file, and several were named. Leave it out.")
        in_any_file = tests is not None and tests.command is not None
        targets = [Path(out)] if out else named or ([] if in_any_file else [Path(DEFAULT_OUT)])
        root = (tests and tests.root) or find_root((targets[0] if targets else Path()).resolve())
        if len(targets) > 1 or in_any_file:
            for path in targets:
                if not path.resolve().is_relative_to(root):
                    raise InputError(f"{path} lies outside the project {root}. Change one project at a time.")
        files = Files(root, targets, tests.paths if tests else (), start=named[0] if out and named else None)
        main = files.named[0] if len(files.named) == 1 else None
        shown = files.named if named else []
        untouched = {files.real(name): text for name in shown if (text := files.origin(name))}
        proves = tests is not None and tests.rehearse(list(map(files.real, shown)), task, untouched)
        code = self._kind or self._default_kind(main, proves)
        return Editing(code, files, Masks(root), shown, main, task, proves)

    def _default_kind(self, main: str | None, proves: bool) -> CodeKind:
        """Where no test can tell the candidates apart, their behaviour does."""
        if self._tests is None or proves:
            return CodeKind(probe=not proves)
        return CodeKind(out=main if main and main.endswith(".py") else None, **self._tests.place)

    def _ask(self, task: str, message: str, kind: Editing, scope: str | None) -> Attempt:
        checks: dict[str, Check] = {}

        def check(answer: str) -> Check:
            assert self._tests
            candidate = kind.candidates[answer]
            if answer not in checks and not candidate.fault:
                changes = {kind.files.real(name): text for name, text in candidate.changes.items()}
                checks[answer] = self._tests.check(
                    changes, main=kind.files.real(kind.main) if kind.main else None
                )
            return checks.get(answer) or Check(False, candidate.fault or "", 0)

        # Tests that passed before can rule a candidate out, but say nothing of whether it does the task.
        kind.screen = None if kind.can_prove or not self._tests else lambda answer: check(answer).passed
        verifier = (lambda _, answer: check(answer).grade) if kind.can_prove else _no_grade
        try:
            decision = self._router.ask(
                message, kind=kind, scope=scope, verifier=verifier if self._tests else None
            )
        except StoreError as error:
            error.decision = error.decision and kind.with_keys(error.decision)
            raise
        for answer, candidate in kind.candidates.items():
            if candidate.fault:
                checks[answer] = Check(False, candidate.fault, 0)
        by_agent = {
            vote.agent: checks[vote.answer] for vote in voters(decision.responses) if vote.answer in checks
        }
        return Attempt(kind.with_keys(decision), by_agent, task, kind)


def _no_grade(_task: str, _answer: str) -> None:
    """This takes the place of a router's own verifier, which may be these same tests."""
