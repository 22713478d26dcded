"""The file of `run --out`. Whatever a person has changed in it is kept, or the run stops and names it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from margin_agents._util.tables import Row, bare, check_writable, spelled, write_rows
from margin_agents._util.text import one_line
from margin_agents.batch.checksum import Checksum, row_hash
from margin_agents.batch.columns import ADDED, CHECKSUM, IDS, NOTE, OURS, RUNNER_UP, Table, input_cells
from margin_agents.batch.files import read_table
from margin_agents.batch.predictions import (
    NOT_ASKED,
    OPTIONAL,
    Prediction,
    Predictions,
    reviewed,
    still_fits,
    voted,
)
from margin_agents.batch.resuming import has_files_truth
from margin_agents.batch.written import WrittenRow
from margin_agents.errors import InputError
from margin_agents.store import Store


class Output:
    def __init__(self, path: Path, predictions: Predictions, store: Store) -> None:
        self._path, self._predictions, self._store = path, predictions, store
        self._file = predictions.file
        self._input_headers = [header for header in predictions.table.headers if header not in ADDED]
        self._id = next(iter(predictions.table.named(IDS)), None)

    def check(self) -> None:
        """Raise now what `write` would raise once the models have been paid."""
        if earlier := self._earlier().rows:
            self._merged(earlier)

    def write(self) -> int:
        """Merge with the file as it is now, since people work in it during a run. Count their cells."""
        version = _version(self._path)
        earlier = self._earlier()
        rows, kept = self._merged(earlier.rows)

        def check_unchanged() -> None:
            if _version(self._path) != version:
                raise InputError(f"{self._path} was saved just now, and is left as it is. Run this again.")

        filled = {header for row in rows for header, cell in row.items() if spelled(cell)}
        known = (*self._input_headers, *ADDED)
        added = [
            header
            for header in earlier.headers
            if header not in known and (header in filled or header not in earlier.filled)
        ]
        for row in rows:
            for header in set(OPTIONAL) - filled:
                del row[header]
            row[CHECKSUM] = row.pop(CHECKSUM)
        headers = [
            *self._input_headers,
            *OURS,
            *(header for header in OPTIONAL if header in filled),
            *added,
            CHECKSUM,
        ]
        delimiter = ";" if (earlier.rows or self._file.rows)[0].delimiter == ";" else ","
        write_rows(self._path, headers, rows, delimiter, check_unchanged)
        return kept

    def _earlier(self) -> Table:
        """Read the file, with the input's columns under the input's names."""
        if not (self._path.is_file() and self._path.stat().st_size):
            return Table("", [])
        try:
            table = read_table(self._path, nothing_else=True)
        except InputError as error:
            raise InputError(f"{error} Or give --out another name.") from None
        if not table.is_our_output:
            raise InputError(f"{self._path} exists, and is no earlier output. Give --out another name.")
        missing = {bare(header): header for header in self._input_headers if header not in table.headers}
        names = {
            header: header if header in self._input_headers else missing.pop(bare(header), header)
            for header in table.headers
        }
        rows = [
            row._replace(source={names[header]: cell for header, cell in row.source.items()})
            for row in table.rows
        ]
        return Table(table.name, rows)

    def _merged(self, earlier: Sequence[Row]) -> tuple[list[dict[str, Any]], int]:
        inputs = list(map(input_cells, self._file.rows))
        names = [(row_hash(cells), self._key(cells), self._question(cells)) for cells in inputs]
        matches = self._matched(names, [WrittenRow(row, self._store) for row in earlier])
        rows, kept = [], 0
        for place, (cells, prediction) in enumerate(zip(inputs, self._predictions, strict=True)):
            ours, typed = cells | prediction.cells(self._file.kind), {}
            if written := matches.get(place):
                ours |= self._still_standing(written, prediction, cells)
                typed = written.typed(ours)
                _check_no_conflict(written, cells, typed)
            shown = _beside_typed(written, ours, typed) if written and typed else ours
            rows.append(shown | typed | {CHECKSUM: str(_checksum(shown, typed, *names[place][:2]))})
            kept += len(typed)
        return rows, kept

    def _key(self, cells: Mapping[str, Any]) -> str:
        if self._id and spelled(cells.get(self._id)):
            return row_hash({self._id: cells[self._id]})
        return self._question(cells)

    def _question(self, cells: Mapping[str, Any]) -> str:
        return row_hash({header: cells.get(header) for header in self._file.asked})

    def _matched(self, names: Sequence[Sequence[str]], earlier: list[WrittenRow]) -> dict[int, WrittenRow]:
        """Find each earlier row's place in the input. Either file may have been sorted or edited since."""
        matches: dict[int, WrittenRow] = {}
        for part, name_of in (
            (0, lambda written: written.checksum and written.checksum.whole),
            (1, lambda written: written.checksum and written.checksum.key),
            (1, lambda written: self._key(written.row.source)),
            (2, lambda written: None if written.checksum else self._question(written.row.source)),
        ):
            free: dict[object, deque[int]] = defaultdict(deque)
            for place, name in enumerate(names if earlier else ()):
                if place not in matches:
                    free[name[part]].append(place)
            unmatched = []
            for written in earlier:
                if places := free.get(name_of(written)):
                    matches[places.popleft()] = written
                else:
                    unmatched.append(written)
            earlier = unmatched
        for written in earlier:
            for header, cell in written.typed({}).items():
                raise written.row.error(
                    f"the input has no such row, so {_shown(cell)} under {header} would be lost. "
                    "Add the row to the input, delete it here, or give --out another name."
                )
        return matches

    def _still_standing(
        self, written: WrittenRow, prediction: Prediction, cells: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A review outlasts a new pool or store, and a row beyond `--limit` keeps its prediction."""
        kind, row = self._file.kind, written.row
        if (
            prediction.is_checked
            or written.has_typed_prediction
            or row.cell("decision") == prediction.decision
        ):
            return {}
        asked = [header for header in self._file.asked if spelled(cells.get(header))]
        if not all(written.wrote(header, cells[header]) for header in asked):
            return {}
        if stored := written.stored():
            is_reviewed = stored.is_graded and not has_files_truth(stored)
            before = reviewed(stored) if is_reviewed else voted(stored.record.decision)
            is_kept = prediction is NOT_ASKED or (is_reviewed and before.answer)
            return before.cells(kind) if is_kept and still_fits(stored, self._file) else {}
        if written.wrote("probability", 1) and row.cell("prediction") is not None:
            with suppress(InputError):  # The labels may have changed.
                kind.clean(row.cell("prediction"))
                return {"prediction": row.cell("prediction"), "probability": 1.0} | dict.fromkeys(OPTIONAL)
        return {}


@contextmanager
def locked_output(path: Path, source: Path, predictions: Predictions, store: Store) -> Iterator[Output]:
    """Claim the file for one run, and check that it can be replaced."""
    check_writable(path)
    if path.is_file() and path.samefile(source):
        raise InputError(f"{path} is the input. Give --out another name.")
    lock_path = path.resolve().with_name(f".{path.resolve().name}.lock")
    lock = FileLock(lock_path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing {path}. Wait for it, or give --out another name.") from None
    try:
        output = Output(path, predictions, store)
        output.check()
        yield output
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


def _check_no_conflict(written: WrittenRow, cells: Mapping[str, Any], typed: Mapping[str, Any]) -> None:
    if CHECKSUM in typed:
        raise written.row.error(
            f"{_shown(typed[CHECKSUM])} under {CHECKSUM} would be lost. Move or delete it."
        )
    for header, cell in typed.items():
        if spelled(cells.get(header)) and not written.wrote(header, cells[header]):
            raise written.row.error(
                f"{header} is {_shown(cell)} here, and {_shown(cells[header])} in the input. "
                "Make them the same, or give --out another name."
            )


def _beside_typed(written: WrittenRow, ours: dict[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """A prediction and its probability go together, so we never put one of ours beside one of theirs."""
    theirs = written.row.source.get("prediction")
    if "prediction" not in typed and not spelled(typed.get("probability")):
        return ours
    if spelled(theirs) == spelled(ours["prediction"]):
        return ours
    source = "the pool was told" if ours["probability"] == 1 else "the pool says"
    note = f"kept: {source} {spelled(ours['prediction'])}" if ours["prediction"] is not None else ours[NOTE]
    beside = ours | {"probability": None, RUNNER_UP: None, NOTE: note}
    return beside if "prediction" in typed else beside | {"prediction": written.meant("prediction")}


def _checksum(ours: Mapping[str, Any], typed: Mapping[str, Any], whole: str, key: str) -> Checksum:
    """Hash what we would have written. A typed cell stays the person's even once we agree with it."""
    theirs = [header for header, cell in typed.items() if spelled(cell) and header in ADDED]
    return Checksum.of({header: cell for header, cell in ours.items() if header not in theirs}, whole, key)


def _version(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _shown(cell: Any) -> str:
    return repr(one_line(spelled(cell), 60))
