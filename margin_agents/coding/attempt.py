"""The result of one round."""

from dataclasses import dataclass, field

from margin_agents.coding.candidates import Editing
from margin_agents.errors import InputError
from margin_agents.records import Decision
from margin_agents.verify import Check

_REPAIRS = "/repair"


@dataclass(frozen=True)
class Attempt:
    """An attempt is the result of one round. It changes no file until you call `apply`."""

    decision: Decision
    """Its `answer` is the best code, and its `verified` says whether that passed the tests."""
    checks: dict[str, Check]
    """This maps each agent to its `Check`. Without tests, it has only those whose edits can't be used."""
    task: str
    """This is the task as it was first put to the models, with the files and without their keys."""
    _kind: Editing = field(repr=False, compare=False)

    @property
    def failure(self) -> str | None:
        """If the best code failed, this is the tests' output, or says why its edits can't be used."""
        check = self.checks.get(self.decision.agent)
        return check.output if check and not check.passed else None

    @property
    def changes(self) -> dict[str, str | None]:
        """This maps each changed file's path to its new text, or to `None` if it is deleted."""
        files, changes = self._kind.files, self._kind.candidates[self.decision.answer].changes
        return {name: new for name, new in changes.items() if not files.has(name, new)}

    @property
    def diff(self) -> str:
        """These are the changes as a unified diff."""
        return self._kind.files.diff(self.changes)

    @property
    def scope_of_repairs(self) -> str:
        """Mending code with a hint is other work than writing it, so it is learned apart."""
        return self.decision.scope.removesuffix(_REPAIRS) + _REPAIRS

    def apply(self) -> None:
        """Write all of the changes, or none."""
        if self.failure is not None:
            raise InputError("An attempt that failed is not written. Repair it, or take attempt.changes.")
        self._kind.files.write(self.changes)
