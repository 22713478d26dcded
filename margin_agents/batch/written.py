"""A row of an earlier output. A cell that differs from what we wrote there is the person's."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from margin_agents._util.tables import Row, as_number, is_respelling, spelled
from margin_agents.answers import Kind, built_in_class
from margin_agents.batch.checksum import Checksum
from margin_agents.batch.columns import ADDED, CHECKSUM, RUNNER_UP
from margin_agents.batch.predictions import reviewed, voted
from margin_agents.errors import InputError
from margin_agents.feedback.grading import kind_of
from margin_agents.store import Store, StoredDecision

_OUR_NOTE = re.compile(r"(?:failed|check|abstained|reviewed): |not asked\Z")


class WrittenRow:
    def __init__(self, row: Row, store: Store) -> None:
        self.row, self._store = row, store
        self.checksum = Checksum.parse(row.cell(CHECKSUM))

    def stored(self) -> StoredDecision | None:
        decision = spelled(self.row.cell("decision"))
        return next(iter(self._store.find("id", decision)), None) if decision else None

    def typed(self, ours: Mapping[str, Any]) -> dict[str, Any]:
        """Give the cells that are the person's, in a row where we would now write `ours`."""
        found = {}
        for header, cell in self.row.source.items():
            if header == "prediction":
                is_typed = self.has_typed_prediction
            else:
                is_typed = bool(spelled(cell)) and not self._is_ours(header, ours.get(header))
            # What was emptied stays so until there is something new to write there.
            if is_typed or (not spelled(cell) and self.wrote(header, ours.get(header))):
                found[header] = cell
        return found

    def wrote(self, header: str, value: Any) -> bool:
        return self.checksum is not None and self.checksum.has(header, value)

    @cached_property
    def has_typed_prediction(self) -> bool:
        cell = self.row.cell("prediction")
        if cell is None or self.wrote("prediction", cell):
            return False
        if self.checksum is None:
            return self._differs_from_store(cell)
        return not self._respells("prediction", self._answers())

    def meant(self, header: str) -> Any:
        """Give an answer in the spelling that it had before a spreadsheet saved it."""
        cell, text = self.row.cell(header), spelled(self.row.cell(header))
        alike = [answer for answer in self._answers() if is_respelling(spelled(answer), text)]
        alike = [answer for answer in alike if self.wrote(header, answer)] or alike
        if not alike or text in alike:
            return cell
        if not all(self.is_same_answer(answer, alike[0]) for answer in alike):
            raise self.row.error(
                f"{text!r} could be a spreadsheet's spelling of {' or '.join(map(repr, alike))}. "
                "Make the column text, and type the one that is meant."
            )
        return alike[0]

    def is_same_answer(self, first: Any, second: Any) -> bool:
        if spelled(first) == spelled(second):
            return True
        with suppress(InputError):
            if (stored := self.stored()) and (kind := kind_of(stored.record, {})):
                return kind.same(kind.clean(first), kind.clean(second))
        return False

    def _is_ours(self, header: str, value: Any) -> bool:
        text = spelled(self.row.cell(header))
        if header == CHECKSUM:
            return self.checksum is not None
        if self.checksum is None and header in ADDED:
            if header == "probability":
                return as_number(text) is not None
            return header in ("decision", RUNNER_UP) or bool(_OUR_NOTE.match(text))
        if self.checksum is None:
            return is_respelling(spelled(value), text)
        if self.wrote(header, text) or (header not in ADDED and text == spelled(value)):
            return True
        if header == "probability" and text not in ("0", "1") and (shown := as_number(text)) is not None:
            # A spreadsheet may show, and so save, only two of the four decimals.
            return any(self.wrote(header, round(shown + step / 10_000, 4)) for step in range(-50, 51))
        return self._respells(header, self._answers() if header == RUNNER_UP else [value])

    def _respells(self, header: str, values: Iterable[Any]) -> bool:
        text = spelled(self.row.cell(header))
        return any(self.wrote(header, value) and is_respelling(spelled(value), text) for value in values)

    def _answers(self) -> list[Any]:
        """List all that the prediction or the truth of this row is known to have been, or could be."""
        if not (stored := self.stored()):
            return []
        decision = stored.record.decision
        answers = [reviewed(stored).answer, decision.answer, *(r.answer for r in decision.responses)]
        answers += (stored.record.kind_options or {}).get("choices", ())
        return [] if class_of(stored).structured else list(filter(None, dict.fromkeys(answers)))

    def _differs_from_store(self, cell: Any) -> bool:
        """Without a checksum, only the store can tell what the prediction was."""
        stored = self.stored()
        if not stored and self.row.cell("decision") is None:
            return True
        if not stored:
            raise self.row.error(
                f"the row has no {CHECKSUM} and the store lacks its decision, so a correction can't be told "
                "from a prediction. Name the store of that run with --store."
            )
        decision = stored.record.decision
        latest = [voted(decision), reviewed(stored)]
        for answer in (own.cells(class_of(stored))["prediction"] for own in latest if own.answer):
            if is_respelling(spelled(answer), spelled(cell)) or self.is_same_answer(answer, cell):
                return False
        probability = as_number(spelled(self.row.cell("probability"))) or 0
        is_latest = any(abs((own.probability or 0) - probability) <= 0.005 for own in latest)
        if 0 < probability < 1 and not is_latest:
            raise self.row.error(
                f"the row has no {CHECKSUM} and its probability is not the stored one, so the prediction "
                "could be an earlier vote. If it is a correction, set the probability to 1."
            )
        return True


def class_of(stored: StoredDecision) -> type[Kind]:
    """A user's own kind can't be looked up, whatever its name, so it has the defaults."""
    is_ours = stored.record.kind_options is not None
    return (built_in_class(stored.record.decision.kind) if is_ours else None) or Kind
