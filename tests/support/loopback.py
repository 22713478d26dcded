"""A scriptable model server on loopback that speaks the OpenAI, Anthropic, Gemini and Ollama protocols.

    with Loopback() as server:
        server.script("good", "Answer: 4\\nConfidence: 90%")
        server.script("flaky", Reply(status=429, headers={"Retry-After": "1"}), "Answer: 5")
        server.script("echo", lambda seen: seen.prompt)
        server.script("caller", Reply(tool_calls=[("weather", {"city": "Oslo"})]))
        Agent("openai/good", **server.options("openai"))    # or: server.agent("anthropic/flaky")
        server.seen("good")[0].body

A script's steps are played in order, and the last one repeats. A model without a script gets
`server.default`. `server.environment()` points all three providers here, for subprocesses too.
`python -m tests.support.loopback [DELAY]` serves in a process of its own, and prints its address first.
"""

import asyncio
import hashlib
import itertools
import json
import re
import sys
import threading
from dataclasses import dataclass, field, replace

from aiohttp import web

from tests.support import decisions

KEY = "sk-loopback-0123456789abcdef"


@dataclass
class Reply:
    text: str | None = None
    """The content, or the message of an error."""
    tool_calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    cut_off: bool = False
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    """Seconds before the first byte. A long one is a hang."""
    drip: float = 0
    """Seconds between bytes."""
    drop: bool = False
    """Close the connection instead of replying."""
    usage: tuple = (10, 5)
    body: dict | None = None
    """Sent as it is, in place of what the fields above would make."""
    logprobs: dict | None = None
    """By word, for a client that asks for them. Other words get -0.01."""
    pause: float = 0
    """Seconds after each word of a stream."""
    finish: str | None = None
    """OpenAI's finish reason, in place of the usual."""
    fields: dict = field(default_factory=dict)
    """More of OpenAI's message, or of Gemini's call."""
    answers: dict = field(default_factory=dict)
    """A decision model's, by question: the options' probabilities, a whole answer, or None for a refusal."""
    rivals: dict = field(default_factory=dict)
    """By word, the log-probabilities of the tokens that could have stood in its place."""
    words: int | None = None
    """A stream ends after so many, with no finish reason."""
    deltas: list = field(default_factory=list)
    """OpenAI's stream has these before its words, as they are. One with an `error` ends it."""
    cost: float | None = None
    """OpenRouter reports it in the usage."""
    half: bool = False
    """The connection closes in the middle of the body."""


@dataclass
class Seen:
    """One chat request."""

    protocol: str
    model: str
    body: dict
    headers: dict
    """With names in lower case."""
    hung_up: bool = False

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def prompt(self):
        """The text of the last message."""
        content = self.messages[-1].get("content") or ""
        return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)

    @property
    def tool_names(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or []]

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")


class Loopback:
    def __init__(self, default="Answer: 42\nConfidence: 90%", *, record=True):
        self._first_default = default
        self.record = record
        self.reset()

    def reset(self):
        self.default = self._first_default
        self.requests = []
        self.paths = []
        """Of every request, chat or not."""
        self.installed = {}
        """What Ollama lists. While this is empty, it has no list, and takes any model."""
        self.lists_loaded = True
        self.active = []
        self.peak = 0
        """The most chat requests that were in flight at once."""
        self._scripts = {}

    def script(self, model, *steps):
        """Each step is a text, a Reply, or a function from the Seen request to either."""
        self._scripts[model] = itertools.chain(steps, itertools.repeat(steps[-1]))

    def install(
        self,
        name,
        *,
        size=1000,
        on_gpu=1.0,
        loaded=False,
        digest=None,
        capabilities=("completion", "tools"),
        **more,
    ):
        """`on_gpu` is the share of the model that goes to a GPU. A chat loads it."""
        name = name if ":" in name else f"{name}:latest"
        digest = digest or hashlib.sha256(name.encode()).hexdigest()
        self.installed[name] = {
            "name": name,
            "model": name,
            "size": size,
            "size_vram": int(size * on_gpu),
            "digest": digest,
            "loaded": loaded,
            "capabilities": list(capabilities),
            **more,
        }

    def seen(self, model):
        return [request for request in self.requests if request.model == model]

    def options(self, model):
        """`api_base` and `api_key` for a LiteLLM name or a provider."""
        if model.startswith("ollama"):
            return {"api_base": self.url}
        return {"api_base": self.url + ("" if model.startswith("anthropic") else "/v1"), "api_key": KEY}

    def agent(self, model, **options):
        from margin_agents.pool import Agent

        return Agent(model, **{**self.options(model), **options})

    def environment(self):
        return {
            "OPENAI_API_BASE": f"{self.url}/v1",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_BASE": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "TYPESAFE_API_BASE": self.url,
            "TYPESAFE_API_KEY": KEY,
            "OLLAMA_HOST": self.url,
            "OLLAMA_API_BASE": self.url,
        }

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._route)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _route(self, request):
        if self.record:
            self.paths.append(request.path)
        for ending, protocol in _CHAT_PATHS.items():
            if request.path.endswith(ending):
                return await self._chat(request, protocol)
        if self.installed and request.path in ("/api/tags", "/api/ps"):
            models = [m for m in self.installed.values() if m["loaded"] or request.path == "/api/tags"]
            return web.json_response({"models": models})
        if request.path == "/api/show" and (
            model := self._installed((await request.json()).get("model", ""))
        ):
            return web.json_response({"model_info": {}, **model})
        return web.json_response({"error": "no such route"}, status=404)

    def _installed(self, name):
        return self.installed.get(name) or self.installed.get(f"{name}:latest")

    async def _chat(self, request, protocol):
        body = await request.json()
        seen = Seen(
            protocol,
            body.get("model") or request.path.split("/")[-1].split(":")[0],
            body,
            {k.lower(): v for k, v in request.headers.items()},
        )
        if self.record:
            self.requests.append(seen)
        active = self.active
        active.append(seen)
        self.peak = max(self.peak, len(active))
        try:
            reply = self._next_reply(seen)
            if protocol == "ollama" and reply.status == 200 and (model := self._installed(seen.model)):
                model["loaded"] = self.lists_loaded
            return await self._send(request, protocol, seen, reply)
        except (asyncio.CancelledError, ConnectionError):
            seen.hung_up = True
            raise
        finally:
            active[:] = [other for other in active if other is not seen]

    def _next_reply(self, seen):
        is_known = not self.installed or self._installed(seen.model) or seen.model.endswith("-cloud")
        if seen.protocol == "ollama" and not is_known:
            return Reply(f"model '{seen.model}' not found", status=404)
        step = next(self._scripts[seen.model]) if seen.model in self._scripts else self.default
        step = step(seen) if callable(step) else step
        return step if isinstance(step, Reply) else Reply(step)

    async def _send(self, request, protocol, seen, reply):
        if reply.delay:
            await asyncio.sleep(reply.delay)
        if reply.drop:
            request.transport.close()
            return web.Response()
        if seen.body.get("stream") and reply.status == 200:
            return await _stream(request, seen, reply)
        make = _BODIES[protocol] if reply.status == 200 else _error
        data = json.dumps(make(seen, reply) if reply.body is None else reply.body).encode()
        headers = {"Content-Type": "application/json", **reply.headers}
        if reply.half:
            response = web.StreamResponse(headers=headers | {"Content-Length": str(len(data))})
            await response.prepare(request)
            await response.write(data[: len(data) // 2])
            request.transport.close()
            return response
        if not reply.drip:
            return web.Response(body=data, status=reply.status, headers=headers)
        response = web.StreamResponse(status=reply.status, headers=headers)
        await response.prepare(request)
        for byte in data:
            await response.write(bytes([byte]))
            await asyncio.sleep(reply.drip)
        return response


_ids = itertools.count(1)


def _openai(seen, reply):
    message = {"role": "assistant", "content": reply.text, **reply.fields}
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{next(_ids)}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for name, args in reply.tool_calls
        ]
    finish = reply.finish or ("length" if reply.cut_off else "tool_calls" if reply.tool_calls else "stop")
    (read, written), logprobs = reply.usage, _logprobs(seen, reply)
    return {
        "id": f"chatcmpl-{next(_ids)}",
        "object": "chat.completion",
        "created": 1,
        "model": seen.model,
        "choices": [
            {
                "index": 0,
                "message": message,
                "finish_reason": finish,
                "logprobs": logprobs and {"content": logprobs},
            }
        ],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        | ({} if reply.cost is None else {"cost": reply.cost}),
    }


def _anthropic(seen, reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": args}
        for name, args in reply.tool_calls
    ]
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": seen.model,
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.tool_calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]},
    }


def _ollama(seen, reply):
    message = {"role": "assistant", "content": reply.text or ""}
    if reply.tool_calls:
        message["tool_calls"] = [
            {"function": {"name": name, "arguments": args}} for name, args in reply.tool_calls
        ]
    return {
        "model": seen.model,
        "message": message,
        "logprobs": _logprobs(seen, reply),
        "done": True,
        "done_reason": "length" if reply.cut_off else "stop",
        "prompt_eval_count": reply.usage[0],
        "eval_count": reply.usage[1],
    }


def _words(reply):
    return re.findall(r"</?think>|\s*\w+|\s*[^\w\s]|\s+", reply.text or "")


def _logprobs(seen, reply):
    if reply.logprobs is None or not seen.body.get("logprobs"):
        return None

    def rivals(word):
        listed = [
            {"token": own, "logprob": logprob} for own, logprob in reply.rivals.get(word.strip(), {}).items()
        ]
        return listed[: seen.body.get("top_logprobs") or 0]

    return [
        {"token": word, "logprob": reply.logprobs.get(word.strip(), -0.01), "top_logprobs": rivals(word)}
        for word in _words(reply)
    ]


async def _stream(request, seen, reply):
    """OpenAI's and Ollama's."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def send(part, last):
        whole = _BODIES[seen.protocol](seen, part)
        if seen.protocol == "ollama":
            await response.write(json.dumps(whole | {"done": last}).encode() + b"\n")
            return
        [choice] = whole["choices"]
        choice["delta"] = choice.pop("message")
        for index, call in enumerate(choice["delta"].get("tool_calls", ())):
            call["index"] = index
        choice["finish_reason"], whole["usage"] = (
            (choice["finish_reason"], whole["usage"]) if last else (None, None)
        )
        await response.write(f"data: {json.dumps(whole | {'object': 'chat.completion.chunk'})}\n\n".encode())

    for delta in reply.deltas:
        chunk = _openai(seen, reply) | {"choices": [{"index": 0, "delta": delta}], "usage": None}
        await response.write(f"data: {json.dumps(delta if 'error' in delta else chunk)}\n\n".encode())
        if "error" in delta:
            return response
    for word in _words(reply)[: reply.words]:
        await send(replace(reply, text=word, tool_calls=[]), last=False)
        await asyncio.sleep(reply.pause)
    if reply.words is None:
        await send(replace(reply, text=""), last=True)
        await response.write(b"data: [DONE]\n\n" * (seen.protocol == "openai"))
    return response


def _gemini(seen, reply):
    parts = [
        {"functionCall": {"name": name, "args": args}, **reply.fields} for name, args in reply.tool_calls
    ]
    content = {"role": "model", "parts": parts or [{"text": reply.text}]}
    read, written = reply.usage
    return {
        "candidates": [{"content": content, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": read,
            "candidatesTokenCount": written,
            "totalTokenCount": read + written,
        },
    }


def _error(seen, reply):
    message = reply.text or "scripted failure"
    if seen.protocol in ("ollama", "systemone"):
        return {"error": message}
    return {"type": "error", "error": {"type": "api_error", "message": message}}


_CHAT_PATHS = {
    "/chat/completions": "openai",
    "/responses": "openai",  # only for a Reply with a body
    "/messages": "anthropic",
    "/api/chat": "ollama",
    ":generateContent": "gemini",
    "/systemone": "systemone",
    "/decisions": "decisions",
}
_BODIES = {"openai": _openai, "anthropic": _anthropic, "ollama": _ollama, "gemini": _gemini}
_BODIES |= {"systemone": decisions.systemone, "decisions": decisions.decisions}


if __name__ == "__main__":
    answer = Reply("Answer: 42\nConfidence: 90%", delay=float(sys.argv[1]) if sys.argv[1:] else 0)
    with Loopback(answer, record=False) as server:
        print(server.url, flush=True)
        threading.Event().wait()
