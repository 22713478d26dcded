"""Any model that LiteLLM knows."""

import asyncio
import copy
import difflib
import functools
import os
import sys
import threading
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from margin_agents._util.batches import Batches
from margin_agents._util.threads import call_function, in_background
from margin_agents.pool.agent import Agent
from margin_agents.pool.attachments import attachments_in, dropped
from margin_agents.pool.backends.base import NO_TOOLS, Backend, CallError, Reply, cut_at, fingerprint
from margin_agents.pool.backends.endings import ending
from margin_agents.pool.backends.keys import NO_KEY, foreign_address, is_own_address
from margin_agents.pool.backends.litellm_errors import ProviderError, diagnose, retrying
from margin_agents.pool.backends.refused import without_refused
from margin_agents.pool.logprobs import Token, tokens_from
from margin_agents.pool.task import OnText, Task
from margin_agents.pool.tools import ToolTurns, tool_call, with_portable_ids
from margin_agents.records import Message

_NEEDED_BACK = ("reasoning_content", "thinking_blocks", "reasoning_items")
_NEED_REASONING = ("deepseek", "moonshot")
_SIGNED = ("bedrock", "sagemaker", "sagemaker_chat")
"""Their requests carry a signature, and no key."""
_importing = threading.Lock()


@functools.cache
def load_litellm() -> Any:
    """Takes seconds, so call it off the event loop."""
    with _importing:
        for name in ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"):
            os.environ.setdefault(name, "True")  # or LiteLLM fetches these lists from GitHub
        # In its default mode LiteLLM loads any .env that it finds, which could send keys to a new address.
        mode_was_set = "LITELLM_MODE" in os.environ
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        try:
            import litellm
        finally:
            if not mode_was_set:
                del os.environ["LITELLM_MODE"]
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


def _tokens_of(choice: Any) -> list[Token]:
    found = getattr(choice, "logprobs", None)
    return tokens_from(dict(found).get("content") and map(dict, dict(found)["content"])) if found else []


class LiteLLMBackend(Backend):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._litellm: Any = None
        self._takes_tools = self._takes_schema = True
        self._is_warm = False
        self._key_advice: str | None = None
        """Set if no key from the environment may be sent. It says how to give one."""
        self._turns: ToolTurns[dict[str, Any]] = ToolTurns()
        # Or a burst of first asks would start a thread each.
        self._setting_up: Batches[None, Any] = Batches(lambda *_: call_function(self._set_up))

    async def load(self) -> None:
        if self._litellm is None:
            self._litellm = await self._setting_up.join(self.agent.name, None)

    async def warm_up(self) -> None:
        await self.load()
        if not self._is_warm:  # LiteLLM's first call imports for another second or two. This one goes nowhere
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
        self._provider: str = provider
        self._takes_tools = "tools" in (litellm.get_supported_openai_params(model, provider) or ["tools"])
        # LiteLLM lists no model of a server of one's own. If that refuses a schema, it is asked without.
        is_unlisted = not {model, agent.model} & litellm.model_cost.keys()
        self._takes_schema = litellm.supports_response_schema(model, provider) or (
            is_unlisted and provider in ("openai", "hosted_vllm")
        )
        prefix = provider.upper()
        address = agent.api_base or os.getenv(f"{prefix}_BASE_URL") or os.getenv(f"{prefix}_API_BASE")
        self.version = fingerprint(agent.version, address)
        self._key_advice = self._why_no_key(litellm)
        return litellm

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
            task = replace(task, params={**task.params, "logprobs": True})
        calling = retrying(self.agent.retries, task.deadline)(self._without_refused, task)
        return await (calling if _host_uses_litellm_here() else in_background(calling))

    async def _without_refused(self, task: Task) -> Reply:
        """Models refuse parameters that are listed as supported, or some of their values."""
        params, wished = task.params, self._takes_schema and "response_format" not in task.params
        extra = {"response_format": task.wished_format} if wished and task.wished_format else {}
        while True:
            try:
                reply = await self._attempt(task, params | extra)
            except ProviderError as error:
                if error.status not in (400, 422):
                    raise
                if (fewer := without_refused(params, str(error))) is not None:
                    params = fewer
                elif extra:  # providers have too many words for a schema that they can't take
                    extra = {}
                else:
                    raise
            else:
                return replace(reply, text=cut_at(reply.text, task.params.get("stop", ())))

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
        if (
            "repeat_penalty" in params
        ):  # llama.cpp knows this name, and vLLM the other. Each ignores the rest.
            params = params | {"repetition_penalty": params["repeat_penalty"]}
        return {
            **params,
            "api_base": agent.api_base,
            "api_key": key or None,
            **agent.extra.get_secret_value(),
        }

    async def _attempt(self, task: Task, params: dict[str, Any]) -> Reply:
        chunks: list[Any] = []
        try:
            return await self.complete(task, params, chunks)
        except CallError:
            raise
        except Exception as error:
            problem = self.diagnose(error)
            if chunks:  # what was shown can't be taken back, so there is no second try
                detail = error if isinstance(error, ConnectionError) else problem
                problem = ProviderError(f"the reply broke off: {detail}", "unavailable")
                problem.billed = True
        raise problem  # out here, so that the raw error, which may hold a key, is not chained to it

    async def complete(self, task: Task, params: dict[str, Any], chunks: list[Any]) -> Reply:
        """Make one request. The parts of a stream go into `chunks`, which tell if an error came midway."""
        settings = {
            "drop_params": True,
            **self.arguments(params),
            "max_retries": 0,
            "num_retries": 0,
            "caching": False,
            "cache": {"no-cache": True, "no-store": True},
            # Our deadline ends the call. This never varies, since LiteLLM keeps a client for each value.
            "timeout": self.agent.timeout + 1,
        }
        bodies: list[object] = []
        if attachments_in(task.messages):
            settings["logger_fn"] = lambda details: bodies.append(
                details["additional_args"]["complete_input_dict"]
            )
        elif task.on_text:
            return await self._stream(task.messages, settings, chunks, task.on_text)
        response = await self._litellm.acompletion(self.agent.model, self._history(task.messages), **settings)
        reply = self._read(response, task.messages)
        return replace(reply, unseen=dropped(task.messages, bodies[0])) if bodies else reply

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

    async def _stream(
        self, asked: list[Message], settings: dict[str, Any], chunks: list[Any], on_text: OnText
    ) -> Reply:
        messages = self._history(asked)
        settings = {**settings, "stream": True, "stream_options": {"include_usage": True}}
        async with aclosing(
            await self._litellm.acompletion(self.agent.model, messages, **settings)
        ) as stream:
            async for chunk in stream:
                chunks.append(chunk)
                for choice in chunk.choices:
                    if choice.delta.content:
                        on_text(choice.delta.content)
        # LiteLLM makes one up for the last chunk.
        if not (reason := stream.received_finish_reason or stream.intermittent_finish_reason):
            raise ConnectionError("the stream ended before the model did")
        if broken_off := ending(reason).get("broken_off"):
            raise ConnectionError(broken_off)
        reply = self._read(self._litellm.stream_chunk_builder(chunks, messages), asked)
        tokens = [token for chunk in chunks for choice in chunk.choices for token in _tokens_of(choice)]
        cost = reply.cost or self.price(reply.input_tokens or 0, reply.output_tokens or 0)
        return replace(reply, cost=cost, tokens=reply.tokens or tokens)

    def diagnose(self, error: Exception) -> ProviderError:
        if self._key_advice and getattr(error, "status_code", None) in (401, 403):
            return ProviderError(f"the call was refused, and had no API key. {self._key_advice}", "access")
        return diagnose(error, self.agent, self._litellm)

    def _read(self, response: Any, asked: list[Message]) -> Reply:
        usage = getattr(response, "usage", None)
        counted = usage is not None and usage.total_tokens  # LiteLLM writes zeros where a server gave none
        fields: dict[str, Any] = {
            "model": response.model,
            "input_tokens": usage.prompt_tokens if usage and counted else None,
            "output_tokens": usage.completion_tokens if usage and counted else None,
            "cost": response.hidden_params.get("response_cost") or None,
        }
        if not response.choices:
            return Reply(**fields)
        choice = response.choices[0]
        message = choice.message
        # LiteLLM calls any reason that it doesn't know "stop".
        native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
        fields |= ending(choice.finish_reason, native)
        if refusal := getattr(message, "refusal", None) or (message.provider_specific_fields or {}).get(
            "refusal"
        ):
            fields["refusal"] = refusal
        calls = [
            tool_call(call.function.name, call.function.arguments, call.id)
            for call in message.tool_calls or ()
        ]
        if calls and (
            needed := {name: value for name in _NEEDED_BACK if (value := getattr(message, name, None))}
        ):
            self._turns.keep(asked, calls, needed if self._provider in _NEED_REASONING else _signed(needed))
        return Reply(text=message.content or "", tool_calls=calls, tokens=_tokens_of(choice), **fields)


def _signed(reasoning: dict[str, Any]) -> dict[str, Any]:
    """Some providers, such as Groq, refuse their own plain reasoning in a request."""
    return {name: value for name, value in reasoning.items() if name != "reasoning_content"}
