"""The numbers and names of a prose reply, and how far those of two replies differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain, groupby, islice
from typing import NamedTuple

from margin_agents.answers.comparison.terms import STEM, plain_number, unaccented
from margin_agents.answers.parsing.words import CARDINALS, NUMBER_WORDS, SCALES, number_of

MOST_FACTS = 60
LEAST_CLASH = 0.5
"""One different number or name in the same place costs at least this, however many others agree."""

_GRAMMAR_WORDS = """a an the is are was were be been do does did can will would may must should has have had
it its this that these those there here they their he she his her we our you your i my to of in on at for by
with from as and or what when then also both each most many some after however"""
GRAMMAR = {word[:STEM] for word in _GRAMMAR_WORDS.split()}
_UNIT_NAMES = """second,sec minute,min hour,hr,h day week month year am pm mcg,microgram mg,milligram g,gram
kg,kilogram,kilo lb,pound,£ ml l,litre,liter mm cm km,kilometre,kilometer mile kb mb gb tb $,dollar,usd
€,euro,eur ¥,yen,yuan %,percent"""
_UNITS = {name: names for names in _UNIT_NAMES.split() for name in names.split(",")}


class _Fact(NamedTuple):
    key: str
    places: tuple[str, ...]
    """These are the words beside it."""
    is_weak: bool = False
    """It may be an ordinary word, so it counts only where another fact takes its place."""
    unit: str | None = None


class Facts:
    def __init__(self, clauses: Sequence[list[str]], asked: frozenset[str] = frozenset()) -> None:
        """Each clause is a list of tokens. To repeat a fact that was `asked` about is not to assert it."""
        self._clauses, self._asked = clauses, asked

    def conflict_with(self, other: "Facts") -> float:
        if any(units.isdisjoint(other.units.get(key, units)) for key, units in self.units.items()):
            return 1
        return max(self._differing(other, numbers=True), self._differing(other, numbers=False))

    @cached_property
    def words(self) -> frozenset[str]:
        tokens = set(chain.from_iterable(self._clauses))
        numbers = [token for token in tokens if not token.isalpha()]
        words = unaccented(" ".join(tokens).casefold()).split()
        return frozenset([*words, *map(_key, numbers), *self.places])

    @cached_property
    def places(self) -> dict[str, set[str]]:
        places: dict[str, set[str]] = defaultdict(set)
        for fact in self._facts:
            places[fact.key].update(fact.places)
        return places

    @cached_property
    def units(self) -> dict[str, set[str]]:
        units: dict[str, set[str]] = defaultdict(set)
        for fact in self._facts:
            if fact.unit and not fact.is_weak:
                units[fact.key].add(fact.unit)
        return dict(units)

    @cached_property
    def counts(self) -> dict[str, set[str]]:
        """Each thing that is counted has its numbers."""
        counts: dict[str, set[str]] = defaultdict(set)
        for fact in self._facts:
            for place in fact.places if fact.key[-1].isdigit() else ():
                if place.startswith("_ ") and place[2:] not in GRAMMAR:
                    counts[place].add(fact.key)
        return dict(counts)

    @cached_property
    def asserted(self) -> set[str]:
        return {fact.key for fact in self._facts if not fact.is_weak} - self._asked

    def has(self, key: str) -> bool:
        """A name may take an ending, as in Mann's and Гоголем."""
        if key in self.words or key[-1].isdigit() or len(key) < 4:
            return key in self.words
        stem = key[:-1] if len(key) > STEM else key
        return stem in self._joined or not self.words.isdisjoint((key[:-1], key[:-2]))

    @cached_property
    def _joined(self) -> str:
        return " ".join(self.words)

    @cached_property
    def _facts(self) -> list[_Fact]:
        is_alone = len(self._clauses) == 1
        facts = (fact for tokens in self._clauses for fact in _facts_in(tokens, is_alone=is_alone))
        return list(islice(facts, MOST_FACTS))

    def _differing(self, other: "Facts", *, numbers: bool) -> float:
        """Each must have a fact that the other lacks. To say more than the other is no contradiction."""
        own, theirs = (
            {key for key in facts.places if key[-1].isdigit() == numbers} for facts in (self, other)
        )
        if not (own and theirs):
            return 0
        only_own = {key for key in own if not other.has(key)}
        only_theirs = {key for key in theirs if not self.has(key)}
        places = {place for key in only_own for place in self.places[key]}
        clashes = any(not places.isdisjoint(other.places[key]) for key in only_theirs)
        if not clashes:
            own, only_own, only_theirs = (
                own & self.asserted,
                only_own & self.asserted,
                only_theirs & other.asserted,
            )
        differing = min(len(only_own), len(only_theirs))
        share = differing / (differing + len(own - only_own - self._asked)) if differing else 0
        is_swapped = numbers and any(
            keys.isdisjoint(other.counts.get(thing, keys)) for thing, keys in self.counts.items()
        )
        return max(share, LEAST_CLASH) if clashes or is_swapped else share


def stem_of(token: str) -> str:
    return token if token in GRAMMAR else token[:STEM].removesuffix("s")


def _key(token: str) -> str:
    return plain_number(token.removesuffix(":00")) if token[-1].isdigit() else unaccented(token.casefold())


def _with_digits(tokens: list[str]) -> tuple[list[str], set[int]]:
    """Write each number as one token of digits. Also give the places of those that may be ordinary words."""
    if tokens[0].lower() in CARDINALS:
        tokens = [tokens[0].lower(), *tokens[1:]]
    if NUMBER_WORDS.keys().isdisjoint(tokens):
        return tokens, set()
    written: list[str] = []
    weak: set[int] = set()
    for is_spelt, group in groupby(tokens, NUMBER_WORDS.__contains__):
        run = list(group)
        digits = _key(written[-1]) if is_spelt and written else ""
        follows_digits = digits.replace(".", "", 1).isdecimal()
        if not is_spelt or (follows_digits and run[0] not in SCALES):
            written += run
            continue
        start = Decimal(_key(written.pop())) if follows_digits else None
        if start is None and len(run) == 1 and CARDINALS.get(run[0], 0) < 2:
            weak.add(len(written))
        unit = [run.pop()] if run[1:] and run[-1] == "second" else []
        written += [f"{number_of(run[:12], start).normalize():f}", *unit]
    return written, weak


def _facts_in(clause: list[str], *, is_alone: bool) -> Iterator[_Fact]:
    tokens, weak = _with_digits(clause)
    for index in [at for at, token in enumerate(tokens) if token[0].isupper() or token[-1].isdigit()]:
        token, is_weak = tokens[index], index in weak
        if token == "I":
            continue
        is_number, before = token[-1].isdigit(), tokens[index - 1].casefold() if index else ""
        after = [word.casefold() for word in tokens[index + 1 : index + 3]]
        following = [f"_ {stem_of(word)}" for word in after[:1]]
        if is_weak:
            yield _Fact(_key(token), tuple(place for place in following if place[2:] not in GRAMMAR), True)
        elif before or (is_number and after):  # A number by itself may number an item of a list.
            beside = [before if not before.isalnum() else "", *after[:1]] if is_number else []
            unit = next(
                filter(None, (_UNITS.get(w) or _UNITS.get(w.removesuffix("s")) for w in beside)), None
            )
            yield _Fact(_key(token), (*([f"{before} _"] if before else []), *following), unit=unit)
        elif token[:STEM].casefold() in GRAMMAR:
            continue
        elif is_alone and len(tokens) < 3:
            yield _Fact(_key(token), ())
        elif len(after) == 2 and not token.endswith("ly"):  # Any word has a capital here.
            yield _Fact(_key(token), (f"^ {' '.join(after)}",), True)
