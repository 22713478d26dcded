"""The learners that a process has read or written, which are good until their scopes' revisions change."""

from collections import OrderedDict
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from margin_agents.store import queries
from margin_agents.store.learned import read_learner
from margin_agents.store.log import Log

MOST_SCOPES = 1000
"""Beyond this many, the scope that was used longest ago has to be read again."""


class LearnerCache:
    def __init__(self) -> None:
        self._logs: OrderedDict[str, Log] = OrderedDict()

    def last_known(self, scope: str) -> Log | None:
        return self._logs.get(scope)

    def current(self, connection: sa.Connection, head: Any) -> Log:
        known = self._logs.get(head.name)
        if known is None or known.revision != head.revision:
            row = connection.execute(queries.LEARNER, {"scope": head.name}).one()
            known = Log(row.name, row.last_event, read_learner(row.learner), row.revision)
        self.keep(known)
        return known

    def keep(self, log: Log) -> None:
        self._logs[log.scope] = Log(log.scope, log.last_event, log.learner, log.revision)
        with suppress(KeyError):  # Another thread may have just dropped it.
            self._logs.move_to_end(log.scope)
        if len(self._logs) > MOST_SCOPES:
            self._logs.popitem(last=False)
