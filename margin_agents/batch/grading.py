"""Hold a decision against its task's truth or tests, and teach the router."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from margin_agents.answers import Kind
from margin_agents.answers.comparison.fields.grading import Marked
from margin_agents.batch.task import Question, Result
from margin_agents.errors import FeedbackConflictError
from margin_agents.records import Decision
from margin_agents.router import Router, store_of
from margin_agents.verify.python.tasks import CodeTask


def graded(result: Result, task: Question | CodeTask, kind: Kind, router: Router) -> Result:
    decision = result.decision
    assert decision
    if isinstance(task, CodeTask):
        return replace(result, grades=_tested(router, decision, task))
    assert task.truth is not None
    if task.also_right:
        right = task.truth, *task.also_right
        outcomes = {r.agent: any(kind.same(r.answer, truth) for truth in right) for r in decision.responses}
        _teach(router, decision, outcomes=outcomes)
        return replace(result, grades=outcomes)
    _teach(router, decision, truth=task.truth)
    [stored] = store_of(router).find("id", decision.id)
    seen, marks = stored.record.observation, stored.grades.marks if stored.grades else None
    if not (seen.shown and marks):
        return replace(result, grades={r.agent: r.grade == 1 for r in stored.graded().responses})
    columns = {vote.agent: vote.column for vote in seen.votes if vote.column}
    return replace(
        result,
        grades={agent: marks.share(column) for agent, column in columns.items()},
        merged=marks.share(seen.shown),
        fields={agent: Marked(column, marks) for agent, column in columns.items()},
    )


def _teach(router: Router, decision: Decision, **given: Any) -> None:
    try:
        router.feedback(decision.id, **given)
    except FeedbackConflictError:  # The file's answer was mended since the last run.
        router.feedback(decision.id, **given, replace=True)


def _tested(router: Router, decision: Decision, task: CodeTask) -> dict[str, bool]:
    grades = {r.agent: r.grade == 1 for r in decision.responses if r.grade is not None}
    untested = [response for response in decision.responses if response.grade is None]
    passed = task.grade([response.answer for response in untested]) if untested else []
    news = {r.agent: grade for r, grade in zip(untested, passed, strict=True) if grade is not None}
    if news:
        router.feedback(decision.id, outcomes=news)
    return grades | news
