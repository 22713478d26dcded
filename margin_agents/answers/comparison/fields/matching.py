"""Which items of several lists are the same item. Between agents it goes by content alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from margin_agents.answers.comparison.fields.values import leaves, spelling
from margin_agents.answers.comparison.terms import terms_of

ALIKE = 0.3
"""Two items can be the same one only if their cosine is at least this."""
COMMON = 16
"""A term in more items of one list than this tells none apart. Skipping it keeps the time linear."""


class Item(NamedTuple):
    content: tuple[tuple[str, str], ...]
    """These are its leaves, by field and in no order of the item's own."""
    written: str
    place: int


def items_of(values: Iterable[Any]) -> list[Item]:
    def content(value: Any) -> tuple[tuple[str, str], ...]:
        spelt = ((path, spelling(leaf)) for path, leaf in leaves(value))
        return tuple(sorted((repr([s for s in path if isinstance(s, str)]), v) for path, v in spelt if v))

    return sorted(Item(content(value), repr(value), place) for place, value in enumerate(values))


def clustered(lists: Sequence[Sequence[Any]]) -> list[dict[int, int]]:
    """Give each distinct item's place in each list that has it."""
    items = [items_of(values) for values in lists]
    clusters, places = Clusters(items), defaultdict[int, dict[int, int]](dict)
    for owner in sorted(range(len(lists)), key=lambda owner: -len(lists[owner])):
        found = clusters.match(items[owner])
        for item in items[owner]:
            cluster = found.get(item.place, len(places))
            clusters.add(cluster, item)
            places[cluster][owner] = item.place
    return list(places.values())


def alike(old: Sequence[Any], new: Sequence[Any]) -> dict[int, int]:
    """Map each item's place in `new` to its place in `old`. Only the fields that `new` has count."""
    keys = keys_of(new)
    before, after = items_of(only(item, keys) for item in old), items_of(new)
    clusters = Clusters([before, after])
    for item in before:
        clusters.add(item.place, item)
    return clusters.match(after)


def paired(old: Sequence[Any], new: Sequence[Any], *, ordered: bool = False) -> dict[int, int]:
    """Match a list with its corrected version as `alike` does, but count an item's position too.

    If the lists are `ordered`, an item that has both changed and passed others is another item.
    """
    pairs = {place: place for place, (was, now) in enumerate(zip(old, new, strict=False)) if was == now}
    olds, news = ([place for place in range(len(items)) if place not in pairs] for items in (old, new))
    found = alike([old[place] for place in olds], [new[place] for place in news])
    pairs |= {news[after]: olds[before] for after, before in found.items()}
    taken = set(pairs.values())
    for place in news if len(old) == len(new) else ():
        if place not in pairs and place not in taken and keys_of([old[place]]) <= keys_of([new[place]]):
            pairs[place] = place
    if not ordered:
        return pairs
    equal = {after: before for after, before in pairs.items() if old[before] == new[after]}
    return equal | {
        after: before
        for after, before in pairs.items()
        if after not in equal and all((now < after) == (was < before) for now, was in equal.items())
    }


def keys_of(items: Iterable[Any]) -> set[str]:
    return {key for item in items if isinstance(item, dict) for key in item}


def only(item: Any, keys: set[str]) -> Any:
    return {key: item[key] for key in item.keys() & keys} if isinstance(item, dict) else item


class Clusters:
    def __init__(self, lists: Iterable[Sequence[Item]]) -> None:
        """The `lists` show how rare each term is."""
        self._counts: dict[Hashable, int] = {}
        for items in lists:
            for term, count in Counter(term for item in items for term in _terms(item)).items():
                self._counts[term] = max(count, self._counts.get(term, 0))
        self._sizes: Counter[int] = Counter()
        self._by_content: defaultdict[Hashable, dict[int, None]] = defaultdict(dict)
        self._by_term: defaultdict[Hashable, defaultdict[int, float]] = defaultdict(
            lambda: defaultdict(float)
        )

    def add(self, cluster: int, item: Item) -> None:
        self._sizes[cluster] += 1
        self._by_content[item.content][cluster] = None
        for term, weight in self._vector(item).items():
            self._by_term[term][cluster] += weight

    def match(self, items: Sequence[Item]) -> dict[int, int]:
        """Map the place of each item that has a cluster to it. Equal items go first, then the most alike."""
        found: dict[int, int] = {}
        taken: set[int] = set()
        equal = {item.content: iter(self._by_content.get(item.content, ())) for item in items}
        for item in items:
            if (
                cluster := next((twin for twin in equal[item.content] if twin not in taken), None)
            ) is not None:
                found[item.place] = cluster
                taken.add(cluster)
        pairs = [
            (-cosine, rank, cluster, item.place)
            for rank, item in enumerate(items)
            if item.place not in found
            for cluster, cosine in self._cosines(item).items()
            if cosine >= ALIKE
        ]
        for _, _, cluster, place in sorted(pairs):
            if place not in found and cluster not in taken:
                found[place] = cluster
                taken.add(cluster)
        return found

    def _cosines(self, item: Item) -> dict[int, float]:
        """Give the item's mean cosine with the members of each cluster."""
        sums: defaultdict[int, float] = defaultdict(float)
        for term, weight in self._vector(item).items():
            for cluster, theirs in self._by_term.get(term, {}).items():
                sums[cluster] += weight * theirs
        return {cluster: round(total / self._sizes[cluster], 9) for cluster, total in sums.items()}

    def _vector(self, item: Item) -> dict[Hashable, float]:
        counts = ((term, weight, self._counts[term]) for term, weight in _terms(item).items())
        rare = {term: weight / math.sqrt(count) for term, weight, count in counts if count <= COMMON}
        length = math.hypot(*rare.values())
        return {term: weight / length for term, weight in rare.items()}


def _terms(item: Item) -> dict[Hashable, float]:
    return {(field, term): weight for field, text in item.content for term, weight in _unit(text[:1000])}


@lru_cache(maxsize=4096)
def _unit(text: str) -> list[tuple[str, float]]:
    """Make a vector of length 1, so that each field counts the same however much it says."""
    terms = {term: weight for weight, own in terms_of(text).items() for term in own} or {text: 1.0}
    length = math.hypot(*terms.values())
    return [(term, weight / length) for term, weight in terms.items()]
