"""One outcome for many decisions: a run succeeds only if all its steps were right."""

import math
from collections.abc import Sequence
from dataclasses import replace

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.feedback.grading import Feedback
from margin_agents.store import NewGrades, Store, StoredDecision
from margin_agents.store.metrics import grade_of_answer


def shared_out(steps: Sequence[StoredDecision], outcome: float) -> list[tuple[StoredDecision, Grades]]:
    """Grade each step by the chance that it was right, given the run's outcome.

    Steps that have grades of their own keep those. A wrong one explains a failure.
    """
    chances = list(map(_chance, steps))
    success, graded = min(math.prod(chances), 1 - 1e-9), []
    for step, chance in zip(steps, chances, strict=True):
        if step.own is None:
            grade = outcome + (1 - outcome) * max(chance - success, 0) / (1 - success)
            grades = Feedback(correct=grade).added_to(None, step.record, {})
            graded.append((step, replace(grades, source="run", run=outcome)))
    return graded


def refined(store: Store, news: Sequence[NewGrades]) -> list[NewGrades]:
    """Share out a failed run's blame anew, where one of its steps gets or loses a grade of its own."""
    changed, runs = {new.stored.record.decision.id: new for new in news}, {}
    for stored, _, grades, *_ in news:
        sides = [side for side in (stored.grades, grades) if side and side.is_guess]
        if sides and stored.is_graded:
            runs[stored.record.decision.key or "", stored.graded_at] = sides[-1].run or 0
    others = []
    for (key, graded_at), outcome in runs.items():
        steps = [
            step._replace(grades=new.grades) if (new := changed.get(step.record.decision.id)) else step
            for step in store.graded_together(key, graded_at)
        ]
        for step, grades in shared_out(steps, outcome):
            if step.record.decision.id not in changed:
                others.append(NewGrades(step, {"correct": outcome}, grades, replace=False))
    return others


def _chance(step: StoredDecision) -> float:
    grades = step.own
    grade = grade_of_answer(step.record, grades) if grades else None
    if grade is None:
        return min(step.record.decision.probability, 1 - 1e-6)
    return math.floor(grade) if grades and grades.marks else grade
