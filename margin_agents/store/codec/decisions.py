"""Decisions and asks without an answer, as JSON. What is kept of users' text is decided here."""

import json
from collections.abc import Container, Mapping
from functools import lru_cache
from statistics import mode
from typing import Any

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.records import Decision, Failure
from margin_agents.store.codec.observations import observation_data, read_observation, read_votes
from margin_agents.store.codec.plain import dumps, fields_of, known_in, loaded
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
RECORD = ("digest", "awaited", "rule", "spared", "further_calls", "span", "digests", "superseded")
"""These are kept only where they are set."""
WITH_DIGESTS = '%,"digests":[%'
WITH_A_TASK, WITH_AN_EMPTY_TASK = '%,"task":"%', '%,"task":""%'
"""In SQL, the text of a decision that has its task is `LIKE` these."""


def decision_rows(record: DecisionRecord, *, store_text: bool) -> tuple[dict[str, Any], str]:
    """Give the decision's `observation` and `record`, which hold none of its text, and then that text."""
    level = ON_REQUEST if store_text else IF_SHORT if record.short else ALWAYS
    decision = record.decision.model_dump(exclude_defaults=True)
    if chances := decision.get("probabilities"):  # Of many labels, most have the same one.
        usual = mode(chances.values())
        decision["probabilities"] = [usual, {label: own for label, own in chances.items() if own != usual}]
    data: dict[str, Any] = {"decision": _kept(decision, [ALWAYS]), "pool": record.pool}
    data |= {name: value for name, value in fields_of(record, RECORD).items() if value}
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
        others: dict[str, Any] = known_in(data, RECORD) | {"awaited": tuple(data.get("awaited", ()))}
        if "digests" in data:
            others["digests"] = _digests_in(data)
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
        votes = [] if seen.get("drawn") is False else read_votes(seen["votes"])
        return votes, answers, words.get("task"), json.loads(record).get("digests", [None])[0]


def digests_of(record: str) -> Digests:
    """Read no more of a decision that `run` made than its digests."""
    with loaded(record, "a decision") as data:
        return _digests_in(data)


def _digests_in(data: Mapping[str, Any]) -> Digests:
    return Digests(*data["digests"][: len(Digests._fields)])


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
