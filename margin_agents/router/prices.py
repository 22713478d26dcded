"""A new process starts from the prices that replies reported to earlier ones."""

from contextlib import suppress

from margin_agents._util.threads import call_function
from margin_agents.errors import StoreError
from margin_agents.pool import Pool
from margin_agents.records import Response
from margin_agents.store import Store

DECISIONS = 100


class PastPrices:
    def __init__(self, pool: Pool, store: Store) -> None:
        self._pool, self._store, self._is_recalled = pool, store, False

    async def recall(self, scope: str) -> None:
        """Read the scope's latest decisions once, if any agent's price is known only from its replies."""
        if self._is_recalled:
            return
        if waiting := await self._pool.awaiting_price():
            with suppress(StoreError):  # The next replies will tell.
                for response in await call_function(self._responses, scope):
                    backend, calls = waiting.get(response.agent), len(response.samples) or 1
                    if (
                        backend
                        and response.cost is not None
                        and response.seconds is not None
                        and response.version == backend.version
                    ):
                        read, written = response.input_tokens or 0, response.output_tokens or 0
                        backend.spending.add(response.cost / calls, read // calls, written // calls)
        self._is_recalled = True

    def _responses(self, scope: str) -> list[Response]:
        ids = [decision.id for decision in self._store.recent(scope, DECISIONS)]
        found = {stored.record.decision.id: stored.record.decision for stored in self._store.find("id", *ids)}
        return [response for key in ids if key in found for response in found[key].responses]
