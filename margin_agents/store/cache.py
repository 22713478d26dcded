"""The learners that a process has read or written, which are good until their scopes' revisions change."""

from collections import OrderedDict, deque
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from margin_agents.learning.learner import Learner
from margin_agents.store import log, queries

MOST_SCOPES = 1000
"""Beyond this many, the scope that was used longest ago has to be read again."""
MOST_EARLIER = 32


class Cached(NamedTuple):
    revision: int
    last_event: int
    learner: Learner
    streak: int = 0
    """This process has logged so many of the latest outcomes, each right after the other."""
    time: float = 0.0
    """It logged the last of them then."""
    unlearned: int = 0
    """So many events have come since the learner was saved."""


class LearnerCache:
    def __init__(self) -> None:
        self._by_scope: OrderedDict[str, Cached] = OrderedDict()
        self._earlier: deque[tuple[str, Cached]] = deque(maxlen=MOST_EARLIER)

    def last_known(self, scope: str) -> Cached | None:
        return self._by_scope.get(scope)

    def current(self, connection: sa.Connection, head: Any) -> Learner:
        cached = self._by_scope.get(head.name)
        if cached is None or cached.revision != head.revision:
            row = connection.execute(queries.LEARNER, {"scope": head.name}).one()
            cached = Cached(row.revision, row.last_event, log.learner_in(connection, row))
        self.keep(head.name, cached)
        if not self._earlier or self._earlier[-1][1] is not cached:
            self._earlier.append((head.name, cached))
        return cached.learner

    def before(self, scope: str, event: int) -> Cached | None:
        """Find a learner that the scope had shortly before this event. An amendment may have outdated it."""
        newest_first = reversed(self._earlier.copy())
        return next((own for name, own in newest_first if name == scope and own.last_event < event), None)

    def keep(self, scope: str, cached: Cached) -> None:
        self._by_scope[scope] = cached
        with suppress(KeyError):  # Another thread may have just dropped it.
            self._by_scope.move_to_end(scope)
        if len(self._by_scope) > MOST_SCOPES:
            self._by_scope.popitem(last=False)
