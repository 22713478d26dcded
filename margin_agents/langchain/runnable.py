"""A router as a step of a chain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from margin_agents._util.options import refuse_unknown
from margin_agents._util.threads import run_sync
from margin_agents.langchain.config import configured, take_entries
from margin_agents.langchain.messages import task_of
from margin_agents.pool.backends.langchain import outside_the_run
from margin_agents.records import Decision
from margin_agents.router import Router
from margin_agents.router.options import AskOptions


class RouterRunnable(Runnable[Any, Decision]):
    """It turns a string, messages or a filled prompt into a `Decision`. `Router.as_runnable` makes it."""

    def __init__(self, router: Router, options: Mapping[str, Any]) -> None:
        refuse_unknown(options, AskOptions.__annotations__)
        self._router, self._options = router, dict(options)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Decision:
        options = take_entries(configured(config)) | kwargs
        return self._call_with_config(lambda task: run_sync(self._ask(task, **options)), input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Decision:
        options = take_entries(configured(config)) | kwargs
        return await self._acall_with_config(self._ask, input, config, **options)

    async def _ask(self, task: Any, **options: Any) -> Decision:
        with outside_the_run():
            return await self._router.aask(task_of(task), **{**self._options, **options})

    def __deepcopy__(self, memo: dict[int, Any]) -> RouterRunnable:
        return RouterRunnable(self._router, self._options)

    def __repr__(self) -> str:
        return f"RouterRunnable(agents={list(self._router.agents)})"
