"""Finding the texts that are most like a new one."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from margin_agents.errors import InputError
from margin_agents.learning.linear.logit import Array

Row = NDArray[np.float32]
Hashes = NDArray[np.uint16]
Reading = TypeVar("Reading")
Embed = Callable[[list[str]], Any]

MOST_CHARACTERS = 1000
"""A longer text is known by its beginning and its end."""
BLOCK = 128
"""We multiply so many columns at a time. A larger product wakes the threads of NumPy's BLAS, which then spin
between decisions, on the cores that a local model needs."""
_BETWEEN_WORDS = re.compile(r"[\s!-/:-@\[-`{-~]+")


class Neighbours(NamedTuple):
    slots: list[int]
    """The most similar text comes first."""
    similarities: Array
    """These are the cosines between each two of them. The last row and column are the new text's."""


class Index(ABC, Generic[Reading]):
    """It keeps what it has read of each text in a numbered slot."""

    @abstractmethod
    def read(self, texts: Sequence[str]) -> list[Reading]:
        """This may be slow, and needs no lock."""

    @abstractmethod
    def add(self, slot: int, reading: Reading) -> None: ...

    @abstractmethod
    def remove(self, slot: int) -> None: ...

    @abstractmethod
    def nearest(self, reading: Reading, count: int, apart_from: int | None = None) -> Neighbours: ...


class LetterIndex(Index[Hashes]):
    """Knows a text by its runs of two, three and five characters, which suits any language."""

    def __init__(self, bits: int = 14) -> None:
        self._bits = bits
        self._holders = np.zeros((1 << bits, 0), np.uint8)
        """Each hash has a bit for each slot."""
        self._counts = np.zeros(1 << bits, np.int32)
        self._sizes = np.zeros(0, np.float32)
        self._hashes: dict[int, Hashes] = {}

    def read(self, texts: Sequence[str]) -> list[Hashes]:
        return list(map(self._hashed, texts))

    def add(self, slot: int, reading: Hashes) -> None:
        if slot >= len(self._sizes):
            more = max(slot // 8 + 1, 8)
            self._holders = np.pad(self._holders, [(0, 0), (0, more)])
            self._sizes = np.pad(self._sizes, (0, 8 * more), constant_values=1)
        self._hashes[slot] = hashes = reading
        self._holders[hashes, slot // 8] |= 128 >> slot % 8
        self._counts[hashes] += 1
        self._sizes[slot] = max(len(hashes), 1) ** 0.5

    def remove(self, slot: int) -> None:
        if (hashes := self._hashes.pop(slot, None)) is not None:
            self._holders[hashes, slot // 8] ^= 128 >> slot % 8
            self._counts[hashes] -= 1

    def nearest(self, reading: Hashes, count: int, apart_from: int | None = None) -> Neighbours:
        if not self._hashes:
            return Neighbours([], np.ones((1, 1)))
        known = reading[self._counts[reading] > 0]
        # The rarer runs say most, and a byte can count 255 of them.
        telling = known[np.argsort(self._counts[known], kind="stable")[: min(len(known) * 2 // 3 + 1, 255)]]
        shared = np.unpackbits(self._holders[telling], axis=1).sum(axis=0, dtype=np.uint8) / self._sizes
        if apart_from in self._hashes:
            shared[apart_from] = 0
        slots = _highest(shared, count)
        return _in_order(slots, self._vectors([*map(self._hashes.__getitem__, slots), reading]))

    def _hashed(self, text: str) -> Hashes:
        if len(text) > MOST_CHARACTERS:
            text = f"{text[: MOST_CHARACTERS * 3 // 4]} {text[-MOST_CHARACTERS // 4 :]}"
        plain = _BETWEEN_WORDS.sub(" ", f" {unicodedata.normalize('NFKC', text).casefold()} ")
        runs = [np.frombuffer(plain.encode("utf-32-le", "replace"), np.uint32)]
        for length in range(1, 5):
            runs.append(runs[-1][:-1] * np.uint32(1_000_003) + runs[0][length:])
        mixed = np.concatenate([runs[1], runs[2], runs[4]]) * np.uint32(2_654_435_761) >> 32 - self._bits
        return np.unique(mixed.astype(np.uint16))

    def _vectors(self, texts: list[Hashes]) -> Row:
        """Weigh each run by its rarity, and fold the runs into fewer places, with signs that cancel out."""
        hashes, width = np.concatenate(texts).astype(np.intp), 1 << self._bits - 2
        weights = np.sqrt(np.log((len(self._hashes) + 1) / (self._counts[hashes] + 0.5)))
        places = np.repeat(np.arange(len(texts)) * width, list(map(len, texts))) + (hashes >> 2)
        vectors = np.zeros(len(texts) * width, np.float32)
        np.add.at(vectors, places, (weights * (1 - 2 * (hashes & 1))).astype(np.float32))
        return vectors.reshape(len(texts), width)


class EmbeddingIndex(Index[Row]):
    """Knows a text by the vector that the user's function gives it."""

    def __init__(self, embed: Embed) -> None:
        self._embed, self._vectors = embed, np.zeros((0, 0), np.float32)

    def read(self, texts: Sequence[str]) -> list[Row]:
        if not texts:
            return []
        vectors = np.asarray(self._embed(list(texts)), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise InputError("embed= must turn a list of texts into as many vectors of finite numbers.")
        return list(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))

    def add(self, slot: int, reading: Row) -> None:
        if slot >= len(self._vectors):
            self._vectors = np.pad(
                self._vectors, [(0, slot + 64), (0, len(reading) - self._vectors.shape[1])]
            )
        self._vectors[slot] = reading

    def remove(self, slot: int) -> None:
        self._vectors[slot : slot + 1] = 0

    def nearest(self, reading: Row, count: int, apart_from: int | None = None) -> Neighbours:
        if not len(self._vectors):
            return Neighbours([], np.ones((1, 1)))
        cosines = np.einsum("ij,j->i", self._vectors, reading)  # Unlike `@`, it stays on this thread.
        slots = [slot for slot in _highest(cosines, count) if slot != apart_from]
        return _in_order(slots, np.vstack([self._vectors[slots], reading]))


def index_for(embed: Embed | None) -> Index[Any]:
    return EmbeddingIndex(embed) if embed else LetterIndex()


def _highest(scores: NDArray[Any], count: int) -> list[int]:
    """Pick up to so many slots whose score is above 0."""
    best = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return list(best[scores[best] > 0].tolist())


def _in_order(slots: list[int], vectors: Row) -> Neighbours:
    """`vectors` has a row for each slot, and a last one for the new text."""
    blocks = (vectors[:, start : start + BLOCK] for start in range(0, vectors.shape[1], BLOCK))
    products = np.sum([block @ block.T for block in blocks], axis=0, dtype=float)
    lengths = np.sqrt(products.diagonal()) + 1e-9
    cosines = products / lengths / lengths[:, None]
    order = np.argsort(-cosines[-1, :-1], kind="stable").tolist()
    return Neighbours([slots[place] for place in order], cosines[np.ix_([*order, -1], [*order, -1])])
