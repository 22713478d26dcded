"""One decision before a reviewer: what can be picked, and a grade that can be taken back."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

from margin_agents.answers import built_in_class
from margin_agents.answers.comparison.evidence import PASS_MARK, Grades
from margin_agents.answers.comparison.fields.corrections import statements
from margin_agents.errors import FeedbackConflictError
from margin_agents.feedback.corrected import corrected_record
from margin_agents.feedback.grading import Feedback
from margin_agents.feedback.teaching import regrade, stored_decision
from margin_agents.learning.scorers import scorer_for
from margin_agents.records import RUN_KEY, STUDENT, Decision
from margin_agents.reporting.reasons import explained
from margin_agents.store import NewGrades, Store, StoredDecision, views
from margin_agents.store.metrics import state_of


class Option(NamedTuple):
    answer: str
    """Empty if it was not stored."""
    agents: list[str]


@dataclass(frozen=True)
class ReviewItem:
    stored: StoredDecision

    @classmethod
    def of(cls, store: Store, decision_id: str) -> Self:
        return cls(stored_decision(store, decision_id))

    @cached_property
    def decision(self) -> Decision:
        return explained(self.stored)

    @property
    def key(self) -> str:
        """If it means anything to a person."""
        return "" if (key := self.decision.key or "").startswith(RUN_KEY) else key

    @property
    def form(self) -> Literal["answer", "record", "reply"]:
        """Replies take a grade each, and the others a truth."""
        kind = built_in_class(self.decision.kind)
        if self.stored.record.kind_options is None or not (kind and kind.exclusive):
            return "reply"
        return "record" if kind.structured else "answer"

    @cached_property
    def options(self) -> list[Option]:
        """The pool's answer, its rivals, and then the labels that nobody gave, the likeliest first."""
        decision, seen = self.decision, self.stored.record.observation
        grouped = (*seen.votes, *seen.shadows) if scorer_for(seen.votes).goes_by_groups else ()
        groups = {vote.agent: vote.group for vote in grouped}
        spelt: dict[int | str, str] = {}
        agents: dict[str, list[str]] = {decision.answer: []}
        for one in sorted(decision.responses, key=lambda one: one.agent != decision.agent):
            answer = spelt.setdefault(groups.get(one.agent, one.agent), one.answer)
            agents.setdefault(answer, []).extend({one.agent} - {STUDENT})
        labels = () if seen.shown else (self.stored.record.kind_options or {}).get("choices", ())
        labels = sorted(labels, key=lambda label: -decision.probabilities.get(label, 0))
        return [Option(answer, agents.get(answer, [])) for answer in dict.fromkeys([*agents, *labels])]

    @property
    def agents(self) -> int:
        """So many agents answered."""
        return sum(len(option.agents) for option in self.options)

    @property
    def digest(self) -> str:
        """Of the options. A late answer or a new vote changes them."""
        return hashlib.sha256(json.dumps([one.answer for one in self.options]).encode()).hexdigest()[:16]

    @property
    def version(self) -> int:
        """Of its feedback."""
        return self.stored.last_event or 0

    @property
    def on_record(self) -> str | None:
        grades = self.stored.grades
        return self._in_words(grades) if grades and not grades.is_empty else None

    def meaning_of(self, feedback: Feedback) -> str:
        return self._in_words(feedback.added_to(None, self.stored.record, {}))

    def _in_words(self, grades: Grades) -> str:
        """Without agents' names."""
        if grades.truth and self.form == "record" and self.decision.answer:
            said = list(statements(corrected_record(self.stored.record, grades).tree))
            corrected = "; ".join(words for is_correction, words in said if is_correction)
            confirmed = "; ".join(words for is_correction, words in said if not is_correction)
            parts = {"Corrected": corrected, "Confirmed": confirmed}
            return ". ".join(f"{title}: {words}" for title, words in parts.items() if words)
        if grades.truth:
            return f"The right answer is {grades.truth}"
        state = state_of(self.stored.record, grades)
        if state in ("right", "wrong") and (grades.winner_only or len(grades.known) < 2):
            return f"The pool's answer is {state}"
        right = sum(grade >= PASS_MARK for grade in grades.known.values())
        return f"Right: {right} of the {len(grades.known)} graded replies"

    def picked(self, option: Option) -> Feedback:
        """That this one is right."""
        if option is self.options[0] and (self.decision.fields or not option.answer):
            return Feedback(correct=True)
        if self.form == "reply":
            return Feedback(outcomes=dict.fromkeys(option.agents, True))
        return Feedback(truth=option.answer)


def grade(store: Store, decision_id: str, feedback: Feedback, replacing: int | None = None) -> int:
    """Returns the version that `undo` goes back to. Only the version `replacing` may be contradicted."""

    def graded(stored: StoredDecision) -> NewGrades:
        replace = stored.is_graded and replacing == stored.last_event
        grades = feedback.added_to(None if replace else stored.own, stored.record, {})
        return NewGrades(stored, feedback.given(), grades, replace)

    return regrade(store, decision_id, graded)


def undo(store: Store, decision_id: str, version: int) -> None:
    """Take back the one grade that followed this version."""

    def earlier(stored: StoredDecision) -> NewGrades:
        log = views.grades_of(store, decision_id)
        if sum(number > version for number in log) != 1:
            raise FeedbackConflictError(
                "This decision has had other feedback since yours, so nothing was taken back. "
                "To correct it, grade it again."
            )
        return NewGrades(stored, {}, log.get(version, Grades()), replace=True)

    regrade(store, decision_id, earlier)
