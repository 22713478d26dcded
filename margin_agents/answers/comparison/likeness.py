"""Agreement by degree, for work in which several different replies can be right."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.content import Content, Reader
from margin_agents.answers.comparison.evidence import Likeness
from margin_agents.answers.parsing.refusals import refuses
from margin_agents.records import Response


def agreement(likenesses: Mapping[str, Likeness], first: str, second: str) -> float:
    """Measure how much of the shorter reply the other says too, so that a word can agree with a page."""
    return max(likenesses[first].shares.get(second, 0), likenesses[second].shares.get(first, 0))


class ByLikeness(Comparison):
    """Each reply stands for itself. Replies that are no prose, such as code, agree wholly or not at all."""

    def likenesses(self, responses: Sequence[Response], groups: Sequence[int]) -> Mapping[str, Likeness]:
        if self.is_exclusive(responses):
            return {}
        prose = {response.agent: content for response in responses if (content := self.content(response))}
        shares: dict[str, dict[str, float]] = {response.agent: {} for response in responses}
        for (first, its), (second, other) in combinations(zip(shares, groups, strict=True), 2):
            if its == other:
                shares[first][second] = shares[second][first] = 1.0
            elif first in prose and second in prose and (both := prose[first].shared_with(prose[second])):
                shares[first][second] = round(both / prose[second].weight, 2)
                shares[second][first] = round(both / prose[first].weight, 2)
        return {r.agent: self._likeness(r, shares[r.agent], prose.get(r.agent)) for r in responses}

    def _likeness(self, response: Response, shares: Mapping[str, float], content: Content | None) -> Likeness:
        if content is None:
            faults = self.faults.get(response.answer, 0)
            return Likeness(shares, calls_tools=bool(response.tool_calls), faults=faults)
        size = round(math.log1p(content.weight), 2)
        return Likeness(shares, size, refuses=not content.weight or refuses(response.answer))


class ByTerms(ByLikeness):
    """Prose agrees as far as it shares its terms."""

    def content(self, response: Response) -> Content | None:
        return None if response.tool_calls else self._read(response.answer)

    @cached_property
    def _read(self) -> Callable[[str], Content]:
        return cache(Reader(str(self.task or "")).content)
