"""How the middleware and `ChatMargin` tell an agent's own steps from the other model calls of its run."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableBinding, ensure_config

from margin_agents.answers.schema.toolbox import Compare
from margin_agents.errors import StoreError, UnknownDecisionError
from margin_agents.records import Decision
from margin_agents.router import Router

Model = TypeVar("Model")

CLAIMS_KEPT = 10_000
_claims: OrderedDict[tuple[str, tuple[str, ...]], None] = OrderedDict()
_routers: weakref.WeakSet[Router] = weakref.WeakSet()
_lock = threading.Lock()


@dataclass(repr=False)
class Step:
    """This is one model call of an agent. The model that takes it fills in `router` and `decision`."""

    key: str | None
    compare: Compare
    router: Router | None = None
    decision: Decision | None = None

    def taken_by(self, model: Model) -> Model:
        """Copy a `ChatMargin` for this step. As a setting, the step would reach a fallback model too."""
        if isinstance(model, RunnableBinding):
            return cast(Model, model.model_copy(update={"bound": self.taken_by(model.bound)}))
        return cast(Model, model.for_step(self)) if hasattr(model, "for_step") else model

    def options(self, tools: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Other middleware may offer only some of the tools at each step."""
        offered = {tool.get("function", tool).get("name") for tool in tools}
        compare = {name: paths for name, paths in self.compare.items() if name in offered}
        return {name: value for name, value in (("key", self.key), ("compare", compare)) if value}


def claim(key: str) -> None:
    """Keep the key for the steps of the agent that is running, though its config gives it to every call."""
    claimed = key, _path_in(ensure_config()["configurable"])[:-1]
    with _lock:
        _claims[claimed] = None
        _claims.move_to_end(claimed)
        if len(_claims) > CLAIMS_KEPT:
            _claims.popitem(last=False)


def is_claimed(entries: Mapping[str, Any]) -> bool:
    """Say whether these entries of a config come from within an agent that has claimed their key."""
    key, path = entries.get("margin_key"), _path_in(entries)
    return isinstance(key, str) and any((key, path[:depth]) in _claims for depth in range(len(path)))


def _path_in(entries: Mapping[str, Any]) -> tuple[str, ...]:
    """These are the tasks of LangGraph that a call runs in, from the outermost."""
    return tuple(filter(None, str(entries.get("checkpoint_ns") or "").split("|")))


def register(router: Router) -> None:
    with _lock:
        _routers.add(router)


def router_with(decision_id: str, likely: Router | None) -> Router:
    """In a new process, a resumed run gets a person's answer before the middleware has seen a model."""
    with _lock:
        routers = sorted(_routers, key=lambda router: router is not likely)
    trouble: Exception = UnknownDecisionError(
        "No ChatMargin in this process has its store. Give each a store=."
    )
    for router in routers:
        try:
            with suppress(UnknownDecisionError):
                router.decision(decision_id)
                return router
        except StoreError as error:
            trouble = error
    raise trouble
