"""Confidence as the agreement between samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import comb, fsum

from margin_agents.answers.comparison.evidence import Likeness
from margin_agents.answers.comparison.likeness import agreement

Groups = Sequence[int | None]
"""Each sample has a number that it shares with those that agree, or `None` if it has no answer."""


def first_round(samples: int) -> int:
    """Return the fewest samples whose agreement settles the answer."""
    return samples // 2 + 1


def unanimous(groups: Groups) -> bool:
    return groups[0] is not None and len(set(groups)) == 1


def most_common(groups: Groups, alike: Sequence[float]) -> int:
    """Return the index of the first sample that agrees most with the others, or 0 if none answered.

    `alike` is each sample's summed agreement with those outside its group.
    """
    counts = Counter(group for group in groups if group is not None)
    return max(range(len(groups)), key=lambda index: counts.get(groups[index], 0) + alike[index])  # type: ignore[arg-type]


def partial_agreement(groups: Groups, likenesses: Mapping[str, Likeness]) -> list[float]:
    """Sum each sample's agreement with those outside its group. `likenesses` go by a sample's index."""
    graded = [index for index in range(len(groups)) if str(index) in likenesses]
    return [
        fsum(agreement(likenesses, str(index), str(other)) for other in graded if groups[other] != group)
        if index in graded
        else 0
        for index, group in enumerate(groups)
    ]


def share(count: int, samples: int, *, after_split: bool = False) -> float:
    """Return the confidence in an answer that `count` of the samples give.

    Stopping on a unanimous first round reports 1, which is too high. `after_split` marks a run that could
    have stopped and didn't, and takes that excess back: of all orders of these samples a part u would have
    stopped, so u * 1 + (1 - u) * result = count / samples.
    """
    if not after_split or count == samples:
        return count / samples
    drawn = first_round(samples)
    would_stop = comb(count, drawn) / comb(samples, drawn)
    return (count / samples - would_stop) / (1 - would_stop)
