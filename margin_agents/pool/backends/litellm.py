"""Any model that LiteLLM knows."""

import asyncio
import copy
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
from margin_agents.pool.backends.keys import NO_KEY, is_own_address, key_of, why_no_key
from margin_agents.pool.backends.litellm_errors import ProviderError, diagnose, retrying
from margin_agents.pool.backends.litellm_listing import Listing, listing_of
from margin_agents.pool.backends.litellm_replies import Stream, reasoning_in, reply_in, with_status
from margin_agents.pool.backends.refused import asked_otherwise
from margin_agents.pool.backends.schemas import forms_of
from margin_agents.pool.task import OnText, Task
from margin_agents.pool.tools import ToolTurns, with_portable_ids
from margin_agents.records import Message

_REPORT_COST = ("openrouter", "litellm_proxy", "azure", "azure_ai")
"""Azure's replies name the model behind a deployment, whose price LiteLLM then knows."""
_ABOUT_SCHEMA = re.compile(r"(?i)response_?format|schema|structured|grammar")
_SCHEMAS_REMEMBERED = 1000
_NEED_REASONING = ("deepseek", "moonshot")
_importing = threading.Lock()


@cache
def load_litellm() -> Any:
    """This takes seconds, so call it off the event loop."""
    with _importing:
        for name in ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"):
            os.environ.setdefault(name, "True")  # Otherwise LiteLLM fetches these lists from GitHub.
        # In its default mode LiteLLM loads any .env that it finds, which could send keys to a new address.
        with environment(LITELLM_MODE=os.getenv("LITELLM_MODE", "PRODUCTION")):
            import litellm
    litellm.suppress_debug_info = True  # Otherwise errors print a banner to stdout.
    return litellm


def _host_uses_litellm_here() -> bool:
    """Say whether the program makes its own LiteLLM calls on the running loop.

    If so, ours stay there: each change of loop destroys LiteLLM's logging task, with a warning.
    """
    module = sys.modules.get("litellm.litellm_core_utils.logging_worker")
    worker = getattr(module, "GLOBAL_LOGGING_WORKER", None)
    return getattr(worker, "_bound_loop", None) is asyncio.get_running_loop()


class LiteLLMBackend(Backend):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._litellm: Any = None
        self._listing = Listing()
        self._refused_forms: dict[int, int] = {}
        """For each schema's hash, the model has refused so many of its forms."""
        self._is_warm = False
        self._key_advice: str | None = None
        """If no key from the environment may be sent, this says how to give one."""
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
        self._listing = listing_of(agent, litellm)
        self.decides |= self._listing.decides
        provider = self._listing.provider
        prefix = provider.upper()
        address = agent.api_base or os.getenv(f"{prefix}_BASE_URL") or os.getenv(f"{prefix}_API_BASE")
        self.version = version_of(agent, address)
        self.reports_cost = provider in _REPORT_COST or is_own_address(address or "", "openrouter")
        self._key_advice = why_no_key(agent, provider, litellm)
        return litellm

    def model_names(self) -> tuple[str, str]:
        listing = self._listing
        return (listing.provider, listing.model) if listing.provider else super().model_names()

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        tokens = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
        try:
            return sum(self._litellm.cost_per_token(self.agent.model, **tokens)) or None
        except Exception:  # LiteLLM raises a bare one for a model that has no price.
            return None

    async def reply(self, task: Task) -> Reply:
        if "tools" in task.params and not self._listing.takes_tools:
            raise CallError(NO_TOOLS, "rejected")
        attempt = partial(self._attempt, params={}) if self.decides else self._without_refused
        calling = retrying(self.agent.retries, task)(attempt, task)
        return await (calling if _host_uses_litellm_here() else in_background(calling))

    async def _without_refused(self, task: Task) -> Reply:
        """Models refuse parameters that are listed as supported, or some of their values."""
        stops, wished = task.params.get("stop", ()), task.wished_format
        forms, key = [], hash(str(wished))
        if wished and self._listing.takes_schema and "response_format" not in task.params:
            forms = forms_of(wished, follows_references=self._listing.follows_references)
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
        """Return what `acompletion` gets beside the messages."""
        agent = self.agent
        key = NO_KEY if self._key_advice else key_of(agent, self._listing.provider)
        # llama.cpp knows this name, and vLLM the other. Each ignores the rest.
        if "repeat_penalty" in params:
            params = params | {"repetition_penalty": params["repeat_penalty"]}
        return {
            **params,
            "api_base": agent.api_base,
            "api_key": key,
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
            if any(pieces):  # What was shown can't be taken back, so there is no second try.
                detail = error if isinstance(error, ConnectionError) else problem
                problem = ProviderError(f"the reply broke off: {detail}", "unavailable")
            problem.billed = bool(pieces) or was_sent(error) or problem.cause == "unreadable"
        raise problem  # Raised out here, it is not chained to the raw error, which may hold a key.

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
            needed = reasoning if self._listing.provider in _NEED_REASONING else _signed(reasoning)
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
        if self._listing.uses_responses:  # Only LiteLLM's log of the call has the body of the reply.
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
