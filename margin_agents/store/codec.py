"""Between values in memory and the JSON in the store's rows.

Reading skips the names that it doesn't know, and gives missing ones their defaults. So a field can be
added here without a migration. What is kept of users' text is decided here too.
"""

import hashlib
import json
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from statistics import mode
from typing import Any

from pydantic_core import to_jsonable_python

from margin_agents.answers.comparison.evidence import Grades, Likeness, Vote
from margin_agents.answers.comparison.fields.grading import Marks
from margin_agents.answers.comparison.fields.slots import Column, Slot
from margin_agents.errors import StoreError
from margin_agents.learning.observation import Check, Checked, Observation, Posterior, Shortlist
from margin_agents.learning.routing.cost_controller import Pace
from margin_agents.learning.silence import ReportRates
from margin_agents.records import Decision, Failure
from margin_agents.store.conversation import Conversation
from margin_agents.store.entries import DecisionRecord, Digests, Unanswered

# A field is kept always, if the kind's answers are short, or only under `store_text`.
# The last two are users' text, which lies in a table of its own.
ALWAYS, IF_SHORT, ON_REQUEST = range(3)
_USAGE = dict.fromkeys(("cost", "input_tokens", "output_tokens", "seconds"), ALWAYS)
DECISION = {
    **dict.fromkeys(("id", "kind", "scope", "key", "agent", "probability", "evidence"), ALWAYS),
    **dict.fromkeys(("abstained", "verified", "audit", "explored", "judgements"), ALWAYS),
    **_USAGE,
    **dict.fromkeys(("answer", "fields", "probabilities"), IF_SHORT),
    **dict.fromkeys(("text", "warnings"), ON_REQUEST),
}
RESPONSE = {
    **dict.fromkeys(("agent", "confidence", "source", "version", "calibrated", "weight"), ALWAYS),
    **dict.fromkeys(("grade", "shadow"), ALWAYS),
    **_USAGE,
    **dict.fromkeys(("answer", "samples", "probabilities"), IF_SHORT),
    **dict.fromkeys(("text", "tool_calls"), ON_REQUEST),
}
FAILURE = {
    **dict.fromkeys(("agent", "cause"), ALWAYS),
    **_USAGE,
    **dict.fromkeys(("error", "cut_off"), ON_REQUEST),  # Errors quote prompts.
}
_PARTS = ("responses", RESPONSE, {"answer": ""}), ("failures", FAILURE, {"error": ""})
"""Each list in a decision comes with its items' fields, and with stand-ins for text that isn't kept."""
RECORD = ("digest", "awaited", "rule", "spared", "further_calls", "span", "digests")
"""These are kept only where they are set."""
OBSERVATION = ("exclusive", "unheard", "winner", "probability", "max_error", "abstained", "drawn")
CHECKED = ("preferred", "verified")
VOTE = (
    "agent",
    "group",
    "confidence",
    "source",
    "version",
    "peer_score",
    "follow_up",
    "fits",
    "checksum",
    "prior",
    "label",
    "probabilities",
)
"""A vote is stored as a list in this order, so a new field goes at the end."""
LIKENESS = ("size", "refuses", "calls_tools", "faults")
"""These lie beside its `shares`, which are stored in the order of the votes."""
SLOT = ("parent", "role", "key", "name", "size", "compared", "digest")
"""A slot is stored as a list, like a vote."""
SHORTLIST = ("size", "is_ordered", "labels", "scores", "frequencies", "confusions")
"""So is a shortlist."""
GRADES = ("known", "winner_only", "thumb", "source", "run", "label")
WITH_A_TASK, WITH_AN_EMPTY_TASK = '%,"task":"%', '%,"task":""%'
"""In SQL, the text of a decision that has its task is `LIKE` these."""
FROM_A_JUDGE = '%"source":"judge"%'
"""In SQL, the stored grades of a judge are `LIKE` this."""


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


def _listed(value: object, names: Sequence[str]) -> list[Any]:
    return [getattr(value, name) for name in names]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def decision_rows(record: DecisionRecord, *, store_text: bool) -> tuple[dict[str, Any], str]:
    """Give the decision's `observation` and `record`, which hold none of its text, and then that text."""
    level = ON_REQUEST if store_text else IF_SHORT if record.short else ALWAYS
    decision = record.decision.model_dump(exclude_defaults=True)
    if chances := decision.get("probabilities"):  # Of many labels, most have the same one.
        usual = mode(chances.values())
        decision["probabilities"] = [usual, {label: own for label, own in chances.items() if own != usual}]
    data: dict[str, Any] = {"decision": _kept(decision, [ALWAYS]), "pool": record.pool}
    data |= {name: value for name, value in _fields(record, RECORD).items() if value}
    if record.kind_options is None:
        data["own_kind"] = True
    text: dict[str, Any] = {"decision": _kept(decision, range(IF_SHORT, level + 1))}
    if column := record.observation.votes[0].column:
        text["names"] = [(slot.key, slot.name) for slot in column.slots]
    if store_text:
        text["task"] = record.task
        if record.conversation:
            text["conversation"] = _conversation_data(record.conversation, record.task)
    return {"observation": dumps(observation_data(record.observation)), "record": dumps(data)}, dumps(text)


def read_record(record: str, observation: str, text: str, options: str | None, time: float) -> DecisionRecord:
    with loaded(record, "a decision") as data:
        words = json.loads(text)
        fields = _joined(DECISION, {"answer": "", "text": ""}, data["decision"], words["decision"])
        for name, shape, blank in _PARTS:
            halves = zip(data["decision"][name], words["decision"][name], strict=True)
            fields[name] = [_joined(shape, blank, *both) for both in halves]
        others: dict[str, Any] = _known(data, RECORD) | {"awaited": tuple(data.get("awaited", ()))}
        if "digests" in data:
            others["digests"] = Digests(*data["digests"][: len(Digests._fields)])
        if conversation := words.get("conversation"):
            messages = [{"content": words["task"]} | message for message in conversation["messages"]]
            others["conversation"] = Conversation(messages, conversation["is_cut"])
        if "probabilities" in fields:
            usual, unusual = fields["probabilities"]
            fields["probabilities"] = dict.fromkeys(labels_in(options), usual) | unusual
        decision = Decision.model_validate(fields)
        return DecisionRecord(
            # A user's kind may have the name of one of ours, whose values are parsed.
            decision.parsed_by(str) if data.get("own_kind") else decision,
            read_observation(observation, words.get("names", ())),
            None if data.get("own_kind") else json.loads(options or "{}"),
            tuple(data["pool"]),
            words.get("task"),
            time=time,
            **others,
        )


def unanswered_text(ask: Unanswered, *, store_text: bool) -> str:
    kept = {name for name, level in FAILURE.items() if store_text or level == ALWAYS}
    failures = [failure.model_dump(include=kept, exclude_defaults=True) for failure in ask.failures]
    return dumps({"failures": failures, "conversation": ask.conversation if store_text else None})


def read_unanswered(ask_id: str, scope: str, key: str | None, time: float, text: str) -> Unanswered:
    with loaded(text, "an ask") as data:
        failures = [Failure(**_joined(FAILURE, {"error": ""}, failure)) for failure in data["failures"]]
        conversation = data["conversation"] and Conversation(*data["conversation"][:2])
        return Unanswered(ask_id, scope, key, failures, conversation, time=time)


@lru_cache(maxsize=16)
def labels_in(options: str | None) -> tuple[str, ...]:
    """Give the labels among a kind's stored options, if each answer is one of them."""
    data = json.loads(options or "{}")
    return () if data.get("multiple") else tuple(data.get("choices", ()))


def labelled_task(
    observation: str, record: str, text: str
) -> tuple[list[Vote], list[str], str | None, str | None]:
    """Read no more of a decision than its votes, their answers, its task and the task's digest.

    One that an audit passed over comes without votes, since it must teach nothing.
    """
    with loaded(text, "a decision") as words:
        answers = [response["answer"] for response in words["decision"]["responses"]]
        seen = json.loads(observation)
        votes = [] if seen.get("drawn") is False else _read_votes(seen["votes"])
        return votes, answers, words.get("task"), json.loads(record).get("digests", [None])[0]


def field_names(text: str) -> list[str]:
    with loaded(text, "a decision") as words:
        return [name for _, name in words.get("names", ())]


def _kept(decision: Mapping[str, Any], levels: Container[int]) -> dict[str, Any]:
    def kept(data: Mapping[str, Any], shape: Mapping[str, int]) -> dict[str, Any]:
        return {name: value for name, value in data.items() if name in shape and shape[name] in levels}

    parts = {name: [kept(part, shape) for part in decision.get(name, ())] for name, shape, _ in _PARTS}
    return kept(decision, DECISION) | parts


def _joined(shape: Mapping[str, int], *pieces: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for piece in pieces for name, value in piece.items() if name in shape}


def _conversation_data(conversation: Conversation, task: str | None) -> dict[str, Any]:
    """The task is stored already, so the message that it comes from goes without its content."""
    messages = [
        {name: value for name, value in message.items() if (name, value) != ("content", task)}
        for message in conversation.messages
    ]
    return {"messages": messages, "is_cut": conversation.is_cut}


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
    if observation.checked:
        data |= _fields(observation, CHECKED) | {"checked": list(map(_checked_data, observation.checked))}
    if observation.posterior:
        data["posterior"] = observation.posterior
    if observation.pace:
        data["pace"] = observation.pace
    if observation.shortlist:
        data["shortlist"] = _listed(observation.shortlist, SHORTLIST)
    if columns := [vote.column for vote in observation.votes if vote.column]:
        data["slots"] = [_listed(slot.nameless(), SLOT) for slot in columns[0].slots]
        data["columns"] = list(map(_column_data, columns))
        data["shown"] = observation.shown and _column_data(observation.shown)
    return data | ({"likenesses": likenesses} if likenesses else {})


def _votes_data(votes: Sequence[Vote]) -> list[list[Any]]:
    return [_listed(vote, VOTE) for vote in votes]


def _read_votes(data: Sequence[Sequence[Any]]) -> list[Vote]:
    votes = []
    for values in data:
        fields = dict(zip(VOTE, values, strict=False))
        fields["probabilities"] = tuple(map(tuple, fields.get("probabilities", ())))
        votes.append(Vote(**fields))
    return votes


def _checked_data(checked: Checked) -> list[Any]:
    return [checked.vote, checked.prior, [[*check, grade] for check, grade in checked.grades.items()]]


def _read_checked(vote: int | None, prior: float, grades: Sequence[Sequence[Any]]) -> Checked:
    return Checked(vote, prior, {Check(role, name): grade for role, name, grade in grades})


def _column_data(column: Column) -> dict[str, Any]:
    return {"groups": column.groups, "places": list(column.places.items()), "fits": column.fits}


def _read_column(slots: tuple[Slot, ...], data: Mapping[str, Any]) -> Column:
    return Column(slots, tuple(data["groups"]), dict(data["places"]), data["fits"])


def read_observation(text: str, names: Sequence[Sequence[str]] = ()) -> Observation:
    """`names` has the key and the name of each slot. Learning does without them."""
    with loaded(text, "a decision") as data:
        votes = _read_votes(data["votes"])
        for index, own in enumerate(data.get("likenesses", ())):
            shares = {vote.agent: share for vote, share in zip(votes, own["shares"], strict=True) if share}
            votes[index] = votes[index]._replace(likeness=Likeness(shares, **_known(own, LIKENESS)))
        slots = tuple(Slot(**dict(zip(SLOT, values, strict=False))) for values in data.get("slots", ()))
        if names:
            named = zip(slots, names, strict=True)
            slots = tuple(slot._replace(key=key, name=name, digest="") for slot, (key, name) in named)
        for index, column in enumerate(data.get("columns", ())):
            votes[index] = votes[index]._replace(column=_read_column(slots, column))
        shown = _read_column(slots, data["shown"]) if data.get("shown") else None
        return Observation(
            tuple(votes),
            shown=shown,
            shadows=tuple(_read_votes(data.get("shadows", ()))),
            shadows_before_outcome=data.get("shadows_before_outcome"),
            pace=Pace(*data["pace"]) if "pace" in data else None,
            shortlist=Shortlist(*data["shortlist"][: len(SHORTLIST)]) if "shortlist" in data else None,
            posterior=Posterior(*data["posterior"]) if "posterior" in data else None,
            checked=tuple(_read_checked(*own) for own in data.get("checked", ())),
            **_known(data, (*OBSERVATION, *CHECKED)),
        )


def grades_data(grades: Grades) -> dict[str, Any]:
    data = _fields(grades, GRADES)
    if grades.by_verifier:
        data["by_verifier"] = grades.by_verifier
    if grades.marks:
        data["marks"] = {"right": list(grades.marks.right.items()), "missed": grades.marks.missed}
    return data


def feedback_rows(given: Mapping[str, Any], grades: Grades) -> tuple[dict[str, Any], str | None]:
    """Give an event's `given` and `grades`, which hold no truth, and then the text of the truth if any."""
    columns = {
        "given": dumps({name: given[name] for name in given if name != "truth"}),
        "grades": dumps(grades_data(grades)),
    }
    if "truth" not in given and grades.truth is None:
        return columns, None
    return columns, dumps({"given": given.get("truth"), "truth": grades.truth})


def read_grades(grades: str, text: str | None = None) -> Grades:
    """They have their truth only with the event's `text`. Learning does without it."""
    with loaded(grades, "an outcome") as data:
        marks = Marks(dict(data["marks"]["right"]), data["marks"]["missed"]) if "marks" in data else None
        truth, by_verifier = json.loads(text)["truth"] if text else None, tuple(data.get("by_verifier", ()))
        return Grades(marks=marks, truth=truth, by_verifier=by_verifier, **_known(data, GRADES))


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


def read_rates(given: str) -> ReportRates:
    with loaded(given, "the rates of feedback") as data:
        return ReportRates(**_known(data, ReportRates._fields))


def shadow_index(given: str) -> int:
    with loaded(given, "a late answer") as data:
        return int(data["shadow"])
