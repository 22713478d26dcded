"""Which strings of a call or a record are free text, and how answers agree in spite of those.

An answer has up to three parts. Its exact values say what is done, and to what. Its texts, such as a query
or a command, matter too, but have many right wordings. Its remarks, such as a reason, change nothing.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from margin_agents.answers.comparison.content import Reader
from margin_agents.answers.comparison.evidence import Candidate
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.answers.schema.shape import Shape

Place = tuple[str, ...]
"""These keys lead to a value. All the items of a list have one place."""

# A field's name counts by its last word.
_EXACT = re.compile(r"(?:id|name|key|path|file|folder|directory|url|email|address|city|date|time|password)s?")
_TEXT = re.compile(r"query|queries|question|answer|command|cmd|sql|code|script|expression|pattern|content")
_PROSE = re.compile(r"message|body|subject|title|description|summary|details?|text|feedback")
_REMARK = re.compile(
    r"why|reasoning|rationale|(?:reason|justification|explanation|note|comment|thought|memo)s?"
)

_WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_CODE = re.compile(r"[{}=<>|\\`]|&&|\s--?\w|\w\(")
_PLAIN_WORD = re.compile(r"[^\W\d] [a-z]{2}")
_SAMPLE = 300
"""So many characters show what sort of string it is."""


class Wording(NamedTuple):
    texts: frozenset[Place] = frozenset()
    remarks: frozenset[Place] = frozenset()


class Parts(NamedTuple):
    """This is one answer, taken apart."""

    exact: str
    counted: str
    """This is all of it but the remarks."""
    text: str
    remarks: str


def wording_of(answers: Sequence[Sequence[Any]], shape: Shape) -> Wording:
    """Find the free text by the schema, the fields' names, and what the agents wrote there.

    Each agent's answer is a list of values of this shape, since it may call a tool several times.
    """
    written: defaultdict[Place, list[str]] = defaultdict(list)
    exact: set[Place] = set()
    for answer in answers:
        for place, value, is_open in dict.fromkeys(leaf for own in answer for leaf in _leaves(own, shape)):
            if is_open and place:
                written[place].append(value)
            else:
                exact.add(place)
    places: defaultdict[str, set[Place]] = defaultdict(set, exact=exact)
    for place in written.keys() - exact:
        places[_sort_of(_name_of(place), [value for value in written[place] if value.strip()])].add(place)
    if places["exact"] or places["text"]:
        return Wording(frozenset(places["text"]), frozenset(places["remark"] | places["prose"]))
    return Wording(frozenset(places["prose"]), frozenset(places["remark"]))  # The prose is the whole answer.


def _sort_of(name: str, values: Sequence[str]) -> Literal["exact", "text", "prose", "remark", "empty"]:
    """Prose is a remark beside other values, and a text where it stands alone."""
    if _REMARK.fullmatch(name):
        return "remark"
    if not values:
        return "empty"
    if _EXACT.fullmatch(name):
        return "exact"
    if _TEXT.fullmatch(name):
        return "text" if any(len(_words(value)) > 1 for value in values) else "exact"
    # Agents that write the very same words didn't choose them freely.
    all_differ = len(set(values)) == len(values)
    is_prose = _PROSE.fullmatch(name) or 2 * sum(map(_is_sentence, values)) >= len(values)
    if is_prose and all_differ and not _numbers_conflict(values):
        return "prose"
    are_short_phrases = all_differ and len(values) > 2 and any(map(_PLAIN_WORD.search, values))
    return "text" if is_prose or are_short_phrases or not all(map(_is_name, values)) else "exact"


def named_remarks(answer: Sequence[Any], shape: Shape) -> frozenset[Place]:
    remarks = wording_of([answer], shape).remarks
    return frozenset(place for place in remarks if _REMARK.fullmatch(_name_of(place)))


def parts_of(answer: Any, wording: Wording) -> Parts:
    strings = [(place, value) for place, value, is_open in _leaves(answer, Shape()) if is_open and value]
    return Parts(
        canonical(without(answer, wording.texts | wording.remarks)),
        canonical(without(answer, wording.remarks)),
        "\n".join(value for place, value in strings if place in wording.texts),
        "\n".join(value for place, value in strings if place in wording.remarks),
    )


def without(value: Any, places: Collection[Place], place: Place = ()) -> Any:
    if isinstance(value, list):
        return [without(item, places, place) for item in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if (*place, key) not in places)
    return {key: without(value[key], places, (*place, key)) for key in kept}


def agreement_keys(parts: Sequence[Parts], *, has_rivals: bool = False) -> list[str]:
    """Give the answers that agree one key. Texts part them only where that can't split a majority."""
    if has_rivals or len({own.exact for own in parts}) > 1:
        return [own.exact for own in parts]
    return [own.counted for own in parts]


def numbered(keys: Sequence[Hashable]) -> list[int]:
    numbers = {key: number for number, key in enumerate(sorted(set(keys), key=repr))}
    return [numbers[key] for key in keys]


def most_typical_first(
    ranked: Sequence[Candidate], groups: Sequence[int], parts: Sequence[Parts | None]
) -> list[Candidate]:
    """Keep the order of the groups. In each, put first the answer whose free text is most like the rest."""
    reader, sizes = Reader(""), Counter(groups)
    contents = {
        vote: (reader.content(own.text), reader.content(own.remarks))
        for vote, own in enumerate(parts)
        if own and (own.text or own.remarks) and sizes[groups[vote]] > 2
    }

    def support(vote: int, part: int) -> float:
        own = contents[vote][part]
        others = (
            contents[other][part] for other in contents if other != vote and groups[other] == groups[vote]
        )
        return round(
            sum(own.shared_with(other) / (max(own.weight, other.weight) or 1) for other in others), 6
        )

    votes = [candidate.vote or 0 for candidate in ranked]
    order = list(dict.fromkeys(groups[vote] for vote in votes))

    def rank(candidate: Candidate) -> tuple[float, ...]:
        vote = candidate.vote or 0
        likeness = (-support(vote, 0), -support(vote, 1)) if vote in contents else (0, 0)
        return order.index(groups[vote]), *likeness

    return sorted(ranked, key=rank)


def _leaves(value: Any, shape: Shape, place: Place = ()) -> Iterator[tuple[Place, str, bool]]:
    """Give each value's place, its text, and whether it is a string that the schema leaves open."""
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item, shape.items, place)
    elif isinstance(value, dict):
        if value and place:
            yield place, "", False
        for key, item in value.items():
            if shape.is_data(key):
                yield place, "", False
            else:
                yield from _leaves(item, shape.field(key), (*place, key))
    elif isinstance(value, str | None):
        yield place, value or "", not shape.is_constrained
    else:
        yield place, "", False


def _name_of(place: Place) -> str:
    return "".join(_WORD_OF_NAME.findall(place[-1])[-1:]).lower()


def _numbers_conflict(values: Sequence[str]) -> bool:
    """An agent may leave out a number that another mentions. A different number is a different fact."""
    numbers = sorted((set(re.findall(r"\d+", value)) for value in values), key=len)
    return not all(fewer <= more for fewer, more in pairwise(numbers))


def _words(text: str) -> list[str]:
    """In scripts without spaces, a word has about two characters."""
    sample = text[:_SAMPLE]
    wide = [character for character in sample if unicodedata.east_asian_width(character) == "W"]
    return max(sample.split(), wide[::2], key=len)


def _is_name(text: str) -> bool:
    """Tell a label, a proper name or a quantity, such as "Rio de Janeiro", from a phrase."""
    words = _words(text)
    marked = sum(word[0].isupper() or word[0].isdigit() for word in words)
    return len(words) <= 2 or (len(words) <= 6 and 2 * marked > len(words))


def _is_sentence(text: str) -> bool:
    if _CODE.search(text[:_SAMPLE]) or _is_name(text):
        return False
    return len(_words(text)) >= 5 or text[0].isupper() or text.endswith((".", "!", "?", "\u3002"))
