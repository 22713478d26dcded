"""What earlier runs have left in the store for a file's tasks: whole decisions, or single agents' answers."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from margin_agents._util.labels import check_label
from margin_agents._util.options import declared
from margin_agents.batch.files import TaskFile
from margin_agents.batch.task import Question
from margin_agents.errors import InputError
from margin_agents.learning.policy import Policy
from margin_agents.records import RUN_KEY, Decision, Response
from margin_agents.router import Router, store_of
from margin_agents.store.entries import Digests
from margin_agents.verify.python.tasks import CodeTask

AT_ONCE = 150
_ANSWER = {"agent", "answer", "confidence", "probabilities", "source", "version", "text", "samples"}


class Place(NamedTuple):
    """A place says where a task's decision is stored, and what is there already."""

    key: str
    digest: str
    digests: Digests
    decision: Decision | None
    """It was made with the same pool and options."""
    answers: dict[str, Response]


class Ledger:
    def __init__(self, router: Router, file: TaskFile, scope: str | None) -> None:
        self._store, self._instructions = store_of(router), list(filter(None, [file.instructions]))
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
        self._agents = {name: _digest(own, prompting)[-12:] for name, own in agents.items()}

    def task_digest(self, task: Question | CodeTask, repeat: int) -> str:
        """It is free of the file's name and the task's position, so that an edited file still resumes."""
        return _digest(*self._asking, task.prompt, repeat, *self._instructions)

    def places(self, tasks: Sequence[tuple[Question | CodeTask, int]]) -> list[Place]:
        """Look up to `AT_ONCE` tasks. Each comes with the count of those up to it that have its prompt."""
        names = [self._names(task, repeat) for task, repeat in tasks]
        by_key = defaultdict(list)
        for stored in self._store.find("key", *{key for own in names for key, _ in own}):
            by_key[stored.record.decision.key].append(stored)
        places = []
        for (task, _), own in zip(tasks, names, strict=True):
            digests = Digests(self.task_digest(task, 1), self._agents)
            same = (old for key, digest in own for old in by_key[key] if old.record.digest == digest)
            answers = {
                response.agent: _free(response)
                for key, _ in own
                for old in by_key[key]
                for response in old.record.decision.responses
                if old.record.digests and old.record.digests.asks_alike(digests, response.agent)
            }
            places.append(Place(*own[0], digests, next((old.graded() for old in same), None), answers))
        return places

    def _names(self, task: Question | CodeTask, repeat: int) -> list[tuple[str, str]]:
        """List each key under which a task may be stored, with its decision's digest there."""
        whole = self._decision_digest(task.prompt, repeat)
        names = [(self.task_digest(task, repeat), whole), (whole, whole)]
        return [(task.id, self._decision_digest(task.prompt, 0)), *names] if _is_key(task) else names

    def _decision_digest(self, prompt: str, repeat: int) -> str:
        return _digest(*self._asking, self._deciding, prompt, repeat, *self._instructions)


def _is_key(task: Question | CodeTask) -> bool:
    """An id that can't be a key is still a name."""
    with suppress(InputError):
        if isinstance(task, Question) and task.is_key:
            check_label(task.id, "An id")
            return True
    return False


def _free(response: Response) -> Response:
    """A reused answer is free, since its cost is on record with the earlier decision."""
    return Response(**response.model_dump(include=_ANSWER), cost=0, input_tokens=0, output_tokens=0)


def _digest(*parts: object) -> str:
    return RUN_KEY + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
