"""Between values and the JSON in the store's rows. What is kept of users' text is decided here."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic_core import to_json, to_jsonable_python

from margin_agents.errors import StoreError
from margin_agents.learning.feedback import DecisionRecord
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Grades, Observation
from margin_agents.records import Decision


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value, fallback=str)


dumps = json.JSONEncoder(separators=(",", ":"), default=_plain).encode


@contextmanager
def _reading(what: str, mend: str = "Restore the store from a backup") -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError):
        raise StoreError(
            f"The store is damaged: {what} can't be read. It was left as it is. {mend}."
        ) from None


class Entry(NamedTuple):
    case: DecisionRecord
    row: dict[str, Any]


def entry_of(case: DecisionRecord, *, answers: bool, text: bool) -> Entry:
    """Keep `answers` only if they are short, and all other `text` only on request."""
    decision = case.decision.model_dump(exclude_defaults=True)
    if not text:
        decision.update(text="", warnings=[])
        for response in decision["responses"]:
            response.pop("text", None)
            response.pop("tool_calls", None)
        for failure in decision.get("failures", ()):
            failure.update(error="", cut_off=None)  # an error can quote the prompt
        if not answers:
            decision["answer"] = ""
            for response in decision["responses"]:
                response.update(answer="", samples=[])
    record = {
        "decision": decision,
        "kind_options": case.kind_options,
        "pool": case.pool,
        "task": case.task if text else None,
    }
    row = {
        "id": case.decision.id,
        "scope": case.decision.scope,
        "key": case.decision.key,
        "ballot": dumps(vars(case.observation)),
        "record": dumps(record),
    }
    return Entry(case, row)


def read_case(observation: str, record: str) -> DecisionRecord:
    with _reading("a decision"):
        data = json.loads(record)
        decision = Decision.model_validate(data["decision"])
        return DecisionRecord(
            decision, read_observation(observation), data["kind_options"], tuple(data["pool"]), data["task"]
        )


def read_observation(text: str) -> Observation:
    with _reading("a decision"):
        return Observation.from_data(json.loads(text))


def read_grades(text: str) -> Grades:
    with _reading("an outcome"):
        return Grades(**json.loads(text))


def read_plain(text: str) -> dict[str, Any]:
    with _reading("a row"):
        return dict(json.loads(text))


def learner_row(learner: Learner) -> str:
    return to_json(learner.to_data()).decode()  # written at each outcome, and faster on floats than `json`


def read_learner(text: str) -> Learner:
    with _reading("the learned state", "Run `margin-agents store rebuild` to learn it again from the log"):
        return Learner.from_data(json.loads(text))
