"""Graded agreement, for work in which several different replies can be right."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from margin_agents.answers.comparison.agreement import Grouper, Screening
from margin_agents.answers.comparison.terms import Content, Reader
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.text import Open
from margin_agents.answers.kinds.tool_turn import AnswerOrCalls, answered_as
from margin_agents.answers.parsing.refusals import refuses
from margin_agents.records import Response


class Likeness(NamedTuple):
    """One reply beside the others. It holds no text, so it is always stored."""

    shares: Mapping[str, float]
    """By agent, how much of that agent's reply this one says too. Where it is missing, it is 0."""
    size: float = 0.0
    """The logarithm of how much it says. 0 if it is no prose."""
    refuses: bool = False
    calls_tools: bool = False
    faults: int = 0
    """Such as the task's examples that it gets wrong."""


def agreement(likenesses: Mapping[str, Likeness], first: str, second: str) -> float:
    """How much of the shorter reply the other says too, so that a word can agree with a page."""
    return max(likenesses[first].shares.get(second, 0), likenesses[second].shares.get(first, 0))


class Comparer:
    """One for each task. It reads each reply once, however often it is called."""

    def __init__(self, kind: Kind, task: str) -> None:
        self._kind, self._task = kind, task
        self._is_prose = isinstance(kind.final if isinstance(kind, AnswerOrCalls) else kind, Open)
        self._contents: dict[str, Content] = {}

    def __call__(
        self, responses: Sequence[Response], groups: Sequence[Hashable], group: Grouper | None = None
    ) -> dict[str, Likeness]:
        """By agent. Empty if only one answer can be right. Code and calls agree wholly or not at all."""
        if answered_as(self._kind).exclusive:
            return {}
        prose = {one.agent: self._content(one) for one in responses if self._is_prose and not one.tool_calls}
        shares: dict[str, dict[str, float]] = {one.agent: {} for one in responses}
        for (first, its), (second, other) in combinations(zip(shares, groups, strict=True), 2):
            if its == other:
                shares[first][second] = shares[second][first] = 1.0
            elif first in prose and second in prose and (both := prose[first].shared_with(prose[second])):
                shares[first][second] = round(both / prose[second].weight, 2)
                shares[second][first] = round(both / prose[first].weight, 2)
        faults = group.faults if isinstance(group, Screening) else {}
        return {
            one.agent: Likeness(
                shares[one.agent], round(math.log1p(own.weight), 2), not own.weight or refuses(one.answer)
            )
            if (own := prose.get(one.agent))
            else Likeness(
                shares[one.agent], calls_tools=bool(one.tool_calls), faults=faults.get(one.answer, 0)
            )
            for one in responses
        }

    @cached_property
    def _reader(self) -> Reader:
        return Reader(str(self._task or ""))

    def _content(self, response: Response) -> Content:
        if response.answer not in self._contents:
            self._contents[response.answer] = self._reader.content(response.answer)
        return self._contents[response.answer]
