"""Put tasks to a router: choose, then look at the truth, then learn. Tasks without a truth come last.

The store is the only record of progress. A decision is stored with a digest of its task in the step that
makes it, and the same feedback twice counts once, so a run can be killed anywhere and started again.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from margin_agents._util.labels import check_label
from margin_agents._util.options import declared
from margin_agents._util.threads import start
from margin_agents.batch.files import TaskFile
from margin_agents.batch.grading import graded
from margin_agents.batch.task import Question, Result
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.learning.policy import Policy
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.records import RUN_KEY, Decision, Failure, Message
from margin_agents.router import Router, store_of
from margin_agents.verify.python.tasks import CodeTask

OUTAGE = 5
"""After so many tasks in a row without a reply from anyone, the run stops."""
LOOKED_UP_AT_ONCE = 200
LESSONS_PER_TASK = 8
"""One more task with a truth may be in flight for so many that have taught. The first teach most."""


@dataclass
class _Job:
    task: Question | CodeTask
    repeat: int
    """How many tasks up to this one have its prompt."""
    is_looked_up: bool = False
    stored: Decision | None = None
    result: Result | None = None

    @property
    def has_truth(self) -> bool:
        return not (isinstance(self.task, Question) and self.task.truth is None)


def messages_for(file: TaskFile, prompt: str) -> list[Message]:
    """Instructions go in front of a question, but must stay outside a text that is marked for labelling."""
    if file.instructions and "choices" in file.kind.options():
        return [{"role": "system", "content": file.instructions}, {"role": "user", "content": prompt}]
    return [{"role": "user", "content": f"{file.instructions}\n\n{prompt}" if file.instructions else prompt}]


def run_tasks(router: Router, file: TaskFile, *, scope: str | None = None) -> Iterator[Result]:
    """Yield each task's result once it is learned from. Raises `NoAnswerError` in an outage."""
    repeats: Counter[str] = Counter()
    jobs: dict[bool, deque[_Job]] = {True: deque(), False: deque()}
    for task in file.tasks:
        repeats[task.prompt] += 1
        job = _Job(task, repeats[task.prompt])
        jobs[job.has_truth].append(job)
    calls = 1 if strategy_of(router.options).weighs_prices else sum(agent.calls for agent in router.agents)
    # Tests that ran beside a local model would starve it of cores.
    most = 1 if file.has_tests else router.options["concurrency"] // max(calls, 1) + 2
    run = _Run(router, file, scope)
    yield from run.through(jobs[True], lambda: min(1 + run.answered // LESSONS_PER_TASK, most))
    yield from run.through(jobs[False], lambda: min(1 + run.answered, most))


class _Run:
    def __init__(self, router: Router, file: TaskFile, scope: str | None) -> None:
        self._router, self._file, self._scope = router, file, scope
        agents = {
            one.name: (one.confidence, one.calls, one.agreement, one.version, one.params)
            for one in router.agents
            if not one.shadow
        }
        policy = {name: router.options.get(name) for name in declared(Policy)}
        if policy["cost_target"] is None:  # the digests of the first release lack it
            del policy["cost_target"]
        pool: tuple[object, ...] = agents, policy, {}  # as in those digests
        # All that changes a decision, so that a run with other options is not answered from an earlier one.
        self._setting = scope or file.kind.name, file.kind.name, file.kind.options(), pool
        self._running: dict[Future[Decision], _Job] = {}
        self._silent = self.answered = 0

    def through(self, jobs: deque[_Job], width: Callable[[], int]) -> Iterator[Result]:
        """In the order of the jobs, though they are learned from as they end."""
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
        if not job.is_looked_up:
            self._look_up([job, *islice(upcoming, LOOKED_UP_AT_ONCE)])
        if job.stored:
            self._finish(job, job.stored, resumed=True)
            return
        (key, digest), messages = self._places(job)[0], messages_for(self._file, job.task.prompt)
        asking = self._router.aask(messages, kind=self._file.kind, scope=self._scope, key=key, digest=digest)
        self._running[start(asking)] = job

    def _look_up(self, jobs: list[_Job]) -> None:
        places = list(map(self._places, jobs))
        keyed = store_of(self._router).find("key", *(key for own in places for key, _ in own))
        found = {(stored.record.decision.key, stored.record.digest): stored for stored in reversed(keyed)}
        for job, own in zip(jobs, places, strict=True):
            job.is_looked_up, job.stored = (
                True,
                next((found[one].graded() for one in own if one in found), None),
            )

    def _places(self, job: _Job) -> list[tuple[str, str]]:
        """Each key under which it may be stored, with its digest there. Without an id, those are the same."""
        places = [(digest := self._digest(job.task.prompt, job.repeat), digest)]
        if isinstance(job.task, Question) and job.task.is_key:
            with suppress(InputError):  # an id that can't be a key is still a name
                check_label(job.task.id, "An id")
                places.insert(0, (job.task.id, self._digest(job.task.prompt, 0)))
        return places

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
        if job.has_truth:
            job.result = graded(job.result, job.task, self._file.kind, self._router)

    def _result(
        self, job: _Job, decision: Decision | None, failures: list[Failure], *, resumed: bool = False
    ) -> Result:
        group = job.task.group if isinstance(job.task, Question) else self._file.name
        return Result(job.task.id, group, decision, failures, resumed=resumed, has_truth=job.has_truth)

    def _digest(self, prompt: str, repeat: int) -> str:
        """Free of the file's name and the task's position, so that an edited file still resumes."""
        parts = [*self._setting, prompt, repeat, *filter(None, [self._file.instructions])]
        return RUN_KEY + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
