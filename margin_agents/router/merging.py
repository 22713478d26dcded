"""From the vote on each field to the record that the caller gets."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from margin_agents.answers.comparison.fields.merging import merged
from margin_agents.answers.comparison.fields.records import Aligner
from margin_agents.answers.comparison.fields.slots import IN, LIST, NO_VOTE, OBJECT, OUT, Column, children_of
from margin_agents.answers.comparison.fields.values import MISSING, Path
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.learning.observation import PASS_MARK, Observation
from margin_agents.learning.routing.round import Round
from margin_agents.learning.scorers.fields.model import FieldPrediction, in_doubt
from margin_agents.records import RecordField, Response

UNGRADED = PASS_MARK - 1e-9
"""Below a pass, and above a fail."""


class Candidate(NamedTuple):
    answer: str
    column: Column
    agent: str | None = None
    """`None` for the merged record."""


class Merge:
    """The merged record, and in its place any agent's whole record, as far as they are valid."""

    def __init__(self, round_: Round[Response], aligner: Aligner) -> None:
        self._round = round_
        self._seen, voted = round_.predict()
        assert voted.fields
        trust = {vote.agent: one for vote, one in zip(self._seen.votes, voted.calibrated, strict=True)}
        value, column = merged(aligner.table, voted.fields.chosen, [trust[agent] for agent in aligner.agents])
        self._fault = "no field is valid" if value is MISSING else aligner.fault(value)
        wholes = zip(voted.fields.expected, round_.answers, self._seen.votes, strict=True)
        self.candidates = [] if self._fault else [Candidate(canonical(value), column)]
        self.candidates += [
            Candidate(response.answer, vote.column, vote.agent)
            for _, response, vote in sorted(wholes, key=lambda one: (-round(one[0], 9), one[1].agent))
            if vote.column and vote.column.fits
        ]

    def close(
        self, observation: Observation, grades: Mapping[str, float]
    ) -> tuple[Observation, dict[str, Any]]:
        """`grades` are a verifier's, by answer. Returns what to learn from, and the decision's own parts."""
        shown = max(self.candidates, key=lambda one: grades.get(one.answer, UNGRADED))
        voted = self._round.learner.predict(replace(self._seen, shown=shown.column))
        assert voted.fields
        agents, max_error = [vote.agent for vote in self._seen.votes], self._seen.max_error
        winner = agents.index(shown.agent) if shown.agent else voted.winner
        grade = grades.get(shown.answer)
        abstained = voted.abstained if grade is None else max_error is not None and 1 - grade > max_error
        doubts = in_doubt(shown.column.slots, voted.fields, max_error) if max_error and abstained else set()
        observation = replace(
            observation, shown=shown.column, winner=winner, probability=voted.probability, abstained=abstained
        )
        why = f"doesn't fit the schema ({self._fault})" if self._fault else "did worse with the verifier"
        return observation, {
            "answer": shown.answer,
            "text": shown.answer,
            "agent": agents[winner],
            "probability": voted.probability if grade is None else grade,
            "abstained": abstained,
            "verified": (grade or 0) >= PASS_MARK,
            "fields": list(_fields(shown, self._seen, voted.fields, doubts)),
            "warnings": [f"The merged record {why}, so this is that of {shown.agent}, whole."]
            * bool(shown.agent),
        }


def _fields(
    shown: Candidate, seen: Observation, voted: FieldPrediction, doubts: set[int]
) -> Iterator[RecordField]:
    """The record's leaves. What it leaves out, a key or a list's items, is listed only when in doubt."""
    slots, groups, places, *_ = shown.column
    children, values = children_of(slots), shown.column.values(json.loads(shown.answer))

    def field(index: int, path: Path, about: list[int], probability: float) -> RecordField:
        agents = [
            v.agent for v in seen.votes if v.column and all(v.column.groups[n] == groups[n] for n in about)
        ]
        value = None if values[index] is MISSING else values[index]
        doubtful = not doubts.isdisjoint(about)
        return RecordField(path=path, value=value, probability=probability, agents=agents, doubtful=doubtful)

    def visit(index: int, path: Path) -> Iterator[RecordField]:
        if groups[index] == NO_VOTE or not slots[index].compared:
            return
        inner = [child for child in children[index] if groups[child] != NO_VOTE]
        if groups[index] == LIST:
            kept = sorted(
                (item for item in inner if groups[item] == IN and item in places), key=places.__getitem__
            )
            dropped = [item for item in inner if groups[item] == OUT]
            if doubts.intersection(dropped) or (not kept and values[index] is not MISSING):
                complete = voted.probabilities[index] * prod(voted.chances[item] for item in dropped)
                yield field(index, path, [index, *dropped], complete)
            for item in kept:
                yield from visit(children[item][0], (*path, places[item]))
        elif groups[index] == OBJECT and inner:
            for child in inner:
                yield from visit(child, (*path, slots[child].key))
        elif values[index] is not MISSING or index in doubts:
            yield field(index, path, [index], voted.probabilities[index])

    return visit(0, ())
