"""A model on an Ollama server as a back end: LiteLLM makes the calls, and the host gives the turns."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.pool.agent import OLLAMA, Agent
from margin_agents.pool.attachments import attachments_in
from margin_agents.pool.backends.base import Call, CallError, Reply, fingerprint
from margin_agents.pool.backends.keys import NO_KEY, foreign_address, is_own_address
from margin_agents.pool.backends.litellm import LiteLLMBackend, load_litellm
from margin_agents.pool.backends.litellm_errors import ProviderError
from margin_agents.pool.backends.ollama_host import Description, host_at
from margin_agents.pool.logprobs import tokens_from
from margin_agents.pool.tools import forced_tool

_OPTIONS = ("temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty")
_BESIDE_OPTIONS = ("keep_alive", "think", "extra_headers")
_LOADED_FIRST_SECONDS = 0.02
_WATCH_SECONDS = 0.25


class OllamaBackend(LiteLLMBackend):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._model: str = agent.model.removeprefix(OLLAMA)
        self._key = agent.api_key.get_secret_value() if agent.api_key else None
        self._client: Any = None
        self._description = Description()
        self._described: str | None = None
        self._missing = f"Ollama has no model {self._model!r}. Run: ollama pull {self._model}"

    def _set_up(self) -> Any:
        litellm = load_litellm()
        self._host = host_at(self.agent.api_base)
        may_leak = not self._key and os.getenv("OLLAMA_API_KEY") and self._host is not host_at()
        if may_leak and not is_own_address(self._host.address, "ollama"):
            self._key, self._key_advice = NO_KEY, foreign_address("OLLAMA_API_BASE")
        # For a model that it doesn't know, LiteLLM would ask the server, and block the loop meanwhile.
        entry = {"litellm_provider": "ollama_chat", "mode": "chat"}
        free = {"input_cost_per_token": 0.0, "output_cost_per_token": 0.0}
        litellm.model_cost.setdefault(self.agent.model, {**entry, **free})
        if self.agent.confidence == "logprob":
            from margin_agents.pool.backends.ollama_client import KeepingClient

            self._client = KeepingClient()
        return litellm

    async def prepare(self) -> None:
        await super().prepare()
        host = self._host
        missing = host.models is not None and not host.find(self._model)
        if missing or host.is_stale():  # a missing model may just have been pulled
            await call_function(partial(host.refresh, self._key, force=missing))
        installed = host.find(self._model)
        if host.models is not None and not installed:
            raise CallError(self._missing)
        version = fingerprint(self.agent.version, installed.digest if installed else None, host.address)
        if version != self._described:
            self._description, self._described = (
                await call_function(host.describe, self._model, self._key),
                version,
            )
        self.version = version

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if not self._host.is_warm(self._model):  # lets the loaded models of the same ask reach the queue
            await asyncio.sleep(_LOADED_FIRST_SECONDS)
        async with self._host.hold(self._model):
            yield

    def advice_on_cut_off(self, params: dict[str, Any]) -> str:
        return (
            "Raise max_tokens" if "max_tokens" in params else "Its context is full. Raise the agent's num_ctx"
        )

    async def reply(self, call: Call) -> Reply:
        call = self._fitted(call)
        if self._host.is_placed(self._model):
            return await super().reply(call)
        watching = asyncio.create_task(self._watch_it_load())
        try:
            reply = await super().reply(call)
        finally:
            watching.cancel()
        await self._look()
        self._host.give_up_placing(self._model)
        return reply

    def _fitted(self, call: Call) -> Call:
        system, capabilities = self._description
        types = {part.get("type") for part in attachments_in(call.messages)}
        if types - {"image_url"} or (types and capabilities and "vision" not in capabilities):
            raise CallError("this model can't be sent the attachment", "rejected")
        # Ollama applies a Modelfile's SYSTEM only if the first message is none, and ours would displace it.
        first, *rest = call.messages
        if system and first["role"] == "system" and not call.has_own_system:
            return replace(call, messages=[{**first, "content": f"{system}\n\n{first['content']}"}, *rest])
        return call

    async def _watch_it_load(self) -> None:
        """Once it shows on a GPU, the others needn't wait for its reply."""
        while not self._host.is_placed(self._model):
            await asyncio.sleep(_WATCH_SECONDS)
            await self._look()

    async def _look(self) -> None:
        with suppress(CallError):  # the call itself reports a server that has gone
            if not self._host.is_placed(self._model):
                await call_function(partial(self._host.refresh, self._key, force=True))

    def width(self) -> int:
        return 1  # the host counts turns as calls, and one sample leaves its prompt cached for the next

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return 0.0

    def arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        extra = dict(self.agent.extra.get_secret_value())
        arguments = {name: extra.pop(name) for name in _BESIDE_OPTIONS if name in extra}
        arguments |= {
            name: params[name] for name in ("response_format", "reasoning_effort") if name in params
        }
        # Ollama knows no tool_choice, so the model sees only the tools that it may call.
        if "tools" in params and params.get("tool_choice") != "none":
            forced = forced_tool(params)
            arguments["tools"] = [t for t in params["tools"] if not forced or t["function"]["name"] == forced]
        # These replace LiteLLM's options, which would turn frequency_penalty into repeat_penalty.
        options = {name: params.get(name) for name in _OPTIONS}
        options |= {"num_predict": params.get("max_tokens"), "num_ctx": self.agent.num_ctx, **extra}
        body = {
            "options": {name: value for name, value in options.items() if value is not None},
            "truncate": False,  # or a prompt that is too long is cut in silence
            "shift": False,
        }
        if params.get("logprobs"):
            body["logprobs"], arguments["client"] = True, self._client
        return {**arguments, "api_base": self._host.address, "api_key": self._key, "extra_body": body}

    def diagnose(self, error: Exception) -> ProviderError:
        if "not found" in str(error) and self._model in str(error):
            return ProviderError(self._missing, "unavailable")
        return super().diagnose(error)

    async def complete(self, call: Call, params: dict[str, Any]) -> Reply:
        if not params.get("logprobs"):
            return replace(await super().complete(call, params), cost=0.0)
        from margin_agents.pool.backends.ollama_client import body

        body.set(kept := bytearray())
        reply = await super().complete(call, params)
        entries = (
            one for line in kept.splitlines() if line for one in json.loads(line).get("logprobs") or ()
        )
        return replace(reply, cost=0.0, tokens=tokens_from(entries))
