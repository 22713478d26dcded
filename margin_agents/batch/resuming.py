"""What earlier runs have left in the store for a file's tasks: whole decisions, or single agents' answers."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from margin_agents._util.labels import check_label
from margin_agents._util.options import declared
from margin_agents.batch.checksum import row_hash
from margin_agents.batch.columns import input_cells
from margin_agents.batch.files import TaskFile
from margin_agents.batch.predictions import reviewed, still_fits
from margin_agents.batch.task import Question
from margin_agents.errors import InputError
from margin_agents.learning.policy import Policy
from margin_agents.records import RUN_KEY, Response
from margin_agents.router import Router, store_of
from margin_agents.store import StoredDecision, queries
from margin_agents.store.entries import Digests
from margin_agents.verify.python.tasks import CodeTask

AT_ONCE = 150
_ANSWER = {"agent", "answer", "confidence", "probabilities", "source", "version", "text", "samples"}


Task = Question | CodeTask


class Place(NamedTuple):
    """A place says where a task's decision is stored, and what is there already."""

    key: str
    digest: str
    digests: Digests
    stored: StoredDecision | None
    """A person has settled this decision, or else it was made with the same pool and options."""
    answers: dict[str, Response]
    others: list[StoredDecision]
    """Runs with another pool, other options or another template made these for the same row."""

    @property
    def rejected(self) -> set[str]:
        """Reviewers have said that these answers are wrong."""
        return {old.record.decision.answer for old in self.others if _is_rejected(old)}


class Ledger:
    def __init__(self, router: Router, file: TaskFile, scope: str | None) -> None:
        self._store, self._file = store_of(router), file
        self._instructions = list(filter(None, [file.instructions]))
        self.scope = scope or router.options["scope"] or file.kind.name
        self._asking = scope or file.kind.name, file.kind.name, file.kind.options()
        agents = {
            agent.name: (agent.confidence, agent.calls, agent.agreement, agent.version, agent.params)
            for agent in router.agents
        }
        # Stored digests have this very shape, so an option counts only if it is set.
        policy = {name: router.options.get(name) for name in declared(Policy)}
        if policy["cost_target"] is None:
            del policy["cost_target"]
        prompting = {} if (count := router.options["examples"]) is None else {"examples": count}
        voters = {agent.name: agents[agent.name] for agent in router.agents if not agent.shadow}
        self._deciding = voters, policy, prompting
        asked = self._asking, self._instructions, prompting
        self._rows = {task.id: row for task, row in zip(file.tasks, file.rows, strict=False)}
        self._agents = {name: _digest(own, *asked)[-12:] for name, own in agents.items()}

    def task_digest(self, task: Task, repeat: int = 1) -> str:
        """It is free of the file's name, the task's position and the options, which may all change."""
        return _digest(self.scope, task.prompt, repeat)

    def all_places(self) -> Iterator[tuple[Task, Place]]:
        asked = ((task, repeat) for task, repeat in with_repeats(self._file) if task.prompt)
        while page := list(islice(asked, AT_ONCE)):
            yield from zip((task for task, _ in page), self.places(page), strict=True)

    def places(self, tasks: Sequence[tuple[Task, int]]) -> list[Place]:
        """Look up to `AT_ONCE` tasks. Each comes with the count of those up to it that have its prompt."""
        names = [self._names(task, repeat) for task, repeat in tasks]
        by_key = defaultdict(list)
        for stored in self._store.find("key", *{key for own in names for key in own}):
            by_key[stored.record.decision.key].append(stored)
        return [
            self._place(task, repeat, own, [stored for key in own for stored in by_key[key]])
            for (task, repeat), own in zip(tasks, names, strict=True)
        ]

    def _place(
        self, task: Task, repeat: int, names: Mapping[str, str], found: Sequence[StoredDecision]
    ) -> Place:
        truth = _truth_digest(task.truth, *task.also_right) if isinstance(task, Question) else ""
        cells = row_hash(input_cells(self._rows[task.id])) if task.id in self._rows else task.prompt
        row = _digest(self._asking, cells, truth, repeat)[-12:]
        digests = Digests(self.task_digest(task), self._agents, truth, row)
        same = [old for old in found if old.record.digest == names[old.record.decision.key or ""]]
        earlier = [old for old in found if old.record.digests and old.record.digests.task == digests.task]
        settled = () if has_truth(task) else filter(self._is_settled, earlier)
        stored = max(settled, key=lambda old: old.last_event or 0, default=None)
        stored = stored or next((old for old in same if old.state != "superseded"), None)
        answers = {
            response.agent: _free(response)
            for old in earlier
            for response in old.record.decision.responses
            if old.record.digests and old.record.digests.asks_alike(digests, response.agent)
        }
        others = [old for old in earlier if old is not stored and old.state != "superseded"]
        if not (stored or others) and (ids := self._by_row.get(row)):
            others = [old for old in self._store.find("id", *ids) if old.state != "superseded"]
        return Place(*next(iter(names.items())), digests, stored, answers, others)

    @cached_property
    def _by_row(self) -> dict[str, list[str]]:
        with self._store.database.snapshot() as connection:
            return queries.by_row(connection, self.scope)

    def _is_settled(self, stored: StoredDecision) -> bool:
        return stored.is_graded and reviewed(stored).probability == 1 and still_fits(stored, self._file)

    def _names(self, task: Task, repeat: int) -> dict[str, str]:
        """Map each key under which a task may be stored to its decision's digest there."""
        whole = self._decision_digest(task.prompt, repeat)
        names = {self.task_digest(task, repeat): whole, whole: whole}
        return {task.id: self._decision_digest(task.prompt, 0)} | names if _is_key(task) else names

    def _decision_digest(self, prompt: str, repeat: int) -> str:
        return _digest(*self._asking, self._deciding, prompt, repeat, *self._instructions)


def has_truth(task: Task) -> bool:
    return not (isinstance(task, Question) and task.truth is None)


def has_files_truth(old: StoredDecision) -> bool:
    """Say whether a file has taught its truth, and nobody has corrected that since."""
    if not (old.is_graded and old.grades and old.record.digests and (truth := old.record.digests.truth)):
        return False
    return old.first_event == old.last_event or _truth_digest(old.grades.truth) == truth


def with_repeats(file: TaskFile) -> Iterator[tuple[Task, int]]:
    repeats: Counter[str] = Counter()
    for task in file.tasks:
        repeats[task.prompt] += 1
        yield task, repeats[task.prompt]


def _is_rejected(stored: StoredDecision) -> bool:
    return stored.is_graded and (review := reviewed(stored)).answer is None and review.probability == 0


def _is_key(task: Task) -> bool:
    """An id that can't be a key is still a name."""
    with suppress(InputError):
        if isinstance(task, Question) and task.is_key:
            check_label(task.id, "An id")
            return True
    return False


def _free(response: Response) -> Response:
    """A reused answer is free, since its cost is on record with the earlier decision."""
    return Response(**response.model_dump(include=_ANSWER), cost=0, input_tokens=0, output_tokens=0)


def _truth_digest(truth: str | None, *also_right: str) -> str:
    return _digest(truth, *also_right)[-12:] if truth else ""


def _digest(*parts: object) -> str:
    return RUN_KEY + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
