"""A question with a known answer, and what came of putting a task to the pool."""

from dataclasses import dataclass, field

from margin_agents.records import Decision, Failure, Response


@dataclass(frozen=True)
class Question:
    id: str
    group: str
    prompt: str
    truth: str


@dataclass(frozen=True)
class Result:
    task: str
    group: str
    decision: Decision | None
    """`None` if no agent answered."""
    failures: list[Failure]
    grades: dict[str, bool] = field(default_factory=dict)
    """By agent. One whose answer could not be tested is left out."""
    resumed: bool = False
    """The decision came from the store, and no model was asked."""

    @property
    def responses(self) -> list[Response]:
        return self.decision.responses if self.decision else []

    @property
    def correct(self) -> bool:
        decision = self.decision
        return decision is not None and not decision.abstained and self.grades.get(decision.agent, False)
