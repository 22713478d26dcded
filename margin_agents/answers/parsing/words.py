"""Negations and numbers that are written as words."""

from collections.abc import Sequence
from decimal import Decimal

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"

CARDINALS = {word: size for size, word in enumerate(_SMALL.split())}
CARDINALS |= {word: 10 * size for size, word in enumerate(_TENS.split(), 2)}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"十": 10, "百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
NUMBER_WORDS = {
    **CARDINALS,
    **SCALES,
    **{word: size for size, word in enumerate(_ORDINALS.split(), 1)},
    **{character: size for size, character in enumerate("零一二三四五六七八九")},
    **dict.fromkeys("两兩", 2),
}

_CONTRACTIONS = {
    "\u2019": "'",
    "cannot": "can not",
    "Cannot": "can not",
    "an't": "an not",
    "won't": "will not",
    "n't": " not",
}
_CONTRACTIONS |= {spelt.upper(): meant for spelt, meant in _CONTRACTIONS.items()} | {" cant ": " can not "}
_CONTRACTIONS |= {f" {verb}nt ": f" {verb} not " for verb in ("is", "are", "do", "does")}


def spelt_out(text: str) -> str:
    """Write "not" as a word of its own."""
    for spelt, meant in _CONTRACTIONS.items():
        text = text.replace(spelt, meant)
    return text


def number_of(words: Sequence[str], start: Decimal | None = None) -> Decimal:
    """Add up a run of number words. It may `start` with digits, as "2.5 million" does."""
    parts = [] if start is None else [start]
    if not parts and all(NUMBER_WORDS[word] < 10 for word in words):  # A year may go digit by digit.
        return Decimal("".join(str(NUMBER_WORDS[word]) for word in words))
    for word in words:
        size, smaller = Decimal(NUMBER_WORDS[word]), Decimal(0)
        while word in SCALES and parts and parts[-1] < size:
            smaller += parts.pop()
        parts.append((smaller or 1) * size)
    return sum(parts, Decimal(0))
