"""Between values in memory and the JSON in the store's rows. Only this file and tally.py know stored names.

Reading skips the names that it doesn't know, and gives missing ones their defaults. So a field can be
added here without a migration. What is kept of users' text is decided here too.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from margin_agents.answers.comparison.evidence import Likeness
from margin_agents.answers.comparison.fields.grading import Marks
from margin_agents.answers.comparison.fields.slots import Column, Slot
from margin_agents.errors import StoreError
from margin_agents.learning.observation import Grades, Observation, Vote
from margin_agents.learning.routing.cost_controller import Pace
from margin_agents.records import Decision
from margin_agents.store.entries import DecisionRecord

# When a field is kept: always, if the kind's answers are short, or only under `store_text`.
ALWAYS, IF_SHORT, ON_REQUEST = range(3)
_USAGE = dict.fromkeys(("cost", "input_tokens", "output_tokens", "seconds"), ALWAYS)
DECISION = {
    **dict.fromkeys(("id", "kind", "scope", "key", "agent", "probability", "evidence"), ALWAYS),
    **dict.fromkeys(("abstained", "verified", "audit", "explored", "responses", "failures"), ALWAYS),
    **_USAGE,
    **dict.fromkeys(("answer", "fields"), IF_SHORT),
    **dict.fromkeys(("text", "warnings"), ON_REQUEST),
}
RESPONSE = {
    **dict.fromkeys(("agent", "confidence", "source", "version", "calibrated", "weight"), ALWAYS),
    **dict.fromkeys(("grade", "shadow"), ALWAYS),
    **_USAGE,
    **dict.fromkeys(("answer", "samples"), IF_SHORT),
    **dict.fromkeys(("text", "tool_calls"), ON_REQUEST),
}
FAILURE = {
    **dict.fromkeys(("agent", "cause"), ALWAYS),
    **_USAGE,
    **dict.fromkeys(("error", "cut_off"), ON_REQUEST),  # errors quote prompts
}
RECORD = ("digest", "awaited", "rule", "spared", "span")
"""Kept where they are set."""
OBSERVATION = ("exclusive", "unheard", "winner", "probability", "max_error", "abstained", "drawn")
VOTE = ("agent", "group", "confidence", "source", "version", "peer_score", "follow_up")
"""Stored as a list in this order, so a new one goes at the end."""
LIKENESS = ("size", "refuses", "calls_tools", "faults")
"""Beside its `shares`, which are stored in the order of the votes."""
SLOT = ("parent", "role", "key", "name", "size", "compared")
"""As a list, like a vote."""
GRADES = ("known", "winner_only", "truth", "thumb")


class Unreadable(StoreError):
    """A row is damaged, unless a newer release wrote it."""


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value, fallback=str)


dumps = json.JSONEncoder(separators=(",", ":"), default=_plain).encode


@contextmanager
def loaded(text: str, what: str, mend: str = "Restore the store from a backup") -> Iterator[Any]:
    try:
        yield json.loads(text)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise Unreadable(
            f"The store is damaged: {what} can't be read. It was left as it is. {mend}."
        ) from None


def _fields(value: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def _known(data: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: data[name] for name in names if name in data}


def _kept(data: Mapping[str, Any], shape: Mapping[str, int], level: int = ON_REQUEST) -> dict[str, Any]:
    return {name: value for name, value in data.items() if name in shape and shape[name] <= level}


def decision_row(record: DecisionRecord, *, store_text: bool) -> dict[str, Any]:
    level = ON_REQUEST if store_text else IF_SHORT if record.short else ALWAYS
    decision = _kept(record.decision.model_dump(exclude_defaults=True), DECISION, level)
    for name, shape in (("responses", RESPONSE), ("failures", FAILURE)):
        decision[name] = [_kept(one, shape, level) for one in decision.get(name, ())]
    data: dict[str, Any] = {"decision": decision, "kind_options": record.kind_options, "pool": record.pool}
    data |= {name: value for name, value in _fields(record, RECORD).items() if value}
    return {
        **_fields(record.decision, ("id", "scope", "key")),
        "observation": dumps(observation_data(record.observation)),
        "record": dumps(data | {"task": record.task if store_text else None}),
    }


def read_record(record: str, observation: str, time: float) -> DecisionRecord:
    with loaded(record, "a decision") as data:
        fields: dict[str, Any] = {"answer": "", "text": ""} | _kept(data["decision"], DECISION)
        fields["responses"] = [{"answer": ""} | _kept(one, RESPONSE) for one in fields["responses"]]
        fields["failures"] = [{"error": ""} | _kept(one, FAILURE) for one in fields.get("failures", ())]
        decision, seen = Decision.model_validate(fields), read_observation(observation)
        options, pool = data["kind_options"], tuple(data["pool"])
        others: dict[str, Any] = _known(data, RECORD) | {"awaited": tuple(data.get("awaited", ()))}
        return DecisionRecord(decision, seen, options, pool, data["task"], time=time, **others)


def observation_data(observation: Observation) -> dict[str, Any]:
    likenesses = [
        {"shares": [own.shares.get(other.agent, 0) for other in observation.votes], **_fields(own, LIKENESS)}
        for vote in observation.votes
        if (own := vote.likeness)
    ]
    data = {"votes": _votes_data(observation.votes), **_fields(observation, OBSERVATION)}
    if observation.shadows:
        data["shadows"] = _votes_data(observation.shadows)
        data["shadows_before_outcome"] = observation.shadows_before_outcome
    if observation.pace:
        data["pace"] = observation.pace
    if columns := [vote.column for vote in observation.votes if vote.column]:
        data["slots"] = [[getattr(slot, name) for name in SLOT] for slot in columns[0].slots]
        data["columns"] = list(map(_column_data, columns))
        data["shown"] = observation.shown and _column_data(observation.shown)
    return data | ({"likenesses": likenesses} if likenesses else {})


def _votes_data(votes: Sequence[Vote]) -> list[list[Any]]:
    return [[getattr(one, name) for name in VOTE] for one in votes]


def _read_votes(data: Sequence[Sequence[Any]]) -> list[Vote]:
    return [Vote(**dict(zip(VOTE, one, strict=False))) for one in data]


def _column_data(column: Column) -> dict[str, Any]:
    return {"groups": column.groups, "places": list(column.places.items()), "fits": column.fits}


def _read_column(slots: tuple[Slot, ...], data: Mapping[str, Any]) -> Column:
    return Column(slots, tuple(data["groups"]), dict(data["places"]), data["fits"])


def read_observation(text: str) -> Observation:
    with loaded(text, "a decision") as data:
        votes = _read_votes(data["votes"])
        for index, one in enumerate(data.get("likenesses", ())):
            shares = {vote.agent: share for vote, share in zip(votes, one["shares"], strict=True) if share}
            votes[index] = votes[index]._replace(likeness=Likeness(shares, **_known(one, LIKENESS)))
        slots = tuple(Slot(**dict(zip(SLOT, one, strict=False))) for one in data.get("slots", ()))
        for index, one in enumerate(data.get("columns", ())):
            votes[index] = votes[index]._replace(column=_read_column(slots, one))
        shown = _read_column(slots, data["shown"]) if data.get("shown") else None
        return Observation(
            tuple(votes),
            shown=shown,
            shadows=tuple(_read_votes(data.get("shadows", ()))),
            shadows_before_outcome=data.get("shadows_before_outcome"),
            pace=Pace(*data["pace"]) if "pace" in data else None,
            **_known(data, OBSERVATION),
        )


def grades_text(grades: Grades) -> str:
    marks = grades.marks and {"right": list(grades.marks.right.items()), "missed": grades.marks.missed}
    return dumps(_fields(grades, GRADES) | ({"marks": marks} if marks else {}))


def read_grades(text: str) -> Grades:
    with loaded(text, "an outcome") as data:
        marks = Marks(dict(data["marks"]["right"]), data["marks"]["missed"]) if "marks" in data else None
        return Grades(marks=marks, **_known(data, GRADES))


def tally_text(tally: Mapping[tuple[str, str], int]) -> str:
    by_agent: dict[str, dict[str, int]] = {}
    for (agent, name), amount in tally.items():
        if amount:
            by_agent.setdefault(agent, {})[name] = amount
    return dumps(by_agent)


def read_tally(text: str) -> dict[tuple[str, str], int]:
    with loaded(text, "a tally") as data:
        return {(agent, name): int(amount) for agent, own in data.items() for name, amount in own.items()}


def reset_agent(given: str) -> str:
    with loaded(given, "a reset") as data:
        return str(data["agent"])


def shadow_index(given: str) -> int:
    with loaded(given, "a late answer") as data:
        return int(data["shadow"])
