"""Answers without a vote join their decision: before it is stored, or whenever they come."""

from collections.abc import Mapping
from dataclasses import replace

from margin_agents.answers import Kind
from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.feedback.grading import graded_by_truth
from margin_agents.records import Failure, Response, summed_usage, voters
from margin_agents.store import DecisionRecord, Store


def group_of(response: Response, record: DecisionRecord, comparison: Comparison) -> int:
    """Find the group of the votes that it agrees with, or else return their count."""
    *theirs, own = comparison.group([*voters(record.decision.responses), response])
    votes = record.observation.votes
    return votes[theirs.index(own)].group if own in theirs else len(votes)


def with_shadow(record: DecisionRecord, result: Response | Failure, group: int = 0) -> DecisionRecord:
    """A voter's lateness stays on record, beside the answer that it gave in the end."""
    decision, observation = record.decision, record.observation
    responses, failures = decision.responses, decision.failures
    if isinstance(result, Response):
        responses = [*responses, result.model_copy(update={"shadow": True})]
        group += len(observation.shadows) * (group == len(observation.votes))
        vote = Vote.of(result, group)
        observation = replace(observation, shadows=(*observation.shadows, vote))
    else:
        failures = [*(failure for failure in failures if failure.agent != result.agent), result]
    usage = summed_usage([*responses, *failures, *decision.judgements])
    decision = decision.model_copy(update={"responses": responses, "failures": failures, **usage})
    return record._replace(decision=decision, observation=observation)


def add_late(
    store: Store, made: DecisionRecord, result: Response | Failure, group: int, own_kinds: Mapping[str, Kind]
) -> None:
    """Feedback that has come meanwhile holds for this answer too. A pruned decision takes nothing."""
    while found := store.find("id", made.decision.id):
        [stored] = found
        record, grades = with_shadow(stored.record._replace(short=made.short), result, group), None
        if stored.grades and isinstance(result, Response):
            before = stored.record.observation
            if before.shadows_before_outcome is None:
                seen = replace(record.observation, shadows_before_outcome=len(before.shadows))
                record = record._replace(observation=seen)
            grades = _with_its_grade(stored.grades, record, result, own_kinds)
        if store.add_shadow(stored, record, grades):
            return


def _with_its_grade(
    grades: Grades, record: DecisionRecord, response: Response, own_kinds: Mapping[str, Kind]
) -> Grades:
    agent, grade = response.agent, None
    if grades.truth is not None:
        grade = graded_by_truth(grades.truth, record, own_kinds).get(agent)
    if grade is None and agent not in grades.known and response.grade is not None:
        grade, grades = response.grade, replace(grades, by_verifier=(*grades.by_verifier, agent))
    return grades if grade is None else replace(grades, known={agent: grade} | grades.known)
