"""What a prose reply says, as weighted terms, in any script and with no model."""

import math
import operator
import re
import unicodedata
from collections import defaultdict
from itertools import chain
from typing import NamedTuple

Terms = defaultdict[float, set[str]]
"""By their weight, so that sets can do the counting."""

STEM = 5
"""A word's first letters stand for it, which undoes most endings in most languages."""
NUMBER_WEIGHT = 2.0
CHARACTER_WEIGHT = 0.5
"""A pair of characters, or a word of full length, weighs 1."""
LONG_TASK = 2000
"""Echoing a question says nothing, but quoting a passage does. From this length, its words count in full."""

# Thai and Lao, Tibetan, Burmese, Khmer, kana, Han; and Hangul, whose particles cling to their words.
_UNSPACED = (
    r"\u0e01-\u0e4e\u0e81-\u0ecd\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3\u3041-\u30fa\u30fc"
    r"\u3400-\u9fff\U00020000-\U0003134f\uac00-\ud7a3"
)
# Words are told by what ends them, since `\w` leaves out the vowel signs of India's scripts.
_PUNCTUATION = (
    r"\x00-@\[-`{-\xbf\xd7\xf7\u0589\u060c\u061b\u061f\u06d4\u0964\u0965\u0f0b-\u0f14\u104a\u104b"
    r"\u1361-\u1368\u17d4\u2000-\u2bff\u3000-\u303f\u30fb\ufe00-\ufe6f\uff00-\uff20"
)
_WORD = re.compile(rf"[^\d{_PUNCTUATION}{_UNSPACED}]+(?:\+\+|#)?")
_RUN = re.compile(rf"[{_UNSPACED}]+")
_NUMBER = re.compile(r"(?:(?<![^\s(])[-\u2212])?\d+(?:[.,]\d+)*")
_THOUSANDS = re.compile(r"[.,](?=\d{3}(?!\d))")
_OPTIONAL_MARKS = re.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")


class Content(NamedTuple):
    terms: Terms
    weight: float

    def shared_with(self, other: "Content") -> float:
        return math.fsum(weight * len(own & other.terms[weight]) for weight, own in self.terms.items())


class Reader:
    """Reads the replies to one task."""

    def __init__(self, task: str) -> None:
        self._echo = max(len(task) / LONG_TASK, 0.02)
        self._asked = terms_of(task if self._echo < 1 else "")

    def content(self, reply: str) -> Content:
        terms = terms_of(reply)
        # They keep a little weight, as the whole answer to "Oslo or Bergen?" is one of them.
        for weight, asked in self._asked.items():
            echoed = terms[weight] & asked
            terms[weight] -= echoed
            terms[weight * self._echo] |= echoed
        return Content(terms, math.fsum(weight * len(own) for weight, own in terms.items()))


def terms_of(text: str) -> Terms:
    """Numbers weigh most, and short words least, since those are mostly grammar."""
    text = " ".join(set(text.casefold().split()))
    if not text.isascii():
        text = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", text)))
    runs = _RUN.findall(text)
    terms: Terms = defaultdict(set)
    terms[1] = set(chain.from_iterable(map(operator.add, run, run[1:]) for run in runs))
    terms[CHARACTER_WEIGHT] = set("".join(runs))
    terms[NUMBER_WEIGHT] = set(map(_plain_number, _NUMBER.findall(text)))
    for stem in {word[:STEM] for word in _WORD.findall(text)}:
        terms[len(stem) / STEM].add(stem)
    return terms


def _plain_number(number: str) -> str:
    number = _THOUSANDS.sub("", number).replace(",", ".").replace("\u2212", "-")
    return number if number.isascii() else "".join(str(unicodedata.decimal(one, one)) for one in number)
