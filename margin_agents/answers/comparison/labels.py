"""Comparing answers that come from a known set of labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Answers, Grades, Vote
from margin_agents.records import Response

if TYPE_CHECKING:
    from margin_agents.answers.kinds.base import Kind

MOST_STATED = 16
"""Of an agent's distribution, only the likeliest so many labels count and are stored."""


def likeliest(probabilities: Mapping[str, float]) -> list[tuple[str, float]]:
    ranked = sorted(probabilities.items(), key=lambda own: (-own[1], own[0]))
    return [(label, chance) for label, chance in ranked[:MOST_STATED] if chance]


@dataclass(frozen=True)
class LabelSet:
    names: Sequence[str]
    is_ordered: bool = False

    @cached_property
    def places(self) -> Mapping[str | None, int]:
        return {name: place for place, name in enumerate(self.names)}

    def placed(self, vote: Vote, answer: str, probabilities: Mapping[str, float] | None) -> Vote:
        stated = tuple((self.places[label], chance) for label, chance in likeliest(probabilities or {}))
        return vote._replace(label=self.places[answer], probabilities=stated)


class ByLabels(Comparison):
    """Votes and grades know a label by its place in the set, which lets a label that nobody gave count."""

    def __init__(self, kind: Kind, task: str | None, labels: LabelSet) -> None:
        super().__init__(kind, task)
        self.labels: LabelSet = labels

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        pairs = zip(super().evidence(responses), responses, strict=True)
        return tuple(self.labels.placed(vote, own.answer, own.probabilities) for vote, own in pairs)

    def with_truth(self, earlier: Grades, answers: Answers, given: object) -> Grades:
        grades = super().with_truth(earlier, answers, given)
        label = self.labels.places.get(grades.truth)
        is_news = all(vote.label not in (label, None) for vote in answers.votes)
        return replace(grades, label=label) if is_news else grades
