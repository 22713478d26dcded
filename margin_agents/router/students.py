"""The students of the scopes that a router labels in. Each is learned from the store on first use."""

import os
import threading
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress

from margin_agents.answers.comparison.labels import LabelSet
from margin_agents.learning.student.student import Advice, name_of
from margin_agents.pool.task import Solved, examples_for
from margin_agents.router.options import RouterOptions
from margin_agents.store import Store
from margin_agents.store.database import Unreachable
from margin_agents.store.examples import Follower, tasks_of

MOST_SCOPES, MOST_EXAMPLES = 1000, 100_000
"""Beyond either, the students that were used longest ago have to be learned again."""


class Students:
    def __init__(self, store: Store, options: RouterOptions) -> None:
        self._store, self._embed, self._process = store, options["embed"], os.getpid()
        self._needs_others_text = bool(options["embed"] or options["examples"]) and not options["store_text"]
        self._by_scope: OrderedDict[str, tuple[threading.Lock, Follower]] = OrderedDict()

    def consult(self, scope: str, labels: LabelSet, text: str, key: str | None) -> Advice:
        """Call this after reading the scope's learner. With the store away, it goes by what it knows."""
        if self._process != os.getpid():  # A forked worker may have inherited a lock that is held.
            self._by_scope, self._process = OrderedDict(), os.getpid()
        lock, follower = self._by_scope.get(scope) or self._started(scope, {})
        with lock, suppress(Unreachable):
            if follower.seen != self._store.last_event(scope):
                follower.catch_up()
        with suppress(KeyError):  # Another thread may have just dropped it.
            self._by_scope.move_to_end(scope)
        return follower.student.consult(labels, text, name_of(key, text))

    def lacks_text(self, advice: Advice) -> bool:
        """Say whether the router's options need stored text, of which it adds none and has found none."""
        return self._needs_others_text and not advice.student.has_texts

    def lend(self, scope: str, texts: Mapping[str | None, str]) -> None:
        """Let the student learn from these texts, by their tasks' digests, even if they aren't stored."""
        self._by_scope.pop(scope, None)
        self._started(scope, texts)

    def examples(self, advice: Advice, text: str, count: int) -> list[Solved]:
        """Their texts are read anew, so that none is shown after it was erased."""
        tasks = {}
        with suppress(Unreachable):
            ids = [example.decision for example in advice.similar]
            tasks = tasks_of(self._store.database, ids) if ids else {}
        similar = (
            Solved(tasks[own.decision], own.truth or "") for own in advice.similar if own.decision in tasks
        )
        return examples_for(text, similar, count)

    def _started(self, scope: str, lent: Mapping[str | None, str]) -> tuple[threading.Lock, Follower]:
        held = [(name, len(follower.student)) for name, (_, follower) in list(self._by_scope.items())]
        examples = sum(count for _, count in held)
        for name, count in held:
            if len(self._by_scope) < MOST_SCOPES and examples <= MOST_EXAMPLES:
                break
            self._by_scope.pop(name, None)
            examples -= count
        return self._by_scope.setdefault(
            scope, (threading.Lock(), Follower(self._store.database, scope, self._embed, lent))
        )
