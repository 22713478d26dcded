"""Put tasks to a router one by one: choose, then look at the truth, then learn.

The store is the only record of progress. A decision is stored under a key made from its task in the step
that makes it, and the same feedback twice counts once, so a run can be killed anywhere and started again.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from margin_agents._util.options import declared
from margin_agents.answers import Kind
from margin_agents.batch.files import TaskFile
from margin_agents.batch.task import Question, Result
from margin_agents.errors import FeedbackConflictError, NoAnswerError
from margin_agents.learning.policy import Policy
from margin_agents.records import Decision
from margin_agents.verify.python.tasks import CodeTask

if TYPE_CHECKING:
    from margin_agents.router import Router

OUTAGE = 5
"""After so many tasks in a row without a reply from anyone, the run stops."""


def run_tasks(
    router: Router, file: TaskFile, *, scope: str | None = None, params: Mapping[str, Any] | None = None
) -> Iterator[Result]:
    """Yield each task's result as it is learned from. Raises `NoAnswerError` in an outage."""
    kind = file.kind
    # All that changes a decision, so that a run with other options is not answered from an earlier one.
    agents = {
        one.name: (one.confidence, one.calls, one.agreement, one.version, one.params) for one in router.agents
    }
    pool = agents, {name: router.options.get(name) for name in declared(Policy)}, params or {}
    repeats: Counter[str] = Counter()
    silent = 0
    for task in file.tasks:
        repeats[task.prompt] += 1
        key = _key(scope or kind.name, kind.name, kind.options(), pool, task.prompt, repeats[task.prompt])
        group = task.group if isinstance(task, Question) else file.name
        stored = router.decisions(key)
        try:
            decision = stored[0] if stored else _ask(router, task.prompt, kind, scope, key, params)
        except NoAnswerError as error:
            replied = any(failure.output_tokens for failure in error.failures)
            silent = 0 if replied else silent + 1
            if silent == OUTAGE:
                raise
            yield Result(task.id, group, None, error.failures)
            continue
        silent = 0
        if isinstance(task, Question):
            grades = _check(router, decision, task.truth, key)
        else:
            grades = _test(router, decision, task)
        yield Result(task.id, group, decision, decision.failures, grades, resumed=bool(stored))


def _key(*parts: object) -> str:
    """Free of the file's name and the task's position, so that an edited file still resumes."""
    return "run/" + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _ask(
    router: Router, prompt: str, kind: Kind, scope: str | None, key: str, params: Mapping[str, Any] | None
) -> Decision:
    # By name, so that the decision can take a truth in any process.
    return router.ask(prompt, kind=kind.name, **kind.options(), scope=scope, key=key, params=params)


def _check(router: Router, decision: Decision, truth: str, key: str) -> dict[str, bool]:
    try:
        router.feedback(decision.id, truth=truth)
    except FeedbackConflictError:  # The file's answer was mended since the last run.
        router.feedback(decision.id, truth=truth, replace=True)
    graded = next(one for one in router.decisions(key) if one.id == decision.id)
    return {response.agent: response.grade == 1 for response in graded.responses}


def _test(router: Router, decision: Decision, task: CodeTask) -> dict[str, bool]:
    grades = {r.agent: r.grade == 1 for r in decision.responses if r.grade is not None}
    untested = [response for response in decision.responses if response.grade is None]
    passed = task.grade([response.answer for response in untested]) if untested else []
    news = {r.agent: grade for r, grade in zip(untested, passed, strict=True) if grade is not None}
    if news:
        router.feedback(decision.id, outcomes=news)
    return grades | news
