"""Hold a decision against its task's truth or tests, and teach the router."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from margin_agents.answers import Kind
from margin_agents.answers.comparison.fields.grading import Grader, Marked
from margin_agents.answers.comparison.fields.records import Aligner
from margin_agents.answers.kinds.structured import Json
from margin_agents.batch.task import Question, Result
from margin_agents.errors import FeedbackConflictError
from margin_agents.records import Decision, Response
from margin_agents.verify.python.tasks import CodeTask

if TYPE_CHECKING:
    from margin_agents.router import Router


def graded(result: Result, task: Question | CodeTask, kind: Kind, router: Router) -> Result:
    decision = result.decision
    assert decision
    if isinstance(task, CodeTask):
        return replace(result, grades=_tested(router, decision, task))
    assert task.truth is not None
    if task.also_right:
        right = task.truth, *task.also_right
        outcomes = {
            one.agent: any(kind.same(one.answer, truth) for truth in right) for one in decision.responses
        }
        _teach(router, decision, outcomes=outcomes)
        return replace(result, grades=outcomes)
    _teach(router, decision, truth=task.truth)
    if isinstance(kind, Json) and kind.per_field:
        return _by_field(result, decision, kind, task.truth)
    [stored] = router.store.find("id", decision.id)
    return replace(result, grades={one.agent: one.grade == 1 for one in stored.graded().responses})


def _teach(router: Router, decision: Decision, **given: Any) -> None:
    try:
        router.feedback(decision.id, **given)
    except FeedbackConflictError:  # The file's answer was mended since the last run.
        router.feedback(decision.id, **given, replace=True)


def _by_field(result: Result, decision: Decision, kind: Json, truth: str) -> Result:
    merged = Response(agent="".join(one.agent for one in decision.responses) + "+", answer=decision.answer)
    records = [*result.responses, merged]
    columns = Aligner(kind)(records)
    grader = Grader([(columns[one.agent], json.loads(one.answer)) for one in records], columns[merged.agent])
    grader.add(json.loads(truth))
    marks, shown = grader.marks, columns.pop(merged.agent)
    return replace(
        result,
        grades={agent: marks.share(column) for agent, column in columns.items()},
        merged=marks.share(shown),
        fields={agent: Marked(column, marks) for agent, column in columns.items()},
    )


def _tested(router: Router, decision: Decision, task: CodeTask) -> dict[str, bool]:
    grades = {r.agent: r.grade == 1 for r in decision.responses if r.grade is not None}
    untested = [response for response in decision.responses if response.grade is None]
    passed = task.grade([response.answer for response in untested]) if untested else []
    news = {r.agent: grade for r, grade in zip(untested, passed, strict=True) if grade is not None}
    if news:
        router.feedback(decision.id, outcomes=news)
    return grades | news
