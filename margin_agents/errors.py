"""Every error that the package raises. Each message says how to mend the cause."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from margin_agents.records import Decision, Failure


class MarginError(Exception):
    """Every error of the package derives from this one."""


class InputError(MarginError, ValueError):
    """An argument, option or file is not usable as given. This is also a `ValueError`."""


def unknown_option(name: object, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(str(name), known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(known)}."
    return f"Unknown option {name!r}. {hint}"


class MissingExtraError(MarginError, ImportError):
    """A feature needs an extra, and the message says how to install it. This is an `ImportError`."""

    @classmethod
    def naming(cls, feature: str, extra: str) -> MissingExtraError:
        return cls(
            f"{feature} needs the '{extra}' extra. In a clone of margin-agents, run: pip install '.[{extra}]'"
        )


class NoAnswerError(MarginError):
    """No agent answered. `failures` holds each cause."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        self.failures = list(failures)
        causes = "".join(f"\n  {failure.agent}: {failure.error}" for failure in failures)
        super().__init__(f"No agent gave an answer.{causes}")

    @property
    def callers_fault(self) -> str | None:
        """This is the cause, if every agent that was reached turned the request itself down."""
        causes = {failure.cause for failure in self.failures} - {"left_out", "budget"}
        return max(causes) if causes and causes <= {"rejected", "too_long"} else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.failures,)


class BudgetError(MarginError):
    """The budget is spent, and the pool has no free agent. No call was made."""


class AbstainedError(MarginError):
    """The pool was not sure enough. `decision` holds its best answer and still takes feedback."""

    def __init__(self, decision: Decision) -> None:
        self.decision = decision
        super().__init__(
            f"The pool abstained: its best answer is right with probability {decision.probability:.2f} "
            f"(decision {decision.id}). It answers once feedback has shown that it can keep to max_error, "
            "so grade some decisions like this one, or raise max_error."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision,)


class UnknownDecisionError(MarginError, LookupError):
    """The store holds no decision with that id or key."""


class FeedbackConflictError(MarginError):
    """Feedback contradicts earlier feedback on the same decision."""


class StoreError(MarginError):
    """The store can't be read or written.

    If models had already answered, `decision` holds the result. Its `id` is empty: it was not recorded,
    so it can't take feedback.
    """

    def __init__(self, message: str, decision: Decision | None = None) -> None:
        super().__init__(message)
        self.decision = decision
