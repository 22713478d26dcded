"""What a person is shown of a doubtful tool call, and what their answer does and teaches."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from pydantic import AfterValidator, Discriminator
from typing_extensions import TypedDict

from margin_agents.errors import StoreError
from margin_agents.langchain.steps import Step
from margin_agents.records import Decision, voters
from margin_agents.router import Router, store_of

Verdict = tuple[str, dict[str, Any]]
"""A decision's id comes with the arguments of its feedback."""

ANSWERS = ("approve", "edit", "reject", "respond")
SHOWN = 500
"""The description has so many characters of each rival. The data beside it has them whole."""


class Action(TypedDict):
    name: str
    args: dict[str, Any]


class Rival(TypedDict):
    agents: list[str]
    calls: list[Action]
    text: str
    """This is their reply, if they called no tool."""


class Doubt(TypedDict):
    id: str | None
    probability: float | None
    agents: list[str]
    rivals: list[Rival]


class _Approve(TypedDict):
    type: Literal["approve"]


class _Edit(TypedDict):
    type: Literal["edit"]
    edited_action: Action


class _Reject(TypedDict):
    type: Literal["reject"]
    message: NotRequired[str | None]


class _Respond(TypedDict):
    type: Literal["respond"]
    message: str


class _Answer(TypedDict):
    decisions: list[Annotated[_Approve | _Edit | _Reject | _Respond, Discriminator("type")]]


def answer_type(count: int) -> Any:
    """LangGraph checks an answer by this before it saves it. A bad one that was saved would block the run."""

    def counted(answer: _Answer) -> _Answer:
        if len(answer["decisions"]) != count:
            raise ValueError(f"Give one decision for each call, which is {count} here")
        return answer

    return Annotated[_Answer, AfterValidator(counted)]


def doubt_about(messages: Sequence[BaseMessage], step: Step, approve_below: float) -> Doubt | None:
    """A call that no pool voted on, such as a fallback model's, has no probability to pass by."""
    message, calls = pending_calls(messages)
    if not (approve_below and message and calls):
        return None
    margin = message.response_metadata.get("margin") or {"id": None, "probability": None}
    if margin["id"] and margin["probability"] >= approve_below and not margin["abstained"]:
        return None
    doubt = Doubt(id=margin["id"], probability=margin["probability"], agents=[], rivals=[])
    if step.router and step.decision and step.decision.id == margin["id"]:
        ours, *doubt["rivals"] = _sides(step.decision, step.router)
        doubt["agents"] = ours["agents"]
        with suppress(StoreError):  # The answer is asked for, so it says nothing of what people volunteer.
            store_of(step.router).pick([step.decision.id])
    return doubt


def _sides(decision: Decision, router: Router) -> list[Rival]:
    """List the distinct valid answers, with the winner's first. Calls that differ in a remark are one."""
    responses = sorted(voters(decision.responses), key=lambda response: response.agent != decision.agent)
    keys: dict[str, object] = {response.agent: response.answer for response in responses}
    with suppress(StoreError):
        for stored in store_of(router).find("id", decision.id):
            votes = stored.record.observation.votes
            keys = {vote.agent: (vote.group, vote.checksum) for vote in votes if vote.fits}
    sides: dict[object, Rival] = {}
    for response in responses:
        if response.agent in keys or response.agent == decision.agent:
            calls = calls_in(response.answer) if response.tool_calls else []
            side = Rival(agents=[], calls=calls, text="" if calls else response.answer)
            sides.setdefault(keys.get(response.agent), side)["agents"].append(response.agent)
    return list(sides.values())


def calls_in(answer: str) -> list[Action]:
    """Read the answer of a tool turn. A user's kind may write its calls in some other way."""
    try:
        return [Action(name=call["name"], args=call["arguments"]) for call in json.loads(answer)]
    except (ValueError, TypeError, KeyError):
        return []


def pending_calls(messages: Sequence[BaseMessage]) -> tuple[AIMessage | None, list[ToolCall]]:
    """Find the last reply, and those of its calls that nothing has answered yet."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message, [call for call in message.tool_calls if call["id"] not in answered]
        answered.add(getattr(message, "tool_call_id", None))
    return None, []


def request_for(calls: Sequence[ToolCall], doubt: Doubt) -> dict[str, Any]:
    """Make a `HITLRequest`. Pages that know only that shape show the doubt as each call's description."""
    if doubt["probability"] is None:
        lines = ["No pool voted on this call."]
    else:
        backers = f" It comes from {', '.join(doubt['agents'])}." if doubt["agents"] else ""
        lines = [f"The chance that this step is right is {doubt['probability']:.0%}.{backers}"]
    for rival in doubt["rivals"]:
        # As JSON, a model's text can't add a line of its own or steer a terminal.
        calls_made = ", ".join(f"{call['name']}({_quoted(call['args'])})" for call in rival["calls"])
        instead = f"call {calls_made}" if calls_made else f"reply {_quoted(rival['text'])}"
        cut = "…" if len(instead) > SHOWN else ""
        lines.append(f"{', '.join(rival['agents'])} would {instead[:SHOWN]}{cut}")
    description = "\n".join(lines)
    return {
        "action_requests": [
            {"name": call["name"], "args": call["args"], "description": description} for call in calls
        ],
        "review_configs": [
            {"action_name": call["name"], "allowed_decisions": list(ANSWERS)} for call in calls
        ],
        "margin": doubt,
    }


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def applied(
    decisions: Sequence[Any], message: AIMessage, calls: Sequence[ToolCall]
) -> tuple[list[BaseMessage], dict[str, Any] | None]:
    """Give the messages that carry out a person's answer, and the feedback that it amounts to.

    An edit takes the call's place in the reply, so that later steps and other middleware see what was run.
    """
    edits, results = {}, []
    for call, decision in zip(calls, decisions, strict=True):
        if decision["type"] == "edit":
            edits[call["id"]] = decision["edited_action"]
        elif decision["type"] == "respond":
            results.append(ToolMessage(decision["message"], name=call["name"], tool_call_id=call["id"]))
        elif decision["type"] == "reject":
            reason = decision.get("message") or "Don't make it again unless the user asks for it."
            text = f"The user rejected this call of {call['name']}, so it was not run. {reason}"
            results.append(ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error"))
    final = [{**call, **edits.get(call["id"], {})} for call in message.tool_calls]
    types = {decision["type"] for decision in decisions}
    feedback: dict[str, Any] | None = None
    if "reject" in types:
        feedback = {"correct": False}
    elif "edit" in types:
        feedback = {"truth": [{"name": call["name"], "args": call["args"]} for call in final]}
    elif types == {"approve"} and len(calls) == len(final):
        feedback = {"correct": True}
    return [message.model_copy(update={"tool_calls": final}), *results], feedback
