"""A circuit breaker, which keeps an agent that is down from making every ask wait."""

import time

from margin_agents.records import OUTAGES, Failure, Response

OUTAGES_IN_A_ROW = 3
PAUSE_SECONDS, PAUSE_ASKS = 1.0, 5
"""A probe is due after either. Both double with each probe, up to `MOST_PAUSES` times as much."""
MOST_PAUSES = 32


class Breaker:
    """It has no lock, since the worst that two threads can do is to send a second probe."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._outages = self._skipped = self._probes = 0
        self._last_outage = self._probing_until = 0.0
        self.cause = ""

    @property
    def is_open(self) -> bool:
        return self._outages >= OUTAGES_IN_A_ROW

    def record(self, result: Response | Failure) -> None:
        """Any reply closes it, however poor. A caller's own fault says nothing about the provider."""
        if isinstance(result, Failure) and result.cause in OUTAGES:
            self._outages, self._last_outage, self.cause = self._outages + 1, time.monotonic(), result.error
        elif isinstance(result, Response) or result.cause not in ("rejected", "too_long", "left_out"):
            self._outages = self._skipped = self._probes = 0

    def skip(self) -> bool:
        """Count an ask that goes without the agent. Returns whether it should probe."""
        self._skipped += 1
        now, pauses = time.monotonic(), min(2**self._probes, MOST_PAUSES)
        due = self._skipped >= pauses * PAUSE_ASKS or now >= self._last_outage + pauses * PAUSE_SECONDS
        if not due or now < self._probing_until:
            return False
        # A time and not a flag, since a fork leaves a probe that never ends.
        self._skipped, self._probes, self._probing_until = 0, self._probes + 1, now + self._timeout + 1
        return True

    def probed(self) -> None:
        self._probing_until = 0.0
