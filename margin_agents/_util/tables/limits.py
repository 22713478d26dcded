"""How large a file may be. It is held in memory, so a small one that expands is refused before it is read."""

from zipfile import ZipFile

from margin_agents.errors import InputError

MAX_BYTES = 250_000_000
MAX_ROWS = 2_000_000
MAX_CELLS = 20_000_000
ELEMENTS_PER_BYTE = 10
"""Spreadsheets save about one XML element to a packed byte. A parser needs some hundred bytes for each."""
_FEW_ELEMENTS = 100_000


def check_size(path: str, *, text: int = 0, rows: int = 0, cells: int = 0) -> None:
    for size, limit, words in (
        (text, MAX_BYTES, f"{MAX_BYTES / 1e6:g} MB of text"),
        (rows, MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (cells, MAX_CELLS, f"{MAX_CELLS:,} cells, with the empty ones"),
    ):
        if size > limit:
            raise InputError(f"{path} holds more than {words}. Split it into smaller files.")


def most_rows(columns: int) -> int:
    return min(MAX_ROWS, MAX_CELLS // max(columns, 1))


def check_archive(path: str, archive: ZipFile) -> None:
    """`zipfile` unpacks no more than the size that a part declares, so those sizes can be trusted."""
    check_size(path, text=sum(part.file_size for part in archive.infolist()))
    excess = 0
    for part in archive.infolist():
        elements = 0
        with archive.open(part) as file:
            while chunk := file.read(1 << 20):
                elements += chunk.count(b"<") - chunk.count(b"</")
        excess += max(elements - ELEMENTS_PER_BYTE * part.compress_size, 0)
        if excess > _FEW_ELEMENTS:
            raise InputError(
                f"{path} unpacks to more than {ELEMENTS_PER_BYTE} XML elements for each of its bytes. "
                "Save it again from a spreadsheet, or as CSV."
            )
