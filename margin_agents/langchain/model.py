"""ChatMargin: a pool behind LangChain's chat model interface."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import Any, Literal, Self, Unpack

from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel, LanguageModelInput, ModelProfile
from langchain_core.messages import LC_ID_PREFIX, AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ConfigDict, Field, ValidationError

from margin_agents._util.options import completed
from margin_agents._util.threads import iterate_sync, run_sync
from margin_agents.answers import Kind
from margin_agents.answers.schema.toolbox import Compare, Toolbox
from margin_agents.chat import Completion, complete, stream
from margin_agents.errors import AbstainedError, InputError, NoAnswerError, UnknownDecisionError
from margin_agents.feedback.teaching import FeedbackOptions
from margin_agents.langchain import structured
from margin_agents.langchain.config import ENTRIES, configured, passing_on_config, take_entries
from margin_agents.langchain.errors import for_langchain
from margin_agents.langchain.messages import MODEL_NAME, chunks_of, message_of, task_of
from margin_agents.langchain.options import fields_from, params_from, profile_of
from margin_agents.langchain.steps import Step, register
from margin_agents.pool import PARAMS, Agent
from margin_agents.pool.agent import Model
from margin_agents.pool.backends.langchain import outside_the_run
from margin_agents.pool.params import TOOL_PARAMS, check_params
from margin_agents.records import Message, explain
from margin_agents.router import Router
from margin_agents.router.inputs import kind_for
from margin_agents.router.options import DecideOptions, Listener

Stop = list[str] | None


class ChatMargin(BaseChatModel):
    """This LangChain chat model asks a pool, and returns the message of the agent that wins the vote.

    Beside its own fields it takes the options of `Router`, and model parameters such as `temperature`. It
    hands `timeout`, `max_retries`, `api_key` and `base_url` to its agents. See docs/langchain.md.

    >>> llm = ChatMargin([Agent(lambda messages: "Hello!\\nConfidence: 90%", name="greeter")])
    >>> message = llm.invoke("Hi")
    >>> message.content
    'Hello!'
    >>> llm.feedback(message.response_metadata["margin"]["id"], correct=True)
    1
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    router: Router = Field(exclude=True, repr=False)
    """This holds the pool and the store, and every copy of the model shares it. You can pass an existing one
    in place of `agents`.
    """
    kind: str | Kind = "open"
    """This is the kind of answer. Under a short kind, the message reads like `Answer: 391`."""
    scope: str | None = None
    """This names work that is learned separately."""
    on_abstain: Literal["raise", "return"] = "raise"
    """When the pool abstains, `"raise"` raises `AbstainedError`, and `"return"` returns the message."""
    temperature: float | None = None
    max_tokens: int | None = None
    stop: list[str] | str | None = None
    model_kwargs: dict[str, Any] = Field(default_factory=dict)
    streaming: bool | None = None
    cache: BaseCache | bool | None = Field(default=False, exclude=True)
    """The cache is off whatever the global setting, because a hit would repeat a decision's id."""
    _step: Step | None = None

    def __init__(self, agents: Sequence[Agent | Model] = (), **options: Any) -> None:
        try:
            super().__init__(**fields_from(agents, options, type(self).model_fields))
        except ValidationError as error:
            raise InputError(f"Bad option for ChatMargin ({explain(error)}).") from None
        check_params(self._params({}))
        completed(DecideOptions, {"scope": self.scope})
        kind_for(self.kind, verified=False)
        register(self.router)

    @property
    def agents(self) -> tuple[Agent, ...]:
        return self.router.agents

    @property
    def model_name(self) -> str:
        return MODEL_NAME

    def feedback(self, decision_id: str | None = None, **given: Unpack[FeedbackOptions]) -> int:
        """Call `Router.feedback` with the id in `response_metadata["margin"]`, or with a run's key."""
        return self.router.feedback(_checked_id(decision_id), **given)

    async def afeedback(self, decision_id: str | None = None, **given: Unpack[FeedbackOptions]) -> int:
        """Give feedback from async code."""
        return await self.router.afeedback(_checked_id(decision_id), **given)

    def for_step(self, step: Step) -> Self:
        """Make the copy that `MarginMiddleware` hands to an agent for one model call."""
        copy = self.model_copy()
        copy._step = step  # noqa: SLF001
        return copy

    def bind(self, **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:  # type: ignore[override]
        """An agent binds its model for its own call. Middleware calls it bare, or for structured output."""
        if self._step and "ls_structured_output_format" not in kwargs:
            kwargs["margin_step"] = self._step
        return super().bind(**kwargs)

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: dict[str, Any] | str | bool | None = None,
        strict: bool | None = None,
        compare: Compare | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Offer tools. Agents vote on the calls, and one agent's whole message is returned.

        `compare` maps a tool's name to the only arguments that count. See docs/langchain.md#tool-calls.
        """
        converted = [convert_to_openai_tool(tool, strict=strict) for tool in tools]
        if compare is not None:
            kwargs["margin_compare"] = Toolbox.of(converted, compare).compare
        return self.bind(**params_from({"tools": converted, "tool_choice": tool_choice}), **kwargs)

    def with_structured_output(
        self,
        schema: dict[str, Any] | type | None = None,
        *,
        method: structured.Method = "json_schema",
        include_raw: bool = False,
        strict: bool | None = None,
        compare: Sequence[str] | None = None,
        per_field: bool = False,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """Have the agents vote on a value that fits the schema.

        `compare` names the only fields that count, and `per_field` holds a vote on each field.
        """
        model = self.bind(
            **{**kwargs, **structured.arguments_for(schema, method, strict, compare, per_field)},
            ls_structured_output_format={"kwargs": {"method": method, "strict": strict}, "schema": schema},
        )
        return model | structured.parser_for(schema, method, include_raw=include_raw)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        return await super().ainvoke(input, config, **configured(config) | kwargs)

    invoke = passing_on_config(BaseChatModel.invoke)
    stream = passing_on_config(BaseChatModel.stream)
    astream = passing_on_config(BaseChatModel.astream)
    stream_events = passing_on_config(BaseChatModel.stream_events)
    astream_events = passing_on_config(BaseChatModel.astream_events)

    def _generate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return run_sync(self._agenerate(messages, stop, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        completion = await self._complete(messages, {"stop": stop, **kwargs})
        info = {"finish_reason": completion.finish_reason}
        return ChatResult(generations=[ChatGeneration(message=message_of(completion), generation_info=info)])

    def _stream(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        with closing(
            iterate_sync(stream(partial(self._complete, messages, {"stop": stop, **kwargs})))
        ) as parts:
            for part in parts:
                yield from chunks_of(part)

    async def _astream(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async with aclosing(stream(partial(self._complete, messages, {"stop": stop, **kwargs}))) as parts:
            async for part in parts:
                for chunk in chunks_of(part):
                    yield chunk

    async def _complete(
        self, messages: list[BaseMessage], arguments: dict[str, Any], listener: Listener | None = None
    ) -> Completion:
        options: dict[str, Any] = {"kind": self.kind, "scope": self.scope, **take_entries(arguments)}
        options["listener"] = listener
        step: Step | None = arguments.pop("margin_step", None)
        task, params = task_of(messages), self._params(arguments)
        if step:
            options |= step.options(params.get("tools", ()))
        try:
            with outside_the_run():
                completion = await self._ask(task, params, options)
        except NoAnswerError as error:
            raise for_langchain(error) from None
        if step:
            step.router, step.decision = self.router, completion.decision
        if completion.decision and completion.decision.abstained and self.on_abstain == "raise":
            raise AbstainedError(completion.decision)
        return completion

    async def _ask(self, task: list[Message], params: dict[str, Any], options: dict[str, Any]) -> Completion:
        """Where structured output forces a call that no agent makes, ask again for plain JSON."""
        fallback = getattr(options["kind"], "without_tools", None)
        try:
            return await complete(self.router, task, params, **options)
        except NoAnswerError as error:
            if not (fallback and structured.lacks_tools(error)):
                raise
        params = {name: value for name, value in params.items() if name not in TOOL_PARAMS}
        options["kind"] = fallback
        return await complete(self.router, task, params, **options)

    def _params(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        fields = {"temperature": self.temperature, "max_tokens": self.max_tokens, "stop": self.stop}
        return params_from(self.model_kwargs) | params_from(fields) | params_from(arguments)

    def get_num_tokens(self, text: str) -> int:
        """This is an estimate, since each agent has its own tokenizer. LangChain would download GPT-2's."""
        return super().get_num_tokens(text) if self.custom_get_token_ids else math.ceil(len(text) / 4)

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        if self.custom_get_token_ids:
            return super().get_num_tokens_from_messages(messages, tools)
        return count_tokens_approximately(messages, tools=list(tools or ()))

    @property
    def _llm_type(self) -> str:
        return MODEL_NAME

    @property
    def _identifying_params(self) -> dict[str, Any]:
        kind = self.kind if isinstance(self.kind, str) else self.kind.name
        names = [agent.name for agent in self.agents]
        return {"agents": names, "kind": kind, "scope": self.scope, **self._params({})}

    def _get_invocation_params(self, stop: list[str] | None = None, **kwargs: Any) -> dict[str, Any]:
        """Callbacks see these before an unknown argument, which may be a key, is refused."""
        known = {name: value for name, value in kwargs.items() if name in PARAMS or name in ENTRIES}
        return super()._get_invocation_params(stop, **known)

    def _resolve_model_profile(self) -> ModelProfile:
        return profile_of(self.agents)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        for name in (update or {}).keys() - type(self).model_fields.keys():
            raise InputError(f"A copy shares its pool and can't change {name}. Make a new ChatMargin.")
        return super().model_copy(update=update, deep=deep)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        memo = {} if memo is None else memo
        memo[id(self.router)] = self.router
        return super().__deepcopy__(memo)

    def __repr_args__(self) -> Any:
        return [(name, value) for name, value in self._identifying_params.items() if value is not None]


def _checked_id(decision_id: str | None) -> str | None:
    if str(decision_id).startswith(LC_ID_PREFIX):
        raise UnknownDecisionError(
            "That is the message's id. Give message.response_metadata['margin']['id']."
        )
    return decision_id
