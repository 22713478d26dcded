"""Hold a decision against its task's truth or tests, and teach the router."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from margin_agents.answers import Kind
from margin_agents.answers.comparison.fields.grading import Marked
from margin_agents.batch.task import Question, Result
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.feedback.grading import Feedback
from margin_agents.records import Decision
from margin_agents.router import Router, store_of
from margin_agents.store import StoredDecision
from margin_agents.verify.python.tasks import CodeTask


def graded(result: Result, task: Question | CodeTask, kind: Kind, router: Router) -> Result:
    decision = result.decision
    assert decision
    if isinstance(task, CodeTask):
        return replace(result, grades=_tested(router, decision, task))
    given = _feedback_of(task, decision, kind)
    try:
        router.feedback(decision.id, **given)
    except FeedbackConflictError:  # The file's answer was mended since the last run.
        router.feedback(decision.id, **given, replace=True)
    if "outcomes" in given:
        return replace(result, grades=given["outcomes"])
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


def contradicts(task: Question, stored: StoredDecision, kind: Kind) -> bool:
    """Say whether the task's truth goes against what people have said of this decision."""
    feedback = Feedback(**_feedback_of(task, stored.record.decision, kind))
    try:
        feedback.added_to(stored.own, stored.record, {kind.name: kind})
    except FeedbackConflictError:
        return True
    except InputError:  # The decision had other labels.
        return False
    return False


def _feedback_of(task: Question, decision: Decision, kind: Kind) -> dict[str, Any]:
    if not task.also_right:
        return {"truth": task.truth}
    right = task.truth or "", *task.also_right
    return {"outcomes": {r.agent: any(kind.same(r.answer, own) for own in right) for r in decision.responses}}


def _tested(router: Router, decision: Decision, task: CodeTask) -> dict[str, bool]:
    grades = {r.agent: r.grade == 1 for r in decision.responses if r.grade is not None}
    untested = [response for response in decision.responses if response.grade is None]
    passed = task.grade([response.answer for response in untested]) if untested else []
    news = {r.agent: grade for r, grade in zip(untested, passed, strict=True) if grade is not None}
    if news:
        router.feedback(decision.id, outcomes=news)
    return grades | news
