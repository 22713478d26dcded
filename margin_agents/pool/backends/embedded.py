"""A Hugging Face model, run in this process, as a back end."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from margin_agents._util.limiters import Slots
from margin_agents._util.threads import after_fork, call_function
from margin_agents.errors import MissingExtraError
from margin_agents.pool.agent import EMBEDDED, Agent
from margin_agents.pool.backends.base import Backend, CallError, Deliver, Reply, version_of
from margin_agents.pool.task import Task

if TYPE_CHECKING:
    from margin_agents.pool.backends.embedded_model import EmbeddedModel


class _Engine:
    """All embedded models share one thread, since each of them uses every core."""

    def __init__(self) -> None:
        self.models: dict[str, EmbeddedModel] = {}
        self.turns = Slots(1)
        self.reset()

    def reset(self) -> None:
        self._loading = threading.Lock()
        self.thread = ThreadPoolExecutor(1, "margin-embedded")

    def load(self, source: str) -> None:
        require_extra()
        with self._loading:
            from margin_agents.pool.backends.embedded_model import EmbeddedModel

            try:
                if source not in self.models:
                    self.models[source] = EmbeddedModel(source)
            except (OSError, ValueError) as error:
                raise CallError(
                    f"can't load {source!r}. Check the Hugging Face id or folder, and the network. {error}"
                ) from None


_engine = _Engine()
after_fork(_engine.reset)


def is_installed() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def require_extra() -> None:
    if not is_installed():
        raise MissingExtraError.naming("An embedded model", "embedded")


class EmbeddedBackend(Backend):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._source: str = agent.model.removeprefix(EMBEDDED)

    async def load(self) -> None:
        if self._source not in _engine.models:
            await call_function(_engine.load, self._source)
        self.version = version_of(self.agent, _engine.models[self._source].revision)

    def turn(self) -> AbstractAsyncContextManager[None]:
        return _engine.turns.hold(1)

    def width(self) -> int:
        return 1  # A batch is one call.

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return 0.0

    async def sample(self, task: Task, seeds: Sequence[int | None], deliver: Deliver) -> None:
        loop, stopped = asyncio.get_running_loop(), threading.Event()

        def hand_over(number: int, reply: Reply) -> None:
            if not stopped.is_set():
                loop.call_soon_threadsafe(deliver, number, reply)

        generate = partial(_engine.models[self._source].generate, on_text=task.on_text)
        params = task.seeded(seeds[0]).params
        try:
            await loop.run_in_executor(
                _engine.thread, generate, task.messages, params, len(seeds), stopped, hand_over
            )
        finally:
            stopped.set()
