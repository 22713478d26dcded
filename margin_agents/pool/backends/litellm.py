"""Any model that LiteLLM knows."""

import asyncio
import copy
import difflib
import os
import re
import sys
import threading
import uuid
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import Any

from margin_agents._util.batches import Batches
from margin_agents._util.environment import environment
from margin_agents._util.threads import call_function, in_background
from margin_agents.pool.agent import Agent
from margin_agents.pool.attachments import attachments_in, dropped
from margin_agents.pool.backends.base import (
    NO_TOOLS,
    Backend,
    CallError,
    Reply,
    questionnaire_of,
    stopped,
    version_of,
)
from margin_agents.pool.backends.causes import was_sent
from margin_agents.pool.backends.decisions import images_in, reply_of
from margin_agents.pool.backends.keys import NO_KEY, foreign_address, is_own_address
from margin_agents.pool.backends.litellm_errors import ProviderError, diagnose, retrying
from margin_agents.pool.backends.litellm_replies import Stream, reasoning_in, reply_in, with_status
from margin_agents.pool.backends.refused import asked_otherwise
from margin_agents.pool.backends.schemas import forms_of
from margin_agents.pool.logprobs import asking_for_logprobs
from margin_agents.pool.task import OnText, Task
from margin_agents.pool.tools import ToolTurns, with_portable_ids
from margin_agents.records import Message

_REPORT_COST = ("openrouter", "litellm_proxy", "azure", "azure_ai")
"""Azure's replies name the model behind a deployment, whose price LiteLLM then knows."""
_ABOUT_SCHEMA = re.compile(r"(?i)response_?format|schema|structured|grammar")
_SCHEMAS_REMEMBERED = 1000
_DECISION_MODES = ("decisions", "evaluation")
_NEED_REASONING = ("deepseek", "moonshot")
_SIGNED = ("bedrock", "sagemaker", "sagemaker_chat")
"""Their requests carry a signature, and no key."""
_importing = threading.Lock()


@cache
def load_litellm() -> Any:
    """Takes seconds, so call it off the event loop."""
    with _importing:
        for name in ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"):
            os.environ.setdefault(name, "True")  # or LiteLLM fetches these lists from GitHub
        # In its default mode LiteLLM loads any .env that it finds, which could send keys to a new address.
        with environment(LITELLM_MODE=os.getenv("LITELLM_MODE", "PRODUCTION")):
            import litellm
    litellm.suppress_debug_info = True  # or errors print a banner to stdout
    return litellm


def _host_uses_litellm_here() -> bool:
    """Whether the program makes its own LiteLLM calls on the running loop.

    If so, ours stay there: each change of loop destroys LiteLLM's logging task, with a warning.
    """
    module = sys.modules.get("litellm.litellm_core_utils.logging_worker")
    worker = getattr(module, "GLOBAL_LOGGING_WORKER", None)
    return getattr(worker, "_bound_loop", None) is asyncio.get_running_loop()


def _provider_advice(model: str, providers: list[str]) -> str:
    prefix, _, rest = model.partition("/")
    if rest and (close := difflib.get_close_matches(prefix, providers, n=1, cutoff=0.8)):
        return f"Did you mean '{close[0]}/{rest}'?"
    return f"Put one in front, as in 'ollama_chat/{model}' or 'openai/{model}'"


class LiteLLMBackend(Backend):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._litellm: Any = None
        self._takes_tools = self._takes_schema = True
        self._follows_references, self._uses_responses = True, False
        self._refused_forms: dict[int, int] = {}
        """By a schema's hash, how many of its forms the model has refused."""
        self._names: tuple[str, str] | None = None
        self._is_warm = False
        self._key_advice: str | None = None
        """Set if no key from the environment may be sent. It says how to give one."""
        self._provider = ""
        self._turns: ToolTurns[dict[str, Any]] = ToolTurns()
        # Or a burst of first asks would start a thread each.
        self._setting_up: Batches[None, Any] = Batches(lambda *_: call_function(self._set_up))

    async def load(self) -> None:
        if self._litellm is None:
            self._litellm = await self._setting_up.join(self.agent.name, None)

    async def identify(self) -> None:
        await self.load()

    async def warm_up(self) -> None:
        await self.load()
        # LiteLLM's first call imports for another second or two. This one goes nowhere.
        if not (self._is_warm or self.decides):
            self._is_warm, messages = True, [{"role": "user", "content": "?"}]
            await in_background(
                self._litellm.acompletion(self.agent.model, messages, mock_response="?", **{"no-log": True})
            )

    def _set_up(self) -> Any:
        litellm, agent = load_litellm(), self.agent
        try:
            model, provider, _, _ = litellm.get_llm_provider(agent.model, api_base=agent.api_base)
        except litellm.BadRequestError:
            advice = _provider_advice(
                agent.model, [str(getattr(p, "value", p)) for p in litellm.provider_list]
            )
            raise CallError(f"LiteLLM knows no provider for {agent.model!r}. {advice}") from None
        self._provider = provider
        self._names = provider, model
        takes = litellm.get_supported_openai_params(model, provider) or ["tools", "response_format"]
        self._takes_tools = "tools" in takes
        # LiteLLM lists no deployment and few models of a gateway. One that refuses a schema is asked without.
        entry = litellm.model_cost.get(f"{provider}/{model}") or litellm.model_cost.get(model, {})
        is_listed = f"{provider}/{model}" in litellm.model_cost or entry.get("litellm_provider") == provider
        self.decides |= is_listed and entry.get("mode") in _DECISION_MODES
        self._takes_schema = litellm.supports_response_schema(model, provider) or (
            not is_listed and "response_format" in takes
        )
        listed = litellm.model_cost.get(f"{provider}/{model}") or litellm.model_cost.get(model, {})
        self._uses_responses = "responses/" in agent.model or listed.get("mode") == "responses"
        # For Claude, LiteLLM may rewrite a reference so that it leads nowhere.
        self._follows_references = provider != "anthropic" and "claude" not in model
        prefix = provider.upper()
        address = agent.api_base or os.getenv(f"{prefix}_BASE_URL") or os.getenv(f"{prefix}_API_BASE")
        self.version = version_of(agent, address)
        self.reports_cost = provider in _REPORT_COST or is_own_address(address or "", "openrouter")
        self._key_advice = self._why_no_key(litellm)
        return litellm

    def model_names(self) -> tuple[str, str]:
        return self._names or super().model_names()

    def _why_no_key(self, litellm: Any) -> str | None:
        agent, provider, extra = self.agent, self._provider, self.agent.extra.get_secret_value()
        if agent.api_key or extra.get("api_key"):
            return None
        if provider in _SIGNED and not os.getenv("AWS_BEARER_TOKEN_BEDROCK"):
            return None
        _, _, own_key, default = litellm.get_llm_provider(agent.model, custom_llm_provider=provider)
        address, prefix = extra.get("base_url") or extra.get("api_base") or agent.api_base, provider.upper()
        if address and not is_own_address(address, provider, default):
            return foreign_address(f"{prefix}_BASE_URL" if provider == "openai" else f"{prefix}_API_BASE")
        # For many a provider that has no key of its own, LiteLLM would send OpenAI's.
        may_borrow = provider in litellm.openai_compatible_providers and not provider.startswith("azure")
        if may_borrow and os.getenv("OPENAI_API_KEY") and not (own_key or os.getenv(f"{prefix}_API_KEY")):
            return f"Set {prefix}_API_KEY, or give the agent an api_key."
        return None

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        tokens = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
        try:
            return sum(self._litellm.cost_per_token(self.agent.model, **tokens)) or None
        except Exception:  # what LiteLLM raises for a model that has no price
            return None

    async def reply(self, task: Task) -> Reply:
        if "tools" in task.params and not self._takes_tools:
            raise CallError(NO_TOOLS, "rejected")
        if self.agent.confidence == "logprob":
            task = replace(task, params=task.params | asking_for_logprobs(task.request.kind))
        attempt = partial(self._attempt, params={}) if self.decides else self._without_refused
        calling = retrying(self.agent.retries, task)(attempt, task)
        return await (calling if _host_uses_litellm_here() else in_background(calling))

    async def _without_refused(self, task: Task) -> Reply:
        """Models refuse parameters that are listed as supported, or some of their values."""
        stops, wished = task.params.get("stop", ()), task.wished_format
        forms, key = [], hash(str(wished))
        if wished and self._takes_schema and "response_format" not in task.params:
            forms = forms_of(wished, follows_references=self._follows_references)
        refused = self._refused_forms.get(key, 0)
        while True:
            extra = {"response_format": forms[refused]} if refused < len(forms) else {}
            try:
                reply = await self._attempt(task, task.params | extra)
                break
            except ProviderError as error:
                # Providers have too many words for a schema that they can't take.
                may_be_schema = error.cause == "rejected" or _ABOUT_SCHEMA.search(str(error))
                if other := asked_otherwise(task, error.status, str(error)):
                    task = other
                elif extra and error.status and may_be_schema:
                    refused += 1
                else:
                    raise
        if forms and refused:
            if len(self._refused_forms) >= _SCHEMAS_REMEMBERED:
                self._refused_forms.clear()
            self._refused_forms[key] = refused
        return stopped(reply, stops)

    def arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """What `acompletion` gets beside the messages."""
        agent = self.agent
        if agent.api_key:
            key = agent.api_key.get_secret_value()
        elif self._key_advice:
            key = NO_KEY
        else:  # LiteLLM finds a clean key by itself, but would send a newline along
            found = os.getenv(f"{self._provider.upper()}_API_KEY", "")
            key = found.strip() if found != found.strip() else ""
        # llama.cpp knows this name, and vLLM the other. Each ignores the rest.
        if "repeat_penalty" in params:
            params = params | {"repetition_penalty": params["repeat_penalty"]}
        return {
            **params,
            "api_base": agent.api_base,
            "api_key": key or None,
            **agent.extra.get_secret_value(),
        }

    async def _attempt(self, task: Task, params: dict[str, Any]) -> Reply:
        pieces: list[str] = []

        def show(piece: str) -> None:
            pieces.append(piece)
            if piece and task.on_text:
                task.on_text(piece)

        try:
            return await (
                self.decide(task) if self.decides else self.complete(task, params, task.on_text and show)
            )
        except CallError:
            raise
        except Exception as error:
            problem = self.diagnose(error)
            if any(pieces):  # what was shown can't be taken back, so there is no second try
                detail = error if isinstance(error, ConnectionError) else problem
                problem = ProviderError(f"the reply broke off: {detail}", "unavailable")
            problem.billed = bool(pieces) or was_sent(error) or problem.cause == "unreadable"
        raise problem  # out here, so that the raw error, which may hold a key, is not chained to it

    async def decide(self, task: Task) -> Reply:
        """Make one request to a decision model. LiteLLM converts it for a provider of the other protocol."""
        questionnaire = questionnaire_of(task)
        if (images := images_in(questionnaire)) and self._litellm.drop_params:
            raise CallError("with litellm.drop_params set, the model might never see the image", "rejected")
        response = await self._litellm.asystemone(
            model=self.agent.model, **questionnaire.as_sent(), images=images or None, **self._settings({})
        )
        return reply_of(response.model_dump(), response.hidden_params.get("response_cost"))

    def _settings(self, params: dict[str, Any]) -> dict[str, Any]:
        return {
            **self.arguments(params),
            "max_retries": 0,
            "num_retries": 0,
            "caching": False,
            "cache": {"no-cache": True, "no-store": True},
            # Our deadline ends the call. This never varies, since LiteLLM keeps a client for each value.
            "timeout": self.agent.timeout + 1,
        }

    async def complete(self, task: Task, params: dict[str, Any], show: OnText | None, **more: Any) -> Reply:
        """Make one request. With `show` it is streamed, and that gets each part's text, even if empty."""
        settings = {"drop_params": True, **self._settings(params), **more}
        messages = self._history(task.messages)
        if show and not attachments_in(task.messages):
            reply, reasoning = await self._stream(messages, settings, show)
        else:
            reply, reasoning = await self._whole(messages, settings, task.messages)
        if reply.tool_calls and reasoning:
            needed = reasoning if self._provider in _NEED_REASONING else _signed(reasoning)
            self._turns.keep(task.messages, reply.tool_calls, needed)
        return reply

    def _history(self, given: list[Message]) -> list[Message]:
        # While it thinks, DeepSeek refuses a tool call without reasoning, though another agent made it.
        default = {"reasoning_content": " "} if "deepseek" in self.agent.model.partition("/")[0] else {}
        messages = with_portable_ids(given, self.agent.model)
        return [
            (default | message | (self._turns.of(given, index) or {}))
            if message.get("tool_calls")
            else copy.deepcopy(message)
            for index, message in enumerate(messages)
        ]

    async def _whole(
        self, messages: list[Message], settings: dict[str, Any], asked: list[Message]
    ) -> tuple[Reply, dict[str, Any]]:
        utils, log = self._litellm.utils, None
        bodies: list[object] = []
        if attachments_in(asked):
            settings["logger_fn"] = lambda details: bodies.append(
                details["additional_args"]["complete_input_dict"]
            )
        settings |= {"model": self.agent.model, "messages": messages}
        if self._uses_responses:  # Only LiteLLM's log of the call has the body of the reply.
            settings["litellm_call_id"] = str(uuid.uuid4())
            log, settings = utils.function_setup("acompletion", utils.Rules(), datetime.now(), **settings)
            settings["litellm_logging_obj"] = log
        response = await self._litellm.acompletion(**settings)
        reply = reply_in(response, getattr(response, "usage", None))
        if log:
            reply = with_status(reply, log.model_call_details.get("original_response"))
        if bodies:
            reply = replace(reply, unseen=dropped(asked, bodies[0]))
        return reply, reasoning_in(response) if reply.tool_calls else {}

    async def _stream(
        self, messages: list[Message], settings: dict[str, Any], show: OnText
    ) -> tuple[Reply, dict[str, Any]]:
        settings = {**settings, "stream": True, "stream_options": {"include_usage": True}}
        async with aclosing(
            await self._litellm.acompletion(self.agent.model, messages, **settings)
        ) as chunks:
            stream = self.watched(chunks)
            async for chunk in chunks:
                stream.chunks.append(chunk)
                show("".join(choice.delta.content or "" for choice in chunk.choices))
        stream.check_whole()
        reply, reasoning = stream.read(self._litellm.stream_chunk_builder(stream.chunks, messages))
        if reply.cost is None:
            reply = replace(reply, cost=self.price(reply.input_tokens or 0, reply.output_tokens or 0))
        return reply, reasoning

    def watched(self, chunks: Any) -> Stream:
        return Stream(chunks)

    def diagnose(self, error: Exception) -> ProviderError:
        problem = diagnose(error, self.agent, self._litellm)
        if self._key_advice and problem.cause == "access":
            message = f"the call was refused, and had no API key. {self._key_advice}"
            # A 403 may be about a parameter, for which the server's own words are needed.
            return ProviderError(
                f"{message} {problem}" if problem.status else message, "access", problem.status
            )
        return problem


def _signed(reasoning: dict[str, Any]) -> dict[str, Any]:
    """Some providers, such as Groq, refuse their own plain reasoning in a request."""
    return {name: value for name, value in reasoning.items() if name != "reasoning_content"}
