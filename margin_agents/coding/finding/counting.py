"""Count a report's terms in a file. Splitting thousands of files into words in Python takes seconds."""

from collections import Counter

import numpy as np

from margin_agents.coding.finding.query import Query, forms_of, terms_of

_WIDTH = 8
"""A word is known by its first eight letters, which make one integer."""
_FOLDED = bytes(ord(chr(byte).lower()) if byte < 128 and chr(byte).isalnum() else 0 for byte in range(256))
_MASKS = np.array([256**length - 1 for length in range(_WIDTH + 1)], np.uint64)
_SPREAD, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(48)
"""Fibonacci hashing takes such an integer to 16 bits."""


class TermCounter:
    def __init__(self, query: Query) -> None:
        self._stems: dict[int, set[str]] = {}
        for stem in (term for term in query.weights if term.isascii() and "_" not in term):
            for form in forms_of(stem):
                self._stems.setdefault(int.from_bytes(form.encode()[:_WIDTH], "little"), set()).add(stem)
        self._may_be_wanted = np.zeros(2**16, bool)
        self._may_be_wanted[np.array(list(self._stems), np.uint64) * _SPREAD >> _SHIFT] = True
        compounds = {word: terms_of(word) for word in query.words if word.isascii()}
        joined = [(word, terms) for word, terms in compounds.items() if terms and "_" in terms[-1]]
        # Each of these takes a search of its own, so a long log gives only its first ones.
        self._compounds = joined[:50]
        self._foreign = [term for term in query.weights if not term.isascii()][:100]

    def count(self, text: str) -> Counter[str]:
        counts = Counter[str]()
        for key, count in Counter(self._keys(text)).items():
            for stem in self._stems.get(key, ()):
                counts[stem] += count
        for word, (*stems, whole) in self._compounds:
            if all(stem in counts for stem in stems):
                counts[whole] += text.count(word)
        if self._foreign and not text.isascii():
            folded = text.casefold()
            counts.update({term: folded.count(term) for term in self._foreign})
        return +counts

    def _keys(self, text: str) -> list[int]:
        """Cut the text where a word begins or ends, or a capital follows a small letter."""
        data = f" {text}{' ' * _WIDTH}".encode(errors="replace")
        folded = data.translate(_FOLDED)
        is_letter, is_capital = np.frombuffer(folded, np.uint8) > 0, np.frombuffer(data, np.uint8) - 65 < 26
        cuts = ((is_letter[1:] != is_letter[:-1]) | (is_capital[1:] > is_capital[:-1])).nonzero()[0]
        windows = np.ndarray(len(folded) - _WIDTH, "<u8", folded, offset=1, strides=1)
        keys = windows[cuts[:-1]] & _MASKS.take(cuts[1:] - cuts[:-1], mode="clip")
        return keys[self._may_be_wanted.take((keys * _SPREAD >> _SHIFT).view(np.int64))].tolist()  # type: ignore[no-any-return]
