"""What goes into the store and comes out of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.learning.observation import Observation
from margin_agents.learning.silence import ReportRates
from margin_agents.records import Decision, Failure, question_in
from margin_agents.store.conversation import Conversation

State = Literal["waiting", "right", "wrong", "graded", "passed_over", "superseded"]
"""Under `graded`, the feedback says nothing of the answer itself. `passed_over` is by an audit."""


class Digests(NamedTuple):
    """By these, `run` knows a task and each agent's answer again when the pool has changed."""

    task: str
    agents: Mapping[str, str]
    """Each covers the options that change what the agent answers."""
    truth: str = ""
    """This covers the truth that the file last had, and so tells a mended file from a corrected decision."""
    row: str = ""
    """This covers the row's cells, and so stays when they are put to the models in other words."""

    def asks_alike(self, other: "Digests", agent: str) -> bool:
        return self.task == other.task and self.agents.get(agent, "") == other.agents.get(agent)


class DecisionRecord(NamedTuple):
    """A decision, with all that another process needs to grade it."""

    decision: Decision
    observation: Observation
    kind_options: dict[str, Any] | None
    """They are `None` for a kind of the user's own, which can't be rebuilt from data."""
    pool: tuple[str, ...]
    """All these agents could have been asked."""
    task: str | None = None
    short: bool = False
    """Its answers may be stored."""
    digest: str | None = None
    """`run` knows the decision again by this digest of all that it asked."""
    awaited: tuple[str, ...] = ()
    """These agents may answer after it is stored."""
    rule: str | None = None
    """This names the vote's rule, unless that is the learned one."""
    spared: str | None = None
    """This says why some agents were not asked."""
    further_calls: Mapping[str, str] | None = None
    """Where agents are asked in turn, this says why each one after the first was asked."""
    span: str | None = None
    """It was made in this trace and span."""
    time: float = 0.0
    """It was stored at this time."""
    conversation: Conversation | None = None
    """It is kept under `store_text`. A decision from an older format has only its `task`."""
    user: str | None = None
    """The store keeps only a digest of the user, so a record that was read from it has none."""
    lesson: Grades | None = None
    """Its checks teach this as it is stored."""
    digests: Digests | None = None
    superseded: bool = False
    """A later run has decided its task anew. It is kept for its answers, and takes feedback by its id."""

    @property
    def voting_pool(self) -> tuple[str, ...]:
        """This leaves out the shadow agents, which come last."""
        return self.pool[: len(self.observation.heard) + self.observation.unheard]


class Unanswered(NamedTuple):
    """An ask in which every agent failed. It is kept only so that people can look it up."""

    id: str
    scope: str
    key: str | None
    failures: Sequence[Failure]
    conversation: Conversation | None = None
    user: str | None = None
    time: float = 0.0

    @property
    def task(self) -> str | None:
        return self.conversation and question_in(self.conversation.messages)


class RecentDecision(NamedTuple):
    id: str
    observation: Observation
    grades: Grades
    """They are empty without feedback."""
    time: float


class StoredDecision(NamedTuple):
    """A record and where its grading stands. Without feedback, its grades and events are `None`."""

    record: DecisionRecord
    grades: Grades | None
    first_event: int | None
    last_event: int | None
    graded_at: float | None
    """A person graded it then, and hasn't taken that back. Decisions that were graded together share it."""
    revision: int
    """It goes up with each change: feedback, a late answer or a new vote."""
    state: State
    log_end: int
    """This was the last event of its scope when it was found."""

    @property
    def own(self) -> Grades | None:
        """People gave these grades to this very decision. They outrank a verifier's and a run's."""
        grades = self.grades
        return grades.without_verifier if grades and self.is_graded and grades.source == "person" else None

    @property
    def is_graded(self) -> bool:
        return is_feedback(self.grades)

    def graded(self) -> Decision:
        decision, known = self.record.decision, self.grades.known if self.grades else {}
        responses = [own.model_copy(update={"grade": known.get(own.agent)}) for own in decision.responses]
        return decision.model_copy(update={"responses": responses})


def is_feedback(grades: Grades | None) -> bool:
    """Say whether a person has given these, and hasn't taken them back."""
    return not (grades is None or grades.is_empty or grades.source == "verifier")


class NewGrades(NamedTuple):
    stored: StoredDecision
    given: dict[str, Any]
    """This is the feedback as it came."""
    grades: Grades
    replace: bool
    rates: ReportRates | None = None
    """The scope's rates have been fitted anew."""
    hints: Sequence[tuple[StoredDecision, Grades]] = ()
    """These silent decisions are presumed to have these grades, to balance this one."""

    @property
    def only_confirms(self) -> bool:
        """A person agrees with the verifier's outcome, so nothing needs to be learned again."""
        earlier, stored = self.stored.grades, self.stored
        if earlier is None or earlier.source != "verifier" or stored.first_event != stored.last_event:
            return False
        return earlier == dataclasses.replace(
            self.grades, source="verifier", by_verifier=earlier.by_verifier, truth=None, run=None
        )
