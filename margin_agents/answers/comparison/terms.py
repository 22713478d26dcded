"""What a prose reply says, as weighted terms, in any script and with no model."""

import operator
import re
import unicodedata
from collections import defaultdict
from itertools import chain

from margin_agents.answers.parsing.words import CARDINALS, spelt_out

Terms = defaultdict[float, set[str]]
"""Terms are grouped by their weight, so that sets can do the counting."""

STEM = 5
"""A word's first letters stand for it, which undoes most endings in most languages."""
NUMBER_WEIGHT = 2.0
CHARACTER_WEIGHT = 0.5
"""A pair of characters, or a word of full length, weighs 1."""

# Thai and Lao, Tibetan, Burmese, Khmer, kana, Han; and Hangul, whose particles cling to their words.
UNSPACED = (
    r"\u0e01-\u0e4e\u0e81-\u0ecd\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3\u3041-\u30fa\u30fc"
    r"\u3400-\u9fff\U00020000-\U0003134f\uac00-\ud7a3"
)
# Words are told by what ends them, since `\w` leaves out the vowel signs of India's scripts.
_PUNCTUATION = (
    r"\x00-@\[-`{-\xbf\xd7\xf7\u0589\u060c\u061b\u061f\u06d4\u0964\u0965\u0f0b-\u0f14\u104a\u104b"
    r"\u1361-\u1368\u17d4\u2000-\u2bff\u3000-\u303f\u30fb\ufe00-\ufe6f\uff00-\uff20"
)
_WORD = re.compile(rf"[^\d{_PUNCTUATION}{UNSPACED}]+(?:\+\+|#)?")
_RUN = re.compile(rf"[{UNSPACED}]+")
_NUMBER = re.compile(r"(?:(?<![^\s(])[-\u2212])?\d+(?:[.,]\d+)*")
_THOUSANDS = re.compile(r"[.,](?=\d{3}(?!\d))")
_OPTIONAL_MARKS = re.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_DIGITS = {word: str(size) for word, size in CARDINALS.items() if word != "one"}
"""The word "one" is mostly a pronoun."""
_SPECIAL = {*_DIGITS, "cannot"}


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", text)))


def terms_of(text: str) -> Terms:
    """Numbers weigh most, and short words least, since those are mostly grammar."""
    tokens = set(text.casefold().split())
    # Most words have only letters, and need no search but that for a script without spaces.
    words = set(filter(str.isalpha, tokens)) - _SPECIAL
    if not (text.isascii() or _RUN.search(" ".join(words)) is None):
        words.clear()
    text = unaccented(spelt_out(" ".join(tokens - words)))
    stems = set(unaccented(" ".join({word[:STEM] for word in words})).split())
    runs = _RUN.findall(text)
    terms: Terms = defaultdict(set)
    terms[1] = set(chain.from_iterable(map(operator.add, run, run[1:]) for run in runs))
    terms[CHARACTER_WEIGHT] = set("".join(runs))
    terms[NUMBER_WEIGHT] = set(map(plain_number, _NUMBER.findall(text)))
    words = set(_WORD.findall(text))
    terms[NUMBER_WEIGHT].update(_DIGITS[word] for word in words & _DIGITS.keys())
    for stem in stems | {word[:STEM] for word in words - _DIGITS.keys()}:
        terms[len(stem) / STEM].add(stem)
    return terms


def plain_number(number: str) -> str:
    number = _THOUSANDS.sub("", number).replace(",", ".").replace("\u2212", "-")
    number = number.rstrip("0").rstrip(".") if number.count(".") == 1 else number
    return number if number.isascii() else "".join(str(unicodedata.decimal(digit, digit)) for digit in number)
