"""The result of one round."""

from dataclasses import dataclass, field

from margin_agents.coding.candidates import Editing
from margin_agents.errors import InputError
from margin_agents.records import Decision
from margin_agents.verify import Check

_REPAIRS = "/repair"


@dataclass(frozen=True)
class Attempt:
    """One round. `decision.answer` is its best code, and `decision.verified` says whether that passed."""

    decision: Decision
    checks: dict[str, Check]
    """By agent. Without tests, only for those whose edits can't be used."""
    task: str
    """As first put to the models, with the files."""
    _kind: Editing | None = field(default=None, repr=False, compare=False)

    @property
    def failure(self) -> str | None:
        """What the tests printed, if the best code failed them. Or why its edits can't be used."""
        check = self.checks.get(self.decision.agent)
        return check.output if check and not check.passed else None

    @property
    def changes(self) -> dict[str, str | None]:
        """By path, the new text of each file that the best code changes, or `None` if it deletes the file."""
        if not self._kind:
            return {}
        files, changes = self._kind.files, self._kind.candidates[self.decision.answer].changes
        return {name: new for name, new in changes.items() if not files.has(name, new)}

    @property
    def diff(self) -> str:
        return self._kind.files.diff(self.changes) if self._kind else ""

    @property
    def scope_of_repairs(self) -> str:
        """Mending code with a hint is other work than writing it, so it is learned apart."""
        return self.decision.scope.removesuffix(_REPAIRS) + _REPAIRS

    def apply(self) -> None:
        """Write all of the changes, or none."""
        if self.failure is not None or not self._kind:
            raise InputError("An attempt that failed is not written. Repair it, or take attempt.changes.")
        self._kind.files.write(self.changes)
