"""LiteLLM's HTTP client, made to keep Ollama's own reply. LiteLLM drops its log-probabilities."""

from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

body: ContextVar[bytearray] = ContextVar("body")
"""That of the reply to the running task's latest request, so far."""


class KeepingClient(AsyncHTTPHandler):  # type: ignore[misc]
    async def post(self, *args: Any, **options: Any) -> Any:
        response, kept = await super().post(*args, **options), body.get()
        kept[:] = b"" if options.get("stream") else response.content
        read = response.aiter_bytes  # which httpx's other ways to read a stream go through

        async def keeping() -> AsyncIterator[bytes]:
            async for piece in read():
                kept.extend(piece)
                yield piece

        response.aiter_bytes = keeping
        return response
