"""What a comparison takes and gives. Votes hold numbers and no text, so they are always stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from margin_agents.answers.comparison.fields.grading import Contradiction, Marks
from margin_agents.answers.comparison.fields.slots import Column
from margin_agents.records import STUDENT, Decision, Response

UNSTATED_CONFIDENCE = 0.5
PASS_MARK = 0.5
"""A grade from here up counts as right."""

Teacher = Literal["person", "run", "verifier", "judge", "silence"]


class Likeness(NamedTuple):
    """A likeness says how one reply stands beside the others."""

    shares: Mapping[str, float]
    """By agent, this says how much of that agent's reply this one says too. A missing share is 0."""
    size: float = 0.0
    """This is the logarithm of how much the reply says, or 0 if it is no prose."""
    refuses: bool = False
    calls_tools: bool = False
    faults: int = 0
    """A fault is, for instance, an example in the task that the reply gets wrong."""


class Vote(NamedTuple):
    """A vote is one agent's answer. All of a task's votes have a likeness, or all a column, or none has."""

    agent: str
    group: int
    """Votes for one answer share a number. Numbers run from 0, without gaps."""
    confidence: float
    source: str = "verbalized"
    version: str = ""
    likeness: Likeness | None = None
    column: Column | None = None
    peer_score: float = 0.0
    """The agent's agreement with the others in earlier decisions adds this much to its vote."""
    follow_up: bool = False
    """The agent was asked because earlier answers left doubt, so the task is no fair test of it."""
    fits: bool = True
    """An invalid tool call doesn't. It has no say, and any feedback grades it as wrong."""
    checksum: str = ""
    """A truth is compared with this where the answer is a tool call, which isn't stored."""
    prior: float | None = None
    """The user expects the agent to be right this often."""
    label: int | None = None
    """This is the answer's place in the task's set of labels."""
    probabilities: Sequence[tuple[int, float]] = ()
    """The agent gave these labels these probabilities."""

    @property
    def is_students(self) -> bool:
        """The student has a vote only to stand for a label that no agent gave. That vote comes last."""
        return self.agent == STUDENT

    @property
    def is_faulty(self) -> bool:
        has_faults = (self.column and not self.column.fits) or (self.likeness and self.likeness.faults)
        return bool(has_faults) or not self.fits

    @classmethod
    def of(cls, response: Response, group: int) -> "Vote":
        confidence = UNSTATED_CONFIDENCE if response.confidence is None else response.confidence
        return cls(response.agent, group, confidence, response.source, response.version or "")


class Candidate(NamedTuple):
    """A candidate is an answer that could be returned. A scorer proposes it, and a comparison words it."""

    vote: int | None
    """This is the index of the vote that gave it, or `None` for an answer that nobody gave."""
    column: Column | None = None
    answer: str = ""


class FieldChances(NamedTuple):
    """These say how sure the pool is of each slot of a record."""

    chances: Sequence[float]
    """Each is the chance that the slot is right if those above it are."""
    probabilities: Sequence[float]
    """Each is the chance that the slot is right together with all those above it."""
    doubts: Collection[int]


class Answers(NamedTuple):
    """This is a stored decision, as grading needs it."""

    decision: Decision
    votes: Sequence[Vote]
    shadows: Sequence[Vote]
    shown: Column | None


@dataclass(frozen=True)
class Grades:
    """Grades hold all that feedback has established about one decision."""

    known: dict[str, float] = field(default_factory=dict)
    """Each agent's grade runs from 0 to 1. With `marks`, it is the agent's share of right fields."""
    winner_only: bool = False
    """The feedback was about the winner, so the other agents' outcomes are to be inferred."""
    truth: str | None = None
    """Under `per_field`, this is a JSON list of the parts in which the truth was given."""
    marks: Marks | None = None
    thumb: float | None = None
    """This says whether a merged record was right as a whole, or how likely that is."""
    source: Teacher = "person"
    """The last two are hints: they teach the pool, but are not the decision's grades."""
    run: float | None = None
    """This is the outcome of the run from which the grades were worked out."""
    by_verifier: tuple[str, ...] = ()
    """Only a verifier has graded these agents, so a person may say otherwise."""
    label: int | None = None
    """The truth has this place in the task's set of labels, and no vote gave it."""

    @property
    def without_verifier(self) -> "Grades":
        known = {agent: grade for agent, grade in self.known.items() if agent not in self.by_verifier}
        return replace(self, known=known, by_verifier=()) if self.by_verifier else self

    @property
    def is_hint(self) -> bool:
        return self.source in ("judge", "silence")

    @property
    def is_guess(self) -> bool:
        """Each grade is only the chance that the answer is right."""
        return self.source == "judge" or (self.run is not None and self.run < 1)

    @property
    def doubts_record(self) -> bool:
        return self.thumb is not None and self.thumb < 1

    @property
    def is_empty(self) -> bool:
        return not self.known and self.thumb is None

    def with_known(self, new: Mapping[str, float], votes: Sequence[Vote]) -> "Grades":
        """Add agents' grades, or raise `Contradiction`."""
        for agent, grade in new.items():
            if self.known.get(agent, grade) != grade:
                raise Contradiction(f"{agent!r} is on record with the outcome {self.known[agent]:g}")
        known = {**self.known, **new}
        has_gaps = any(vote.agent not in known for vote in votes)
        return replace(self, known=known, winner_only=self.winner_only and has_gaps)
