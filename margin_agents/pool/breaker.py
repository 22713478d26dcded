"""A circuit breaker, which keeps an agent that is down from making every ask wait."""

import time
from collections.abc import Sequence

from margin_agents.pool.agent import Agent
from margin_agents.pool.task import Call, Result, Task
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

    def record(self, result: Result) -> None:
        """Any reply closes it, however poor. A caller's own fault says nothing about the provider."""
        if isinstance(result, Failure) and result.cause in OUTAGES:
            self._outages, self._last_outage, self.cause = self._outages + 1, time.monotonic(), result.error
        elif isinstance(result, Response) or result.cause not in ("rejected", "too_long", "left_out"):
            self._outages = self._skipped = self._probes = 0

    def skip(self) -> bool:
        """Count an ask that goes without the agent, and say whether it should probe."""
        self._skipped += 1
        now, pauses = time.monotonic(), min(2**self._probes, MOST_PAUSES)
        due = self._skipped >= pauses * PAUSE_ASKS or now >= self._last_outage + pauses * PAUSE_SECONDS
        if not due or now < self._probing_until:
            return False
        # A time and not a flag, since a fork leaves a probe that never ends.
        self._skipped, self._probes, self._probing_until = 0, self._probes + 1, now + self._timeout + 1
        return True

    def probed(self, _probe: object) -> None:
        self._probing_until = 0.0


class Breakers(dict[str, Breaker]):
    """A pool has a breaker for each agent, by name."""

    def __init__(self, agents: Sequence[Agent], *, is_optional: bool = False) -> None:
        """Nobody needs an answer from a pool that `is_optional`, so all its agents can be left out."""
        super().__init__({agent.name: Breaker(agent.timeout) for agent in agents})
        self._voters = {agent.name for agent in agents if not (agent.shadow or is_optional)}

    def left_out(self) -> list[str]:
        """Name those whose breaker is open. If that is every voter, the voters are all tried."""
        out = [name for name, breaker in self.items() if breaker.is_open]
        return [name for name in out if name not in self._voters] if set(out) >= self._voters else out

    def absence(self, name: str) -> Failure:
        error = f"left out until it answers a probe, after outages in a row: {self[name].cause}"
        return Failure(agent=name, error=error, cause="left_out")

    def recording(self, call: Call) -> Call:
        """Count the outages. This goes around the queue, because getting a back end ready can fail too."""

        async def wrapper(task: Task, agent: Agent) -> Result:
            self[agent.name].record(result := await call(task, agent))
            return result

        return wrapper

    def skipping(self, call: Call) -> Call:
        """Drop the calls of an agent that is out. This goes inside the queue, where it may have gone down."""

        async def wrapper(task: Task, agent: Agent) -> Result:
            if not task.is_probe and self[agent.name].is_open and agent.name in self.left_out():
                return self.absence(agent.name)
            return await call(task, agent)

        return wrapper
