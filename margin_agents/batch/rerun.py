"""A file that is run again. Each row teaches once, and the latest word on its truth counts."""

from dataclasses import replace

from margin_agents.batch.files import TaskFile
from margin_agents.batch.grading import contradicts
from margin_agents.batch.resuming import Ledger, Place, Task, has_files_truth, has_truth
from margin_agents.batch.task import Question
from margin_agents.feedback.teaching import supersede
from margin_agents.router import Router, store_of
from margin_agents.store import StoredDecision

AT_ONCE = 5000
"""The scope learns its log again after each so many decisions that are taken back."""


def with_corrections(router: Router, file: TaskFile, scope: str | None) -> TaskFile:
    """Drop each truth that a person has corrected since the file taught it. Its row counts as reviewed."""
    corrected = {
        task.id: replace(task, truth=None, also_right=())
        for task, place in Ledger(router, file, scope).all_places()
        if isinstance(task, Question) and task.truth is not None
        for old in filter(None, [place.stored, *place.others])
        if old.record.digests and old.record.digests.truth == place.digests.truth
        if old.first_event != old.last_event and contradicts(task, old, file.kind)
    }
    if not corrected:
        return file
    note = f"Truths that were corrected since an earlier run: {len(corrected):,}. The corrections stand."
    tasks = [corrected.get(task.id, task) for task in file.tasks]
    return replace(file, tasks=tasks, notes=[*file.notes, note])


def supersede_earlier(router: Router, ledger: Ledger) -> None:
    """Unlearn the rows that will be decided anew. They would count twice, and flatter the new score."""
    agents = {agent.name for agent in router.agents}
    ids, emptied, is_same_file = [], [], False
    for task, place in ledger.all_places():
        ids += [old.record.decision.id for old in place.others if _is_outdated(old, task, place, agents)]
        taught = [old for old in [place.stored, *place.others] if old and has_files_truth(old)]
        if has_truth(task):
            is_same_file |= bool(taught)
        else:
            emptied += [old.record.decision.id for old in taught]
    # A file with none of the truths that were taught is another one, such as a copy without labels.
    ids += emptied if is_same_file else []
    # Going backwards leaves the least to learn again each time.
    for start in reversed(range(0, len(ids), AT_ONCE)):
        supersede(store_of(router), ledger.scope, ids[start : start + AT_ONCE])


def _is_outdated(old: StoredDecision, task: Task, place: Place, agents: set[str]) -> bool:
    """What was learned of a wholly different pool stays, and so does a review that nothing replaces."""
    if old.grades is None or old.grades.is_empty:
        return True
    is_replaced = has_truth(task) or not old.is_graded or bool(place.stored and place.stored.is_graded)
    return is_replaced and not agents.isdisjoint(old.record.pool)
