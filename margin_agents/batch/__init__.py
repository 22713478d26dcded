"""Files of tasks: learn from the rows that have a truth, and predict the others."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from margin_agents._util.options import refuse_unknown
from margin_agents._util.tables import rows_in_memory
from margin_agents.batch.columns import Table
from margin_agents.batch.files import TaskOptions, tasks_of
from margin_agents.batch.loop import run_tasks
from margin_agents.batch.predictions import Predictions
from margin_agents.batch.rerun import with_corrections
from margin_agents.errors import InputError
from margin_agents.router import Router

__all__ = ["run"]


def run(
    router: Router,
    rows: Iterable[Mapping[str, Any]],
    *,
    scope: str | None = None,
    **options: Unpack[TaskOptions],
) -> list[dict[str, Any]]:
    """Learn from the rows that have a truth, and predict the others, as `margin-agents run --out` does.

    This returns new dicts, which have the rows' columns and the predictions. See docs/run.md#from-python.
    """
    refuse_unknown(options, ["scope", *TaskOptions.__annotations__])
    file = tasks_of(Table("the rows", rows_in_memory(rows)), "rows", options)
    if not (file.kind.short or router.options["store_text"]):
        raise InputError(
            "Prose and code are predicted from the stored replies. Give the router store_text=True."
        )
    scope = scope or router.options["scope"]
    file = with_corrections(router, file, scope)
    predictions = Predictions(router, file)
    deque(predictions.gathered(run_tasks(router, file, scope=scope)), maxlen=0)
    predictions.vote_anew()
    return list(predictions.rows())
