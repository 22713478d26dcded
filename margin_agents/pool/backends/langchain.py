"""A LangChain chat model as a back end."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_messages
from langchain_core.runnables import RunnableBinding
from langchain_core.runnables.config import var_child_runnable_config

from margin_agents._util.threads import call_function
from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import NO_TOOLS, Backend, CallError, Reply, stopped
from margin_agents.pool.backends.causes import status_of, was_sent
from margin_agents.pool.backends.endings import ENDED_EARLY, ending_of_response
from margin_agents.pool.backends.refused import asked_otherwise
from margin_agents.pool.backends.schemas import ollama_format
from margin_agents.pool.logprobs import tokens_from
from margin_agents.pool.params import LOCAL_SAMPLING, SAMPLING
from margin_agents.pool.prices import cost_in
from margin_agents.pool.task import OnText, Task
from margin_agents.pool.tools import ToolTurns, forced_tool, tool_call, with_portable_ids

_FIELD_NAMES = {"max_tokens": ("max_tokens", "num_predict", "max_output_tokens", "max_new_tokens")}
_LOGPROBS = ("logprobs", "top_logprobs")
_FINISH_KEYS = ("finish_reason", "stop_reason", "done_reason", "stopReason")
_SAY_WHEN_DONE = (
    "openai",
    "azure",
    "anthropic",
    "ollama",
    "groq",
    "mistral",
    "deepseek",
    "xai",
    "openrouter",
)
"""Their streams end with a finish reason. Others are held to that once they have sent one."""


@contextmanager
def outside_the_run() -> Iterator[None]:
    """Agents and verifiers may call chat models, which LangGraph would stream to the user as child runs."""
    token = var_child_runnable_config.set(None)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


class LangChainBackend(Backend):
    bound_to_loop = True

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._turns: ToolTurns[AIMessage] = ToolTurns()
        self._says_when_done = False

    def model_names(self) -> tuple[str, str]:
        model = getattr(self.agent.model, "bound", self.agent.model)
        named = model._get_ls_params() if isinstance(model, BaseChatModel) else {}  # noqa: SLF001
        return str(named.get("ls_provider", "langchain")), str(named.get("ls_model_name") or self.agent.name)

    async def reply(self, task: Task) -> Reply:
        """A copy skips the model's validators, so it may be sent what the model would have left out."""
        stops = task.params.get("stop", ())
        while True:
            chunks: list[Any] = []
            try:
                message = await self._invoke(task, chunks)
                break
            except Exception as error:
                if any(chunk.text for chunk in chunks) or was_sent(error):
                    problem = CallError(f"the reply broke off: {type(error).__name__}: {error}")
                    problem.billed = True
                    raise problem from None
                status = 400 if isinstance(error, TypeError | ValueError) else status_of(error)
                if (other := asked_otherwise(task, status, str(error))) is None:
                    raise
                task = other
        reply = _read(message)
        if reply.tool_calls:
            self._turns.keep(task.messages, reply.tool_calls, message)
        if isinstance(message, AIMessageChunk) and chunks and not self._is_whole(message):
            reply = replace(reply, broken_off=ENDED_EARLY)
        return stopped(reply, stops)

    def _is_whole(self, message: AIMessageChunk) -> bool:
        about = message.response_metadata
        if any(map(about.get, _FINISH_KEYS)) or about.get("status") not in (None, "in_progress", "queued"):
            self._says_when_done = True
            return True
        return not (self._says_when_done or self.model_names()[0] in _SAY_WHEN_DONE)

    async def _invoke(self, task: Task, chunks: list[Any]) -> AIMessage:
        model, params = self._configured(task)
        messages = convert_to_messages(portable := with_portable_ids(task.messages, self.agent.name))
        if portable is task.messages:  # Its own turns go back whole, with any reasoning and signatures.
            messages = [self._turns.of(portable, index) or turn for index, turn in enumerate(messages)]
        with outside_the_run():
            if _only_blocks(self.agent.model):
                message = await call_function(lambda: model.invoke(messages, **params))
            elif task.on_text:
                message = await _streamed(model.astream(messages, **params), task.on_text, chunks)
            else:
                message = await model.ainvoke(messages, **params)
        return message if isinstance(message, AIMessage) else AIMessage(message)

    def _configured(self, task: Task) -> tuple[Any, dict[str, Any]]:
        """Copy the model with these parameters set and no cache. Also return those left for the call."""
        model, params = self.agent.model, {**task.params, **self.agent.extra.get_secret_value()}
        if isinstance(model, RunnableBinding) and isinstance(model.bound, BaseChatModel):
            params = {**model.kwargs, **params}
            model = model.bound
        if isinstance(model, BaseChatModel):
            if task.wished_format and "format" in type(model).model_fields:
                params.setdefault("response_format", task.wished_format)
            model = model.model_copy(update={"cache": False, **_take_fields(model, params, self.agent)})
        if "logprobs" in task.params:  # They are asked for only through fields.
            params = {name: value for name, value in params.items() if name not in _LOGPROBS}
        if "tools" not in task.params:
            return model, params
        choice = forced_tool(params) or params.get("tool_choice")
        params.pop("tool_choice", None)
        options = {"tool_choice": "any" if choice == "required" else choice} if choice else {}
        if "parallel_tool_calls" in params and "ollama" not in type(model).__name__.lower():
            options["parallel_tool_calls"] = params["parallel_tool_calls"]
        params.pop("parallel_tool_calls", None)
        try:
            return model.bind_tools(params.pop("tools"), **options), params
        except (NotImplementedError, AttributeError):
            raise CallError(NO_TOOLS, "rejected") from None


async def _streamed(chunks: AsyncIterator[Any], on_text: OnText, gathered: list[Any]) -> AIMessage:
    async for chunk in chunks:
        gathered.append(AIMessageChunk(content=chunk) if isinstance(chunk, str) else chunk)
        on_text(str(gathered[-1].text))
    first, *rest = gathered or [AIMessage("")]
    message = cast(AIMessage, first + rest if rest else first)
    # Adding chunks joins their texts, so a finish reason that is sent twice would be "stopstop".
    for chunk in gathered:
        words = {key: word for key, word in chunk.response_metadata.items() if word and isinstance(word, str)}
        message.response_metadata.update(words)
    return message


def _take_fields(model: BaseChatModel, params: dict[str, Any], agent: Agent) -> dict[str, Any]:
    """Move parameters from `params` to the model's own fields: not every class takes them per call."""
    fields, update = type(model).model_fields, {}
    if agent.calls > 1 and "temperature" not in agent.params and getattr(model, "temperature", None):
        params.pop("temperature", None)  # The model is sampled at its own temperature.
    for name in (*SAMPLING, *LOCAL_SAMPLING, "max_tokens"):
        field = next((field for field in _FIELD_NAMES.get(name, [name]) if field in fields), None)
        if name in params and field and not (name == "seed" and getattr(model, "use_responses_api", False)):
            update[field] = params.pop(name)
    update |= {name: params.pop(name) for name in _LOGPROBS if name in params and name in fields}
    # A model without a field for these may refuse them.
    params.pop("seed", None)
    if agent.calls > 1 and "temperature" not in agent.params:
        params.pop("temperature", None)
    if "format" in fields and (wanted := params.pop("response_format", None)):  # Ollama's name for it
        update["format"] = ollama_format(wanted)
    return update


def _only_blocks(model: object) -> bool:
    """LangChain would run such a model on the loop's default executor, which LiteLLM needs."""
    return getattr(type(model), "_agenerate", None) is BaseChatModel._agenerate  # noqa: SLF001


def _read(message: AIMessage) -> Reply:
    about = message.response_metadata
    fields = ending_of_response(about, *map(about.get, _FINISH_KEYS))
    blocks = (block for block in message.content if isinstance(block, dict))
    refusals = (block.get("refusal") for block in blocks if block.get("type") == "refusal")
    if refusal := message.additional_kwargs.get("refusal") or next(refusals, None):
        fields["refusal"] = refusal
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]  # An invalid one counts as wrong.
    usage, logprobs = message.usage_metadata, about.get("logprobs")
    return Reply(
        text=str(message.text),
        tool_calls=[tool_call(call["name"] or "", call["args"], call["id"]) for call in calls],
        **fields,
        model=about.get("model_name") or about.get("model"),
        tokens=tokens_from(logprobs.get("content") if isinstance(logprobs, dict) else logprobs),
        input_tokens=usage["input_tokens"] if usage else None,
        output_tokens=usage["output_tokens"] if usage else None,
        **cost_in({**about, **(about.get("token_usage") or {})}),
    )
