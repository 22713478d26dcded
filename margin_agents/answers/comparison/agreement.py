"""Which answers agree, with each other for the vote and with a truth for the grades."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, singledispatch

from margin_agents.answers.kinds.base import Kind, grouped
from margin_agents.records import Response

Grouper = Callable[[Sequence[Response]], list[int]]
"""Numbers responses so that those which agree share a number."""


@dataclass(frozen=True)
class Screening:
    """A grouper that also finds faults in answers. Those guide a vote, and are no outcomes."""

    group: Grouper
    faults: Mapping[str, int]
    """By answer, of those that it has grouped. Only an answer with the fewest can win."""

    def __call__(self, responses: Sequence[Response]) -> list[int]:
        return self.group(responses)


_CANT_GROUP = (
    "The kind %r can't group this truth (%s), so only the same spelling counts as right. Give the kind a "
    "`same`, or if it needs the task or the whole replies, set store_text=True."
)
_log = logging.getLogger("margin_agents")


@singledispatch
def grouper(kind: Kind, task: str) -> Grouper:
    """One for each task. It remembers its comparisons, so a further reply costs only its own.

    Our kinds that can do better register here, since a new method of `Kind` could clash with a user's.
    """
    if overrides(kind, Kind.group):
        return lambda responses: kind.group(responses, task)
    return partial(grouped, cache(kind.same))


def overrides(kind: Kind, method: Callable[..., object]) -> bool:
    return getattr(getattr(kind, method.__name__), "__func__", None) is not method


def agreeing_with(
    truth: str, kind: Kind, responses: Sequence[Response], groups: Sequence[int], task: str | None
) -> list[bool]:
    """For each response, whether it is right. `groups` are those of the vote."""
    if overrides(kind, Kind.same) or not overrides(kind, Kind.group):
        same = cache(partial(kind.same, truth))
        return [same(response.answer) for response in responses]
    right = {group for response, group in zip(responses, groups, strict=True) if response.answer == truth}
    if right:  # the vote has worked it out already
        return [group in right for group in groups]
    readable = [one.model_copy(update={"text": one.text or one.answer}) for one in responses]
    try:
        *theirs, own = kind.group([*readable, Response(agent="truth", answer=truth, text=truth)], task or "")
        # Without the task, the groups can be trusted only if they come out as they did in the vote.
        if task is not None or list(map(theirs.index, theirs)) == list(map(groups.index, groups)):
            return [group == own for group in theirs]
        cause = "its groups differ from the vote's"
    except Exception as error:  # written for replies, it need not expect a truth
        cause = repr(error)
    _log.warning(_CANT_GROUP, kind.name, cause)
    return [False] * len(responses)
