"""One decision before a reviewer: what can be picked, and a grade that can be taken back."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self

from margin_agents._util.text import one_line
from margin_agents.answers import built_in_class
from margin_agents.answers.comparison.evidence import PASS_MARK, Grades
from margin_agents.answers.comparison.fields.corrections import Node, in_words, statements, told
from margin_agents.answers.comparison.fields.reconciling import Conflict
from margin_agents.answers.comparison.fields.values import MISSING, Path
from margin_agents.errors import FeedbackConflictError
from margin_agents.feedback.corrected import corrected_record
from margin_agents.feedback.grading import Feedback
from margin_agents.feedback.teaching import regrade, stored_decision
from margin_agents.learning.scorers import scorer_for
from margin_agents.records import RUN_KEY, STUDENT, Decision
from margin_agents.reporting.reasons import explained
from margin_agents.store import NewGrades, Store, StoredDecision, codec, views
from margin_agents.store.metrics import state_of


class Option(NamedTuple):
    answer: str
    """This is empty if it was not stored."""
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
        """A key that `run` made up means nothing to a person, and is left out."""
        return "" if (key := self.decision.key or "").startswith(RUN_KEY) else key

    @property
    def form(self) -> Literal["answer", "record", "reply"]:
        """Replies take a grade each, and the others a truth."""
        kind = built_in_class(self.decision.kind)
        if self.stored.record.kind_options is None or not (kind and kind.exclusive):
            return "reply"
        return "record" if kind.structured else "answer"

    @property
    def is_prose(self) -> bool:
        """Its answers are written for people, unlike code and tool calls."""
        kind = built_in_class(self.decision.kind)
        has_calls = any(response.tool_calls for response in self.decision.responses)
        return bool(kind and self.stored.record.kind_options == {} and not kind.exclusive and not has_calls)

    @cached_property
    def labels(self) -> dict[str, str]:
        """These are the caller's labels in their order, each with its meaning or an empty string."""
        choices = self._kind_options.get("choices", ())
        return choices if isinstance(choices, dict) else dict.fromkeys(choices, "")

    @property
    def is_ordered(self) -> bool:
        return bool(self._kind_options.get("ordered"))

    @property
    def is_multiple(self) -> bool:
        return bool(self._kind_options.get("multiple"))

    @property
    def _kind_options(self) -> dict[str, Any]:
        return self.stored.record.kind_options or {}

    @property
    def support(self) -> Counter[str]:
        """Where an answer is several labels, this counts the agents that gave each."""
        return Counter(label for own in self.decision.responses for label in json.loads(own.answer))

    @property
    def corrected(self) -> Any:
        """This is the pool's record, or its list of labels, with the corrections so far."""
        return corrected_record(self.stored.record, self.stored.grades).value

    @cached_property
    def options(self) -> list[Option]:
        """The pool's answer comes first, and then its rivals and the other labels, the likeliest first."""
        decision, seen = self.decision, self.stored.record.observation
        grouped = (*seen.votes, *seen.shadows) if scorer_for(seen.votes).goes_by_groups else ()
        groups = {vote.agent: vote.group for vote in grouped}
        spelt: dict[int | str, str] = {}
        agents: dict[str, list[str]] = {decision.answer: []}
        for response in sorted(decision.responses, key=lambda own: own.agent != decision.agent):
            answer = spelt.setdefault(groups.get(response.agent, response.agent), response.answer)
            agents.setdefault(answer, []).extend({response.agent} - {STUDENT})
        first, *others = dict.fromkeys([*agents, *(() if seen.shown else self.labels)])
        others.sort(key=lambda label: -decision.probabilities.get(label, 0))
        return [Option(answer, agents.get(answer, [])) for answer in (first, *others)]

    @property
    def agents(self) -> int:
        """So many agents answered."""
        return sum(len(option.agents) for option in self.options)

    @property
    def digest(self) -> str:
        """This stands for the options, which a late answer or a new vote may change."""
        return codec.digest(json.dumps([option.answer for option in self.options]))

    @property
    def version(self) -> int:
        """This is the version of its feedback."""
        return self.stored.last_event or 0

    @property
    def on_record(self) -> str | None:
        grades = self.stored.grades
        return self.in_words(grades) if grades and not grades.is_empty else None

    def grades_by(self, feedback: Feedback) -> Grades:
        """Give what this feedback would say if there were no other."""
        return feedback.added_to(None, self.stored.record, {})

    def in_words(self, grades: Grades) -> str:
        """Put grades into words, without naming an agent."""
        if grades.truth and self.form == "record" and self.decision.answer:
            corrected = corrected_record(self.stored.record, grades)
            if self.is_multiple:
                return f"The right labels are: {in_words(corrected.value)}"
            said = list(statements(corrected.tree))
            parts = {
                "Corrected": "; ".join(words for is_correction, words in said if is_correction),
                "Confirmed": "; ".join(words for is_correction, words in said if not is_correction),
            }
            if corrected.tree.is_all_checked:
                parts["Confirmed"] = "all other fields" if parts["Corrected"] else "all fields"
            return ". ".join(f"{title}: {words}" for title, words in parts.items() if words)
        if grades.truth:
            return f"The right answer is {grades.truth}"
        state = state_of(self.stored.record, grades)
        if state in ("right", "wrong") and (grades.winner_only or len(grades.known) < 2):
            return f"The pool's answer is {state}"
        if not self.decision.answer:
            right = sum(grade >= PASS_MARK for grade in grades.known.values())
            return f"Right: {right} of the {len(grades.known)} graded replies"
        quoted: dict[str, list[str]] = {"right": [], "wrong": []}
        for option in sorted(self.options):
            if verdict := self.verdict(option, grades):
                quoted[verdict].append(f"“{one_line(option.answer, 50)}”")
        return ". ".join(f"{name.title()}: {', '.join(own)}" for name, own in quoted.items() if own)

    def verdict(self, option: Option, grades: Grades | None) -> str | None:
        """Say whether these grades call an option right or wrong, if they speak of it."""
        known = [grades.known[agent] for agent in option.agents if grades and agent in grades.known]
        return ("right" if fmean(known) >= PASS_MARK else "wrong") if known else None

    def differences(self, mine: Any) -> list[Conflict]:
        """List where a record differs from the one that feedback has established. Rows pair by content."""
        grades = self.stored.grades
        if not (grades and (grades.truth or state_of(self.stored.record, grades) == "right")):
            return []
        if self.is_multiple:
            saved = self.corrected
            return [
                Conflict((label,), _fits(label in saved), _fits(label in mine))
                for label in self.labels
                if (label in saved) != (label in mine)
            ]
        return list(_changes(told(Node.of(self.corrected), mine, whole=True), ()))

    def picked(self, option: Option) -> Feedback:
        """Make the feedback which says that this option is right."""
        if option is self.options[0] and (self.decision.fields or not option.answer):
            return Feedback(correct=True)
        if self.form == "reply":
            return Feedback(outcomes=dict.fromkeys(option.agents, True))
        return Feedback(truth=option.answer)


def _fits(is_ticked: bool) -> str:
    return "fits" if is_ticked else "doesn't fit"


def _changes(node: Node, path: Path) -> Iterator[Conflict]:
    for key, field in (node.fields or {}).items():
        yield from _changes(field, (*path, key))
    for row in node.rows or ():
        if row.place is None:
            yield Conflict(path, MISSING, row.value)
        elif row.removed:
            yield Conflict((*path, row.place), row.given, MISSING)
        else:
            yield from _changes(row, (*path, row.place))
    if node.is_corrected and not (node.fields or node.rows):
        yield Conflict(path, node.given, node.value)


def grade(store: Store, decision_id: str, feedback: Feedback, replacing: int | None = None) -> int:
    """Return the version that `undo` goes back to. Only the version `replacing` may be contradicted."""

    def graded(stored: StoredDecision) -> NewGrades:
        replace = stored.is_graded and replacing == stored.last_event
        grades = feedback.added_to(None if replace else stored.own, stored.record, {})
        item = ReviewItem(stored)
        # Elsewhere a truth may add to a list. A reviewer who leaves a label out has said that it is wrong.
        if item.is_multiple and stored.own and not replace and feedback.truth is not None:
            mine = corrected_record(stored.record, item.grades_by(feedback)).value
            if item.differences(mine):
                raise FeedbackConflictError(f"This contradicts earlier feedback. {item.on_record}.")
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
