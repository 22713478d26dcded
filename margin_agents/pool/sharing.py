"""The asks of a questionnaire share one call to each decision model.

That call alone passes the budget, the queue and the breaker, and has a span.
"""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from margin_agents._util.text import as_written
from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import Backend, questionnaire_of
from margin_agents.pool.call import result_in
from margin_agents.pool.meter import Meter
from margin_agents.pool.task import Call, Result, Task
from margin_agents.records import Failure

Start = Callable[[Task, Agent], Future[Result]]
"""It starts a call that no single ask owns."""

_lock = threading.Lock()
"""A shadow's ask runs on another thread than a voter's."""


@dataclass
class SharedCall:
    meter: Meter
    job: Future[Result]
    payers: list[Meter] = field(default_factory=list)
    """Those that joined before the call ended split its cost. Any other reads its answer for free."""
    waiting: int = 0


class Share(Meter):
    """A share is one question's part of a shared call's cost."""

    estimate = 0.0  # The shared call makes the reservation.
    call: SharedCall | None = None

    @property
    def spent(self) -> float:
        return self._part_of(self.call.meter.spent) if self.call else 0.0

    def usage(self) -> dict[str, Any]:
        if self.call is None:
            return super().usage()
        whole = self.call.meter.usage()
        return whole | {
            name: amount and self._part_of(amount) for name, amount in whole.items() if name != "seconds"
        }

    def _part_of(self, amount: float) -> float:
        """Tokens are split into whole numbers that add up."""
        if not self.call or self not in (payers := self.call.payers):
            return 0
        return (
            (amount + payers.index(self)) // len(payers) if isinstance(amount, int) else amount / len(payers)
        )


def sharing(call: Call, start: Start, backends: Mapping[str, Backend]) -> Call:
    """Let a task whose meter is a `Share` join the call for its questionnaire, or start it."""

    async def wrapper(task: Task, agent: Agent) -> Result:
        if not isinstance(task.meter, Share):
            return await call(task, agent)
        backend = backends[agent.name]
        task.meter.call = shared = _joined(task, backend, start)
        try:
            first = await asyncio.shield(asyncio.wrap_future(shared.job))
        finally:
            with _lock:
                shared.waiting -= 1
                if not shared.waiting:
                    shared.job.cancel()
        if isinstance(first, Failure) and not shared.meter.replies:
            return task.meter.failure(first.error, first.cause)
        return result_in(shared.meter.replies[-1], task, backend)

    return wrapper


def _joined(task: Task, backend: Backend, start: Start) -> SharedCall:
    questionnaire, agent = questionnaire_of(task), backend.agent
    with _lock:
        shared = questionnaire.calls.get(agent.name)
        if shared is None or shared.job.cancelled():
            text = {"type": "text", "text": as_written(questionnaire.as_sent())}
            messages = [{"role": "user", "content": [text, *questionnaire.attachments]}]
            meter = Meter(backend, messages, {})
            shared = SharedCall(meter, start(replace(task, messages=messages, meter=meter), agent))
            questionnaire.calls[agent.name] = shared
        shared.waiting += 1
        if not (shared.payers and shared.job.done()):
            shared.payers.append(task.meter)
    return shared
