"""How the answers to one task are compared, with each other for the vote and with feedback for grades."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from margin_agents.answers.comparison.content import Content
from margin_agents.answers.comparison.evidence import Answers, Candidate, FieldChances, Grades, Likeness, Vote
from margin_agents.answers.comparison.fields.grading import Contradiction
from margin_agents.errors import InputError
from margin_agents.records import Response

if TYPE_CHECKING:
    from margin_agents.answers.comparison.labels import LabelSet
    from margin_agents.answers.kinds.base import Kind

WITHOUT_A_TRUTH = "Give correct= or outcomes= instead (on the command line, --right or --wrong)."

_CANT_GROUP = (
    "The kind %r can't group this truth (%s), so only `same` decides what is right. Give the kind a "
    "`same`, or if it needs the task or the whole replies, set store_text=True."
)
_log = logging.getLogger("margin_agents")


def with_answers(ranked: Sequence[Candidate], responses: Sequence[Response]) -> list[Candidate]:
    return [Candidate(vote, None, responses[vote].answer) for vote, _, _ in ranked if vote is not None]


class Comparison:
    """Compares whole answers, which agree or differ. Subclasses compare by degree, or field by field.

    A kind makes one for each task, so it may remember work that a further reply would otherwise repeat.
    The task is `None` where a stored decision is graded and its text was not kept.
    """

    judged_together = False
    """An answer's grade depends on the other answers, so the judges wait until all have come."""

    labels: LabelSet | None = None
    """Every answer is one of these."""

    def __init__(self, kind: Kind, task: str | None) -> None:
        self.kind, self.task = kind, task
        self.faults: dict[str, int] = {}
        """Grouping may find faults in answers. Only an answer with the fewest can win."""

    def group(self, responses: Sequence[Response]) -> list[int]:
        """Number the responses so that those which agree share a number."""
        return self.kind.group(responses, self.task or "")

    def likenesses(self, responses: Sequence[Response], groups: Sequence[int]) -> Mapping[str, Likeness]:
        """Say by agent how far each reply agrees with the others, if agreement comes in degrees."""
        return {}

    def is_exclusive(self, responses: Sequence[Response]) -> bool:
        """Say whether only one of these answers can be right. That holds for tool calls in any kind."""
        return self.kind.exclusive or all(response.tool_calls for response in responses)

    def content(self, response: Response) -> Content | None:
        """Return what a reply says, if it is prose."""
        return None

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        """Turn the responses into the numbers that a scorer goes by."""
        groups = self.group(responses)
        numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
        likenesses = self.likenesses(responses, groups)
        return tuple(
            Vote.of(response, numbers[group])._replace(likeness=likenesses.get(response.agent))
            for response, group in zip(responses, groups, strict=True)
        )

    def fault(self, response: Response) -> str | None:
        """Say why an answer that could be read is not fit to be returned."""
        return None

    def candidates(
        self, responses: Sequence[Response], ranked: Sequence[Candidate], trust: Sequence[float]
    ) -> list[Candidate]:
        """Give a scorer's candidates their text. There are none until the faulty responses are left out."""
        if any(map(self.fault, responses)):
            return []
        return with_answers(ranked, responses)

    def details(
        self, chosen: Candidate, winner: Response, votes: Sequence[Vote], fields: FieldChances | None
    ) -> dict[str, Any]:
        """Return the parts of a `Decision` that describe its answer."""
        return {"answer": chosen.answer, "text": chosen.answer if winner.text is None else winner.text}

    def with_thumb(self, earlier: Grades, answers: Answers, grade: float) -> Grades:
        """Add a verdict on the returned answer, or raise `Contradiction`."""
        groups = {vote.agent: vote.group for vote in answers.votes}
        alike = [agent for agent, group in groups.items() if group == groups[answers.decision.agent]]
        known = dict.fromkeys(alike, grade)
        return replace(earlier, winner_only=True).with_known(known, answers.votes)

    def with_truth(self, earlier: Grades, answers: Answers, given: object) -> Grades:
        """Add the right answer, or raise `Contradiction`."""
        truth = self.kind.clean_truth(given)
        if truth == earlier.truth:
            return earlier
        other = Response(agent="other truth", answer=truth)
        if earlier.truth is not None and not self._agreeing_with(earlier.truth, [other], [0])[0]:
            raise Contradiction(f"its truth is on record as {earlier.truth!r}")
        if not truth:
            raise InputError(f"The truth is empty. {WITHOUT_A_TRUTH}")
        grades = earlier.with_known(self.graded_by(truth, answers), answers.votes)
        return replace(grades, truth=earlier.truth or truth)

    def graded_by(self, truth: str, answers: Answers) -> dict[str, float]:
        """Grade each response, with or without a vote, by a truth as `Grades` holds it."""
        responses = answers.decision.responses
        right = self._agreeing_with(truth, responses, [v.group for v in (*answers.votes, *answers.shadows)])
        return {response.agent: float(agrees) for response, agrees in zip(responses, right, strict=True)}

    def _agreeing_with(self, truth: str, responses: Sequence[Response], groups: Sequence[int]) -> list[bool]:
        agrees = {answer: self.kind.same(truth, answer) for answer in {r.answer for r in responses}}
        return [agrees[response.answer] for response in responses]


class ByGroups(Comparison):
    """A user's kind may know of agreement only in `group`, so an answer that joins the truth is right too."""

    def _agreeing_with(self, truth: str, responses: Sequence[Response], groups: Sequence[int]) -> list[bool]:
        same = super()._agreeing_with(truth, responses, groups)
        spelt = {group for response, group in zip(responses, groups, strict=True) if response.answer == truth}
        right = spelt or self._groups_joined_by(truth, responses, groups)
        return [agrees or group in right for agrees, group in zip(same, groups, strict=True)]

    def _groups_joined_by(self, truth: str, responses: Sequence[Response], groups: Sequence[int]) -> set[int]:
        readable = [r.model_copy(update={"text": r.text or r.answer}) for r in responses]
        try:
            *theirs, own = self.group([*readable, Response(agent="truth", answer=truth, text=truth)])
            # Without the task, the groups can be trusted only if they come out as they did in the vote.
            if self.task is not None or list(map(theirs.index, theirs)) == list(map(groups.index, groups)):
                return {group for group, new in zip(groups, theirs, strict=True) if new == own}
            cause = "its groups differ from the vote's"
        except Exception as error:  # A method that was written for replies need not expect a truth.
            cause = repr(error)
        _log.warning(_CANT_GROUP, self.kind.name, cause)
        return set()
