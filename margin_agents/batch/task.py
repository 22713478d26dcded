"""A question, and what came of putting a task to the pool."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from margin_agents.answers.comparison.fields.grading import Marked
from margin_agents.records import STUDENT, Decision, Failure, Response, voters


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    group: str
    prompt: str
    truth: str | None
    also_right: tuple[str, ...] = ()
    is_key: bool = False
    """The id is the file's own, and not one that we made up."""


@dataclass(frozen=True)
class Result:
    task: str
    group: str
    decision: Decision | None
    """This is `None` if no agent answered."""
    failures: list[Failure]
    grades: Mapping[str, float] = field(default_factory=dict)
    """Each agent has a bool or a share of fields, unless its answer could not be tested."""
    resumed: bool = False
    """The decision came from the store, and no model was asked."""
    has_truth: bool = True
    truth: str | None = None
    merged: float | None = None
    """This is the grade of a record that was merged."""
    fields: Mapping[str, Marked] = field(default_factory=dict)
    rejected: Collection[str] = ()
    """Reviewers have turned down these answers in earlier decisions on the task."""

    @property
    def responses(self) -> list[Response]:
        return (
            [own for own in voters(self.decision.responses) if own.agent != STUDENT] if self.decision else []
        )

    @property
    def correct(self) -> float:
        """A merged record counts though some of its fields are in doubt."""
        if self.merged is not None:
            return self.merged
        decision = self.decision
        return decision is not None and not decision.abstained and self.grades.get(decision.agent, False)
