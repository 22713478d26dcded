"""What one transaction does to decisions, together with what follows for the sums behind `status`."""

import time
from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.store import codec, rollups, writes
from margin_agents.store.entries import DecisionRecord, StoredDecision, is_feedback
from margin_agents.store.metrics import Tally, state_of, tally_of, tally_of_grades, tally_of_presumed
from margin_agents.store.schema import NO_EVENT, decisions, options, texts
from margin_agents.store.writes import Write, insert, update


class Changes:
    def __init__(self) -> None:
        self.now = time.time()
        """All its events have this time, by which the decisions that were graded together are known."""
        self._writes: list[Write] = []
        self._options: dict[str, str] = {}
        self._tallies: defaultdict[tuple[str, int], Tally] = defaultdict(Tally)

    def tally(self, scope: str, time: float) -> Tally:
        """Give the change to the sums of that hour, for the caller to add to."""
        return self._tallies[scope, int(time // rollups.HOUR)]

    def add(self, record: DecisionRecord, grades: Grades, *, store_text: bool) -> None:
        decision, made = record.decision, time.time()
        columns, text = codec.decision_rows(record, store_text=store_text)
        row = {"id": decision.id, "scope": decision.scope, "key": decision.key, "time": made, **columns}
        row |= {"state": state_of(record, grades), "picked": int(decision.audit), **_heard(record)}
        row |= {"user_digest": record.user and codec.digest(record.user), "options": self._shared(record)}
        self._writes.append(insert(decisions, row))
        self._writes.append(insert(texts, {"decision": decision.id, "event": NO_EVENT, "text": text}))
        self.tally(decision.scope, made).update(tally_of(record, grades))

    def replace(self, stored: StoredDecision, record: DecisionRecord, grades: Grades | None) -> None:
        """Give a decision other grades, another record or both. Its row is the first that this writes."""
        changed: dict[str, Any] = {"state": state_of(record, grades), "revision": stored.revision + 1}
        changed["graded_at"] = (stored.graded_at or self.now) if is_feedback(grades) else None
        where = {"id": record.decision.id, "revision": stored.revision}
        if record is stored.record:
            self._writes.append(update(decisions, where, changed))
        else:
            columns, text = codec.decision_rows(record, store_text=stored.record.task is not None)
            self._writes.append(update(decisions, where, changed | columns | _heard(record)))
            self._writes.append(update(texts, {"decision": where["id"], "event": NO_EVENT}, {"text": text}))
        tally = self.tally(record.decision.scope, stored.record.time)
        counted = tally_of_grades if record is stored.record else tally_of
        tally.update(counted(record, grades))
        tally.subtract(counted(stored.record, stored.grades))

    def presume(self, record: DecisionRecord, grades: Grades) -> None:
        self.tally(record.decision.scope, record.time).update(tally_of_presumed(record, grades))

    def writes(self) -> list[Write]:
        # Two transactions that bring the same options in another order would wait for each other.
        shared = [{"digest": digest, "options": text} for digest, text in sorted(self._options.items())]
        return [
            *self._writes,
            *(insert(options, row, unless_there=True) for row in shared),
            *(rollups.loose(scope, hour, tally) for (scope, hour), tally in self._tallies.items()),
        ]

    def save(self, connection: sa.Connection, *others: Write) -> None:
        writes.send(connection, [*self.writes(), *others])
        if rollups.is_fold_due(len(self._tallies)):
            for scope in {scope for scope, _ in self._tallies}:
                rollups.fold(connection, scope)

    def _shared(self, record: DecisionRecord) -> str | None:
        """Keep its labels or its schema once for all decisions, and return their digest."""
        if not record.kind_options:
            return None
        digest = codec.digest(text := codec.dumps(record.kind_options))
        self._options[digest] = text
        return digest


def _heard(record: DecisionRecord) -> dict[str, float | None]:
    """Silence says nothing of an answer that was withheld, or whose outcome would not have counted."""
    is_heard = not record.decision.abstained and record.observation.drawn is not False
    return {"probability": record.decision.probability if is_heard else None}
