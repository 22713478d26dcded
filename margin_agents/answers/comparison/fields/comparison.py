"""Records that are compared field by field: their merged record, and feedback on some or all of it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Answers, Candidate, FieldChances, Grades, Vote
from margin_agents.answers.comparison.fields.grading import Contradiction, Grader, Marks, marks_if_right
from margin_agents.answers.comparison.fields.merging import leaves_of, merged
from margin_agents.answers.comparison.fields.records import Aligner, Spellings
from margin_agents.answers.comparison.fields.slots import OBJECT
from margin_agents.answers.comparison.fields.values import MISSING
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.errors import InputError
from margin_agents.records import Response, voters

if TYPE_CHECKING:
    from margin_agents.answers.kinds.structured import Json


class ByFields(Comparison):
    """An invalid record still votes on its valid fields, but is never returned."""

    def __init__(self, kind: Json, task: str | None) -> None:
        super().__init__(kind, task)
        self._json, self._aligner = kind, Aligner(kind)
        self._merging_fault: str | None = None

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        columns = self._aligner(responses)
        return tuple(vote._replace(column=columns[vote.agent]) for vote in super().evidence(responses))

    def fault(self, response: Response) -> str | None:
        return self._aligner.check(response.answer).fault

    def candidates(
        self, responses: Sequence[Response], ranked: Sequence[Candidate], trust: Sequence[float]
    ) -> list[Candidate]:
        candidates = []
        by_agent = {response.agent: own for response, own in zip(responses, trust, strict=True)}
        for vote, column, _ in ranked:
            assert column
            if vote is None:
                trusts = [by_agent[agent] for agent in self._aligner.agents]
                value, column = merged(self._aligner.table, column.groups, trusts)
                self._merging_fault = "no field is valid" if value is MISSING else self._aligner.fault(value)
                if not self._merging_fault:
                    candidates.append(Candidate(None, column, canonical(value)))
            elif column.fits:
                candidates.append(Candidate(vote, column, responses[vote].answer))
        return candidates

    def details(
        self, chosen: Candidate, winner: Response, votes: Sequence[Vote], fields: FieldChances | None
    ) -> dict[str, Any]:
        assert chosen.column
        assert fields
        leaves = list(leaves_of(chosen.column, json.loads(chosen.answer), votes, fields))
        details: dict[str, Any] = {"answer": chosen.answer, "text": chosen.answer, "fields": leaves}
        if chosen.vote is not None:
            fault = self._merging_fault
            why = f"doesn't fit the schema ({fault})" if fault else "did worse with the verifier"
            details["warnings"] = [f"The merged record {why}, so this is that of {winner.agent}, whole."]
        return details

    def with_thumb(self, earlier: Grades, answers: Answers, grade: float) -> Grades:
        if earlier.thumb not in (None, grade):
            raise Contradiction(f"the record is on record as {'right' if earlier.thumb else 'wrong'}")
        return self._combined(earlier, answers, earlier.marks, earlier.truth, grade)

    def with_truth(self, earlier: Grades, answers: Answers, given: object) -> Grades:
        """A truth may have only some of the fields, and later ones add to it."""
        kind, parts = self._json.knowing(given), json.loads(earlier.truth or "[]")
        records = [json.loads(response.answer) for response in voters(answers.decision.responses)]
        spellings = Spellings(kind.schema, [*records, *parts])
        truth = spellings.of(json.loads(kind.clean_truth(given)), is_validated=kind.is_instance(given))
        grader = _grader(answers)
        for part in parts:
            grader.add(part)
        is_news = grader.add(truth)
        if parts and not is_news:
            return earlier
        if not is_news or _grade_nothing(marks := grader.marks):
            raise InputError(
                f"The truth {canonical(truth)[:80]} grades no field that was voted on. Give one or more."
            )
        return self._combined(earlier, answers, marks, canonical([*parts, truth]), earlier.thumb)

    def with_only_truth(self, earlier: Grades, answers: Answers, truth: Any) -> Grades:
        """Take a truth that has all earlier ones merged into it, or raise `Contradiction`."""
        grader = _grader(answers)
        grader.add(truth)
        if _grade_nothing(marks := grader.marks):
            raise InputError("The pool doesn't vote on the fields that you changed. Save the whole record.")
        return self._combined(earlier, answers, marks, canonical([truth]), earlier.thumb)

    def graded_by(self, truth: str, answers: Answers) -> dict[str, float]:
        """Only shadows need this. Each is laid beside the answer, whose indexes a truth may use."""
        shares = {}
        for shadow in (response for response in answers.decision.responses if response.shadow):
            with suppress(ValueError):  # A tool call is no record.
                answer = Response(agent=f"{shadow.agent}+", answer=answers.decision.answer)
                column, shown = self._aligner([shadow, answer]).values()
                records = [(column, json.loads(shadow.answer)), (shown, json.loads(answer.answer))]
                grader = Grader(records, shown)
                spellings = Spellings(self._json.schema, [record for _, record in records])
                for part in json.loads(truth):
                    grader.add(spellings.of(part))
                shares[shadow.agent] = grader.marks.share(column)
        return shares

    def _combined(
        self, earlier: Grades, answers: Answers, marks: Marks | None, truth: str | None, thumb: float | None
    ) -> Grades:
        if thumb == 1 and answers.shown:
            if marks and marks.share(answers.shown) < 1:
                raise Contradiction("the record can't be right as a whole and wrong in a field")
            marks = marks_if_right(answers.shown)
        if marks is None:
            return Grades(earlier.known, thumb=thumb)
        shares = {vote.agent: marks.share(vote.column) for vote in answers.votes if vote.column}
        for agent, grade in earlier.known.items() if earlier.marks is None else ():
            if grade == 1 and shares.get(agent, 1) < 1:
                raise Contradiction(f"{agent!r} is on record with the outcome 1")
        if truth:
            shares |= self.graded_by(truth, answers)
        return Grades(shares, truth=truth, marks=marks, thumb=thumb)


def _grader(answers: Answers) -> Grader:
    votes = zip(answers.votes, voters(answers.decision.responses), strict=True)
    records = [(vote.column, json.loads(response.answer)) for vote, response in votes if vote.column]
    return Grader(records, answers.shown)


def _grade_nothing(marks: Marks) -> bool:
    return not marks.missed and marks.right in ({}, {0: OBJECT})
