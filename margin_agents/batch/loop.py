"""Put tasks to a router: choose, then look at the truth, then learn. Tasks without a truth come last.

The store is the only record of progress. A decision is stored with a digest of its task in the step that
makes it, and the same feedback twice counts once, so a run can be killed anywhere and started again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from itertools import islice

from margin_agents._util.threads import start
from margin_agents.batch.examples import Examples
from margin_agents.batch.files import TaskFile
from margin_agents.batch.grading import graded
from margin_agents.batch.rerun import supersede_earlier
from margin_agents.batch.resuming import AT_ONCE, Ledger, Place, has_truth, with_repeats
from margin_agents.batch.task import Question, Result
from margin_agents.errors import NoAnswerError
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.records import Decision, Failure, Message
from margin_agents.router import Router, scopes_of, store_of
from margin_agents.router.file_task import FileTask
from margin_agents.store import DecisionRecord
from margin_agents.store.entries import Digests
from margin_agents.verify.python.tasks import CodeTask

OUTAGE = 5
"""After so many tasks in a row without a reply from anyone, the run stops."""
OUTCOMES_PER_TASK = 8
"""The first outcomes teach most, so only after so many may one more task with a truth be in flight."""


@dataclass
class _Job:
    task: Question | CodeTask
    repeat: int
    """So many tasks up to this one have its prompt."""
    place: Place | None = None
    result: Result | None = None


def messages_for(file: TaskFile, prompt: str) -> list[Message]:
    """Instructions go in front of a question, but must stay outside a text that is marked for labelling."""
    if file.instructions and file.labels:
        return [{"role": "system", "content": file.instructions}, {"role": "user", "content": prompt}]
    return [{"role": "user", "content": f"{file.instructions}\n\n{prompt}" if file.instructions else prompt}]


def run_tasks(
    router: Router, file: TaskFile, *, scope: str | None = None, examples: Examples | None = None
) -> Iterator[Result]:
    """Yield each task's result once it is learned from. Raise `NoAnswerError` in an outage."""
    jobs: dict[bool, deque[_Job]] = {True: deque(), False: deque()}
    for job in (_Job(task, repeat) for task, repeat in with_repeats(file)):
        jobs[has_truth(job.task)].append(job)
    calls = 1 if strategy_of(router.options).weighs_prices else sum(agent.calls for agent in router.agents)
    # Tests that ran beside a local model would starve it of cores.
    most = 1 if file.has_tests else router.options["concurrency"] // max(calls, 1) + 2
    run = _Run(router, file, scope, examples or Examples(file, router.options))
    yield from run.through(jobs[True], lambda: min(1 + run.answered // OUTCOMES_PER_TASK, most))
    yield from run.through(jobs[False], lambda: min(1 + run.answered, most))


class _Run:
    def __init__(self, router: Router, file: TaskFile, scope: str | None, examples: Examples) -> None:
        self._router, self._file, self._scope, self._examples = router, file, scope, examples
        self._ledger = Ledger(router, file, scope)
        self._running: dict[Future[Decision], _Job] = {}
        self._silent = self.answered = 0
        supersede_earlier(router, self._ledger)
        if file.labels:
            texts: dict[str | None, str] = {
                self._ledger.task_digest(task): task.prompt for task in file.tasks
            }
            scopes_of(router).students.lend(self._ledger.scope, texts)

    def through(self, jobs: deque[_Job], width: Callable[[], int]) -> Iterator[Result]:
        """Yield the results in the order of the jobs, though they are learned from as they end."""
        begun: deque[_Job] = deque()
        try:
            while jobs or begun:
                if begun and (result := begun[0].result):
                    begun.popleft()
                    yield result
                elif jobs and len(self._running) < width():
                    begun.append(jobs.popleft())
                    self._begin(begun[-1], jobs)
                else:
                    for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                        self._end(self._running.pop(future), future)
        finally:
            for future in self._running:
                future.cancel()

    def _begin(self, job: _Job, upcoming: Iterable[_Job]) -> None:
        if not job.task.prompt:
            job.result = self._result(job, None, [])
            return
        place = job.place or self._look_up([job, *islice(upcoming, AT_ONCE - 1)])
        if place.stored:
            self._finish(job, place.stored.graded(), resumed=True)
            self._note_truth(job, place.stored.record, place.digests)
            return
        row = FileTask(place.digest, place.digests, place.answers, self._examples.like(job.task.prompt))
        messages = messages_for(self._file, job.task.prompt)
        asking = self._router.aask(messages, kind=self._file.kind, scope=self._scope, key=place.key, row=row)
        self._running[start(asking)] = job

    def _note_truth(self, job: _Job, record: DecisionRecord, now: Digests) -> None:
        if has_truth(job.task) and not (record.digests and record.digests.truth == now.truth):
            digests = (record.digests or now)._replace(truth=now.truth, row=now.row)
            store_of(self._router).mark(self._ledger.scope, [record.decision.id], digests=digests)

    def _look_up(self, jobs: list[_Job]) -> Place:
        places = self._ledger.places([(job.task, job.repeat) for job in jobs])
        for job, place in zip(jobs, places, strict=True):
            job.place = place
        return places[0]

    def _end(self, job: _Job, future: Future[Decision]) -> None:
        try:
            decision = future.result()
        except NoAnswerError as error:
            replied = any(failure.output_tokens for failure in error.failures)
            self._silent = 0 if replied else self._silent + 1
            if self._silent == OUTAGE:
                raise
            job.result = self._result(job, None, error.failures)
        else:
            self._finish(job, decision, resumed=False)

    def _finish(self, job: _Job, decision: Decision, *, resumed: bool) -> None:
        self._silent, self.answered = 0, self.answered + 1
        job.result = self._result(job, decision, decision.failures, resumed=resumed)
        if has_truth(job.task):
            job.result = graded(job.result, job.task, self._file.kind, self._router)
        elif job.place and (rejected := job.place.rejected):
            job.result = replace(job.result, rejected=rejected)

    def _result(
        self, job: _Job, decision: Decision | None, failures: list[Failure], *, resumed: bool = False
    ) -> Result:
        task = job.task
        group, truth = (task.group, task.truth) if isinstance(task, Question) else (self._file.name, None)
        return Result(
            task.id, group, decision, failures, resumed=resumed, has_truth=has_truth(job.task), truth=truth
        )
