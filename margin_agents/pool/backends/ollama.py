"""A model on an Ollama server, whose host gives the turns.

LiteLLM makes the calls, but drops log-probabilities. A call for those goes through Ollama's own package,
unless it has tools, whose nested schemas the package strips.
"""

import asyncio
import base64
import os
import urllib.request
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.pool.agent import OLLAMA, Agent
from margin_agents.pool.attachments import attachments_in
from margin_agents.pool.backends import ollama_api
from margin_agents.pool.backends.base import CallError, Reply, questionnaire_of, version_of
from margin_agents.pool.backends.decisions import reply_of
from margin_agents.pool.backends.endings import ENDED_EARLY, ending
from margin_agents.pool.backends.keys import NO_KEY, foreign_address, is_own_address
from margin_agents.pool.backends.litellm import LiteLLMBackend, load_litellm
from margin_agents.pool.backends.litellm_errors import ProviderError
from margin_agents.pool.backends.litellm_replies import Stream
from margin_agents.pool.backends.ollama_address import address_of
from margin_agents.pool.backends.ollama_host import Description, host_at
from margin_agents.pool.backends.schemas import ollama_format
from margin_agents.pool.logprobs import tokens_from
from margin_agents.pool.params import LOCAL_SAMPLING, SAMPLING
from margin_agents.pool.task import OnText, Task
from margin_agents.pool.tools import allowed_tools
from margin_agents.records import INSTRUCTING

_LOADED_FIRST_SECONDS = 0.02
_WATCH_SECONDS = 0.25


class OllamaBackend(LiteLLMBackend):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._model: str = agent.model.removeprefix(OLLAMA)
        self._key = agent.api_key.get_secret_value() if agent.api_key else None
        self._description = Description()
        self._described: tuple[str | None] | None = None
        self._missing = f"Ollama has no model {self._model!r}. Run: ollama pull {self._model}"

    def _set_up(self) -> Any:
        litellm = load_litellm()
        self._host, self._spelt = host_at(self.agent.api_base), address_of(self.agent.api_base).spelt
        self._avoids_proxy = self._host.server.is_local and bool(urllib.request.getproxies().keys() - {"no"})
        may_leak = not self._key and os.getenv("OLLAMA_API_KEY") and self._host is not host_at()
        if may_leak and not is_own_address(self._host.address, "ollama"):
            self._key, self._key_advice = NO_KEY, foreign_address("OLLAMA_API_BASE")
        # For a model that it doesn't know, LiteLLM would ask the server, and block the loop meanwhile.
        entry = {"litellm_provider": "ollama_chat", "mode": "chat"}
        free = {"input_cost_per_token": 0.0, "output_cost_per_token": 0.0}
        litellm.model_cost.setdefault(self.agent.model, {**entry, **free})
        return litellm

    async def prepare(self) -> None:
        await super().prepare()
        host = self._host
        if self._is_missing() or host.is_stale():  # A missing model may just have been pulled.
            await call_function(partial(host.refresh, self._key, force=self._is_missing()))
        if self._is_missing():
            raise CallError(self._missing)
        digest = installed.digest if (installed := host.find(self._model)) else None
        if (digest,) != self._described:
            self._description = await call_function(host.describe, self._model, self._key)
            self._described = (digest,)
            self.decides = self.agent.confidence == "distribution" or self._description.only_decides
        self.version = version_of(self.agent, digest, self._spelt)

    async def identify(self) -> None:
        if self._described is None:
            await self.prepare()

    def _is_missing(self) -> bool:
        host = self._host
        return host.models is not None and not (host.find(self._model) or host.is_remote(self._model))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._host.is_remote(self._model):
            yield
            return
        if not self._host.is_warm(self._model):  # Let the ask's loaded models reach the queue first.
            await asyncio.sleep(_LOADED_FIRST_SECONDS)
        async with self._host.hold(self._model):
            yield

    def advice_on_cut_off(self, params: dict[str, Any]) -> str:
        return (
            "Raise max_tokens" if "max_tokens" in params else "Its context is full. Raise the agent's num_ctx"
        )

    async def reply(self, task: Task) -> Reply:
        task = self._fitted(task)
        if self._host.is_placed(self._model):
            return await super().reply(task)
        watching = asyncio.create_task(self._watch_it_load())
        try:
            reply = await super().reply(task)
        finally:
            watching.cancel()
        await self._look()
        self._host.give_up_placing(self._model)
        return reply

    def _fitted(self, task: Task) -> Task:
        system, capabilities = self._description
        types = {part.get("type") for part in attachments_in(task.messages)}
        if types - {"image_url"} or (types and capabilities and "vision" not in capabilities):
            raise CallError("this model can't be sent the attachment", "rejected")
        # Ollama applies a Modelfile's SYSTEM only if the first message is none, and ours would displace it.
        first, *rest = task.messages
        has_own_system = task.request.messages[0]["role"] in INSTRUCTING
        if system and first["role"] == "system" and not has_own_system:
            return replace(task, messages=[{**first, "content": f"{system}\n\n{first['content']}"}, *rest])
        return task

    async def _watch_it_load(self) -> None:
        """Once it shows on a GPU, the others needn't wait for its reply."""
        while not self._host.is_placed(self._model):
            await asyncio.sleep(_WATCH_SECONDS)
            await self._look()

    async def _look(self) -> None:
        with suppress(CallError):  # The call itself reports a server that has gone.
            if not self._host.is_placed(self._model):
                await call_function(partial(self._host.refresh, self._key, force=True))

    def width(self) -> int:
        """The host counts turns as calls, and one sample leaves its prompt cached for the next."""
        return self.agent.calls if self._host.is_remote(self._model) else 1

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return 0.0

    def arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = {"api_base": self._host.address, "api_key": self._key}
        arguments["extra_body"] = self._fields(params)
        login = {"Authorization": basic} if (basic := self._host.server.authorization) else {}
        arguments["extra_headers"] = login | (self.agent.extra.get_secret_value().get("extra_headers") or {})
        # Ollama knows no tool_choice, so the model sees only the tools that it may call.
        if "tools" in params and params.get("tool_choice") != "none":
            arguments["tools"] = allowed_tools(params)
        return arguments

    def _fields(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return what a request's body has beside the conversation, the same for either library."""
        # LiteLLM's own options would turn frequency_penalty into repeat_penalty.
        options = {name: params.get(name) for name in (*SAMPLING, *LOCAL_SAMPLING, "stop")}
        options |= {"num_predict": params.get("max_tokens"), "num_ctx": self.agent.num_ctx}
        options |= self.agent.extra.get_secret_value()
        options.pop("extra_headers", None)
        think = params.get("reasoning_effort")
        if think and not self._model.startswith("gpt-oss"):  # Other models take only on or off.
            think = think not in ("none", "minimal", "disable")
        fields = {
            "format": ollama_format(params.get("response_format") or {}),
            "think": options.pop("think", think),
            "keep_alive": options.pop("keep_alive", None),
            "options": _without_none(options),
            "truncate": False,  # Otherwise a prompt that is too long is cut in silence.
            "shift": False,
        }
        return _without_none(fields)

    def diagnose(self, error: Exception) -> ProviderError:
        if "not found" in str(error) and self._model in str(error):
            return ProviderError(self._missing, "unavailable")
        return super().diagnose(error)

    def watched(self, chunks: Any) -> Stream:
        """LiteLLM would take the <think> tags out of the text, and leave what is between them."""
        parse = chunks.completion_stream.chunk_parser

        def verbatim(chunk: dict[str, Any]) -> Any:
            parsed = parse(chunk)
            parsed.choices[0].delta.content = chunk["message"].get("content") or None
            return parsed

        chunks.completion_stream.chunk_parser = verbatim
        return super().watched(chunks)

    async def complete(self, task: Task, params: dict[str, Any], show: OnText | None, **more: Any) -> Reply:
        has_tools = "tools" in params or any(message.get("tool_calls") for message in task.messages)
        if params.get("logprobs") and not has_tools:
            return await self._with_logprobs(task, params, show)
        async with AsyncExitStack() as stack:
            if self._avoids_proxy:  # LiteLLM's own client would send the prompt to the proxy.
                import httpx

                direct = httpx.AsyncHTTPTransport(verify=ollama_api.tls_context())
                more["client"] = self._litellm.AsyncHTTPHandler(transport=direct)
                stack.push_async_callback(more["client"].close)
            return replace(await super().complete(task, params, show, **more), cost=0.0)

    async def decide(self, task: Task) -> Reply:
        questionnaire, extra = questionnaire_of(task), self.agent.extra.get_secret_value()
        images = map(ollama_api.image_bytes, attachments_in([{"content": list(questionnaire.attachments)}]))
        body = {
            "model": self._model,
            **questionnaire.as_sent(),
            "images": [base64.b64encode(image).decode() for image in images] or None,
            "keep_alive": extra.get("keep_alive"),
        }
        sent = ollama_api.systemone(
            self._host.server, self._key, extra.get("extra_headers"), _without_none(body)
        )
        return replace(reply_of(await sent, None), cost=0.0)

    async def _with_logprobs(self, task: Task, params: dict[str, Any], show: OnText | None) -> Reply:
        chunks: list[Any] = []
        parts = ollama_api.chat(
            self._host.server,
            self._key,
            self.agent.extra.get_secret_value().get("extra_headers"),
            self._fields(params),
            model=self._model,
            messages=list(map(ollama_api.as_ollama_message, task.messages)),
            stream=show is not None,
            logprobs=True,
            top_logprobs=params.get("top_logprobs"),
        )
        async with aclosing(parts):
            async for part in parts:
                chunks.append(part)
                if show:
                    show(part.message.content or "")
        if not (chunks and (last := chunks[-1]).done):
            raise ConnectionError(ENDED_EARLY)
        return Reply(
            text="".join(part.message.content or "" for part in chunks),
            tokens=tokens_from(dict(entry) for part in chunks for entry in part.logprobs or ()),
            model=last.model,
            input_tokens=last.prompt_eval_count,
            output_tokens=last.eval_count,
            cost=0.0,
            **ending(last.done_reason),
        )


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
