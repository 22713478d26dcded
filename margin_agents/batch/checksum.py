"""Each row of an output says what we wrote into it. So a person's changes show under any store, or none."""

import hashlib
import re
from base64 import b32encode
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from margin_agents._util.tables import bare, spelled

_ROW, _CELL = 10, 6
"""The hash of a row, and that of a cell, have so many characters."""
# A spreadsheet leaves alone what starts with letters.
_TEXT = re.compile(rf"ma-([a-z2-7]{{{_ROW}}})([a-z2-7]{{{_ROW}}})-((?:[a-z2-7]{{{_CELL}}})*)")


class Checksum(NamedTuple):
    whole: str
    """This stands for all of the input's row."""
    key: str
    """This stands for the row's id, or else for its question."""
    cells: tuple[str, ...]
    """This has a hash for each cell that wasn't blank."""

    @classmethod
    def of(cls, cells: Mapping[str, Any], whole: str = "", key: str = "") -> Self:
        return cls(
            whole, key, tuple(_hash({header: cell}, _CELL) for header, cell in cells.items() if spelled(cell))
        )

    @classmethod
    def parse(cls, cell: object) -> Self | None:
        found = _TEXT.fullmatch(str(cell).lower())
        return cls(found[1], found[2], tuple(re.findall("." * _CELL, found[3]))) if found else None

    def has(self, header: str, cell: Any) -> bool:
        return _hash({header: cell}, _CELL) in self.cells

    def __str__(self) -> str:
        return f"ma-{self.whole}{self.key}-{''.join(self.cells)}"


def row_hash(cells: Mapping[str, Any]) -> str:
    return _hash(cells, _ROW)


def _hash(cells: Mapping[str, Any], length: int) -> str:
    texts = sorted(f"{bare(header)}\0{text}" for header, cell in cells.items() if (text := spelled(cell)))
    digest = hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=10).digest()
    return b32encode(digest).decode().lower()[:length]
