"""From messages and parameters to one agent's whole message."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from margin_agents._util.threads import call_function
from margin_agents.answers import Kind
from margin_agents.answers.kinds.tool_turn import with_tools
from margin_agents.answers.schema.toolbox import Compare
from margin_agents.chat.kinds import kind_of_format
from margin_agents.errors import NoAnswerError, StoreError
from margin_agents.records import FROM_THE_STORE, Decision, Failure, Message, Response
from margin_agents.router import Router, inputs, store_of
from margin_agents.router.options import Listener


@dataclass(frozen=True)
class Completion:
    message: Message
    """This is one agent's whole assistant message."""
    finish_reason: Literal["stop", "tool_calls", "length"]
    decision: Decision | None
    """It is `None` if every reply was cut off. Nothing is recorded then, so there is nothing to teach."""
    input_tokens: int | None
    output_tokens: int | None
    """Both are summed over the agents that report them."""
    margin: dict[str, Any]
    """This is the decision as plain data. Without one, only `agent` and `failures` are filled in."""


async def complete(
    router: Router,
    messages: inputs.Task,
    params: Mapping[str, Any],
    *,
    kind: str | Kind | None = None,
    scope: str | None = None,
    key: str | None = None,
    user: str | None = None,
    compare: Sequence[str] | Compare | None = None,
    per_field: bool = False,
    deadline: float | None = None,
    listener: Listener | None = None,
) -> Completion:
    """Put one turn to the pool. A `response_format` outranks `kind`. An abstention is returned as it is.

    `compare` lists the fields of a JSON reply that count, or maps tools to their arguments that do.
    """
    fields, arguments = (None, compare) if isinstance(compare, Mapping) else (compare, None)
    params = dict(params)
    kind = kind_of_format(params.pop("response_format", None), messages, fields, per_field) or kind or "open"
    made = inputs.kind_for(kind, verified=router.options["verifier"] is not None)
    made = with_tools(made, params, arguments)
    scope = scope or router.options["scope"] or made.name
    try:
        decision = await router.aask(
            messages,
            kind=made,
            scope=scope,
            key=key,
            user=user,
            params=params,
            deadline=deadline,
            listener=listener,
        )
    except NoAnswerError as error:
        if all(failure.cut_off is None for failure in error.failures):
            raise
        return _cut_off(error.failures, await call_function(_accuracies, router, scope), made.stored_as())
    return completion_of(decision)


def completion_of(decision: Decision) -> Completion:
    message: Message = {"role": "assistant", "content": decision.text}
    if calls := decision.winner.tool_calls:
        if decision.answer != decision.winner.answer:  # The arguments were merged field by field.
            calls = [calls[0] | {"function": calls[0]["function"] | {"arguments": decision.answer}}]
        message |= {"content": decision.winner.text or None, "tool_calls": calls}
    return Completion(
        message,
        "tool_calls" if calls else "stop",
        decision,
        *_tokens([*decision.responses, *decision.failures]),
        margin=decision.model_dump(mode="json", exclude=FROM_THE_STORE),
    )


def _cut_off(failures: Sequence[Failure], accuracies: Mapping[str, float], kind: Kind) -> Completion:
    """The best reply is the one from the agent with the best record, and then the one that got furthest."""
    best = max(
        (failure for failure in failures if failure.cut_off is not None),
        key=lambda failure: (
            bool(failure.cut_off),
            accuracies.get(failure.agent, 0.5),
            len(failure.cut_off or ""),
        ),
    )
    text = kind.trim_cut_off(best.cut_off or "")
    known = {
        "agent": best.agent,
        "responses": [],
        "failures": [failure.model_dump(mode="json") for failure in failures],
    }
    margin = {name: None for name in Decision.model_fields if name not in FROM_THE_STORE} | known
    return Completion(
        {"role": "assistant", "content": text}, "length", None, *_tokens(failures), margin=margin
    )


def _accuracies(router: Router, scope: str) -> dict[str, float]:
    try:
        states = sorted(store_of(router).learner(scope).agents.values(), key=lambda state: state.outcomes)
    except StoreError:  # The reply is paid for, so it is returned all the same.
        return {}
    return {state.agent: state.trust.overall.accuracy for state in states if state.outcomes}


def _tokens(results: Sequence[Response | Failure]) -> tuple[int | None, int | None]:
    read = [result.input_tokens for result in results if result.input_tokens is not None]
    written = [result.output_tokens for result in results if result.output_tokens is not None]
    return sum(read) if read else None, sum(written) if written else None
