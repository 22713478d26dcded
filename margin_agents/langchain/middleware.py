"""MarginMiddleware: a key for each run of `create_agent`, a person for doubtful calls, and their feedback."""

import logging
import uuid
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    OmitFromInput,
    PrivateStateAttr,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from margin_agents._util.labels import check_label
from margin_agents._util.threads import call_function
from margin_agents.answers.schema.toolbox import Compare, InvalidCallError, Toolbox, check_compare
from margin_agents.errors import FeedbackConflictError, InputError, MarginError
from margin_agents.langchain import approval
from margin_agents.langchain.steps import Step, claim, router_with
from margin_agents.router import Router

ToolResult = ToolMessage | Command[Any]

_log = logging.getLogger("margin_agents")


class MarginState(AgentState[Any]):
    margin_key: NotRequired[Annotated[str, OmitFromInput]]
    margin_doubt: NotRequired[Annotated[approval.Doubt | None, PrivateStateAttr]]
    """It is settled with the model's reply, so that a resumed run asks what the paused one did."""


class MarginMiddleware(AgentMiddleware[MarginState, Any, Any]):
    """This is the plugin for an agent whose model is a `ChatMargin`. It needs the `agents` extra.

    A run's result has its `margin_key`, by which one feedback grades all of its steps. See
    docs/langchain.md#marginmiddleware.

    Args:
        approve_below: The run pauses for a person before tool calls with a lower probability. The interrupt
            and its answers are those of `HumanInTheLoopMiddleware`, and need a checkpointer.
        compare: It maps a tool's name to the only arguments that count, as in `bind_tools`.
    """

    state_schema = MarginState

    def __init__(self, approve_below: float = 0, *, compare: Compare | None = None) -> None:
        super().__init__()
        if type(approve_below) not in (int, float) or not 0 <= approve_below <= 1:
            raise InputError(f"approve_below must be a probability from 0 to 1, not {approve_below!r}.")
        self.approve_below, self.compare = approve_below, check_compare(compare)
        self._latest: Router | None = None

    def before_agent(self, state: MarginState, runtime: Any) -> dict[str, Any]:
        key = ensure_config()["configurable"].get("margin_key")
        if key is None:
            key = f"agent/{uuid.uuid4().hex}"
        check_label(key, "A key")
        claim(key)
        return {"margin_key": key, "margin_doubt": None}

    async def abefore_agent(self, state: MarginState, runtime: Any) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        step = Step(_key_in(request.state), self.compare)
        return self._with_doubt(handler(request.override(model=step.taken_by(request.model))), step)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        step = Step(_key_in(request.state), self.compare)
        response = await handler(request.override(model=step.taken_by(request.model)))
        extended: ExtendedModelResponse[Any] = await call_function(self._with_doubt, response, step)
        return extended

    def _with_doubt(self, response: ModelResponse[Any], step: Step) -> ExtendedModelResponse[Any]:
        self._latest = step.router or self._latest
        doubt = approval.doubt_about(response.result, step, self.approve_below)
        return ExtendedModelResponse(response, Command(update={"margin_doubt": doubt}))

    def after_model(self, state: MarginState, runtime: Any) -> dict[str, Any] | None:
        update, verdict = self._ask(state)
        if verdict:
            self._teach(*verdict)
        return update

    async def aafter_model(self, state: MarginState, runtime: Any) -> dict[str, Any] | None:
        update, verdict = self._ask(state)
        if verdict:
            await call_function(self._teach, *verdict)
        return update

    def _ask(self, state: MarginState) -> tuple[dict[str, Any] | None, approval.Verdict | None]:
        """LangGraph runs this again on resuming, and only then does `interrupt` return."""
        _key_in(state)
        if not (doubt := state.get("margin_doubt")):
            return None, None
        message, calls = approval.pending_calls(state["messages"])
        if not (message and calls):
            return {"margin_doubt": None}, None
        answer = interrupt(
            approval.request_for(calls, doubt), response_schema=approval.answer_type(len(calls))
        )
        messages, feedback = approval.applied(answer["decisions"], message, calls)
        verdict = (doubt["id"], feedback) if doubt["id"] and feedback else None
        return {"messages": messages, "margin_doubt": None}, verdict

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        _key_in(request.state)
        if _is_error(result := handler(request)):
            self._blame_if_malformed(request)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        _key_in(request.state)
        if _is_error(result := await handler(request)):
            await call_function(self._blame_if_malformed, request)
        return result

    def _blame_if_malformed(self, request: ToolCallRequest) -> None:
        call = request.tool_call
        message = next((m for m in reversed(request.state["messages"]) if isinstance(m, AIMessage)), None)
        decision = message and message.response_metadata.get("margin")
        if not (decision and decision["id"] and _is_malformed(call["args"], request.tool)):
            return
        # A person or another middleware may have changed the call, and then it isn't the pool's fault.
        if {"name": call["name"], "args": call["args"]} in approval.calls_in(decision["answer"]):
            self._teach(decision["id"], {"correct": False})

    def _teach(self, decision_id: str, feedback: dict[str, Any]) -> None:
        """The store counts a repeat once. Trouble with it must not stop what a person has approved."""
        try:
            router = router_with(decision_id, self._latest)
            try:
                router.feedback(decision_id, **feedback)
            except InputError:  # The edited call is invalid itself, and all it says is that ours was wrong.
                router.feedback(decision_id, correct=False)
        except FeedbackConflictError:
            _log.info("Decision %s keeps the grade that it had.", decision_id)
        except MarginError as error:
            _log.warning("The feedback on decision %s was not recorded. %s", decision_id, error)


def _key_in(state: Any) -> str | None:
    """Each hook claims the key again, since a run can be resumed in another process."""
    key: str | None = state.get("margin_key")
    if key:
        claim(key)
    return key


def _is_error(result: ToolResult) -> bool:
    return isinstance(result, ToolMessage) and result.status == "error"


def _is_malformed(arguments: dict[str, Any], tool: BaseTool | None) -> bool:
    """The error's text can't tell: a tool that gets bad data from its own service words it just the same."""
    if tool is None:
        return True
    schema = tool.args_schema
    try:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema.model_validate(arguments)
        else:
            Toolbox.of([convert_to_openai_tool(tool)]).checked(tool.name, arguments)
    except ValidationError as invalid:
        # LangGraph fills in some arguments itself, which a model never sees.
        shown = convert_to_openai_tool(tool)["function"]["parameters"].get("properties", {})
        return any(not error["loc"] or error["loc"][0] in (*shown, *arguments) for error in invalid.errors())
    except Exception as error:  # A validator may have an outage of its own.
        return isinstance(error, InvalidCallError)
    return False
