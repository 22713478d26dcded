"""The answers that a reviewer can pick, with their keys."""

import json
from typing import NamedTuple

from margin_agents.feedback.review_item import ReviewItem

AT_FIRST = 9
"""So many have a digit for a key. The others are found by a search."""
LONGEST_SCALE = 21


class Offer(NamedTuple):
    value: str
    """The form sends this. For an answer, it is its number among the item's options."""
    answer: str
    meaning: str
    agents: int
    probability: float | None
    is_pools: bool
    key: str = ""
    is_ticked: bool = False


def offers(item: ReviewItem) -> tuple[list[Offer], list[Offer]]:
    """Give those that are shown at first, and then the others."""
    listed = _to_tick(item) if item.is_multiple else _to_pick(item)
    if item.is_ordered:
        places = {label: place for place, label in enumerate(item.labels)}
        shown = len(listed) if len(listed) <= LONGEST_SCALE else AT_FIRST
        listed[:shown] = sorted(listed[:shown], key=lambda offer: places.get(offer.answer, -1))
    else:
        shown = max(AT_FIRST, sum(offer.is_ticked or offer.is_pools for offer in listed))
    if any(label.lstrip("+-").isdecimal() for label in item.labels):
        # Nobody would expect the key 1 to give the label 0.
        keys = [offer.answer if offer.answer in tuple("0123456789") else "" for offer in listed]
    else:
        keys = [str(place + 1) if place < AT_FIRST else "" for place in range(len(listed))]
    keyed = [offer._replace(key=key) for offer, key in zip(listed[:shown], keys, strict=False)]
    return keyed, listed[shown:]


def _to_pick(item: ReviewItem) -> list[Offer]:
    chances = item.decision.probabilities or {item.decision.answer: item.decision.probability}
    return [
        Offer(str(number), answer, item.labels.get(answer, ""), len(agents), chances.get(answer), number == 1)
        for number, (answer, agents) in enumerate(item.options, 1)
    ]


def _to_tick(item: ReviewItem) -> list[Offer]:
    pools, ticked, support = json.loads(item.decision.answer), item.corrected, item.support
    listed = [
        Offer(str(place), label, meaning, support[label], None, label in pools, is_ticked=label in ticked)
        for place, (label, meaning) in enumerate(item.labels.items())
    ]
    return sorted(listed, key=lambda offer: (not offer.is_pools, not offer.is_ticked, -offer.agents))
