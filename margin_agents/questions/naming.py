"""The names under which a request, its questions and their options are stored."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache

from margin_agents.errors import InputError, StoreError
from margin_agents.pool.questions import Question
from margin_agents.router import Router, store_of
from margin_agents.router.decide import new_id

MOST_SCOPES = 1000
"""One parent scope has so many different questions at most."""
REQUEST = "req_"
_TAG = re.compile(r" #[0-9a-f]{8}\Z")


def new_request_id() -> str:
    return REQUEST + new_id()


def decision_id(request_id: str, name: str) -> str:
    """Feedback finds a question's decision by this, also where many requests share a key."""
    return f"{request_id}_{_digest(name)}"


def is_answer_to(name: str, decision: str) -> bool:
    return decision.startswith(REQUEST) and decision.endswith(f"_{_digest(name)}")


def scope_of(parent: str, name: str, question: Question) -> str:
    wording = question.type, question.instructions, question.options if question.has_fixed_options else None
    shown = re.sub(r"[^\w-]+", "_", name)[:60]
    return f"{parent}/{shown}.{_digest([name, *wording])}"


def stored_labels(question: Question) -> dict[str, str]:
    """Tag each described option by its description, so that today's "a" inherits nothing of yesterday's."""
    options = () if question.has_fixed_options else question.options.items()
    return {label.strip(): f"{label.strip()} #{_digest(meaning)}" for label, meaning in options if meaning}


def stored_label(label: str, among: Collection[str]) -> str | None:
    label = label.strip()
    return label if label in among else next((own for own in among if untagged(own) == label), None)


def untagged(label: str) -> str:
    return _TAG.sub("", label)


class Scopes:
    """Keeps the number of questions within the limit. Workers that add some at once may pass it by a few."""

    def __init__(self, router: Router) -> None:
        self._store = store_of(router)
        self._known = lru_cache(MOST_SCOPES)(lambda parent: set[str]())

    def knows(self, parent: str, scopes: Iterable[str]) -> bool:
        return self._known(parent).issuperset(scopes)

    def admit(self, parent: str, scopes: Collection[str]) -> None:
        """This blocks on the store. If that is away, the asks report it."""
        known, own = self._known(parent), re.compile(rf"{re.escape(parent)}/[\w-]*\.[0-9a-f]{{8}}")
        with suppress(StoreError):
            self._store.database.migrate()
            known.update(filter(own.fullmatch, self._store.scopes()))
        if not known.issuperset(scopes) and len(known.union(scopes)) > MOST_SCOPES:
            raise InputError(
                f"The scope {parent!r} has room for {MOST_SCOPES:,} different questions, and each new name "
                "or wording is one more. Put what changes from call to call into the state, and name a new "
                "scope."
            )
        known.update(scopes)


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:8]
