"""Requests through Ollama's own package. The hooks of httpx supply the fields that the package lacks."""

import base64
import functools
import json
import os
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from margin_agents.errors import InputError
from margin_agents.pool.attachments import attachments_in
from margin_agents.pool.backends.base import CallError
from margin_agents.records import Message, text_of

LISTING_TIMEOUT = 5


def load_ollama() -> Any:
    try:
        import ollama
    except ValueError:  # importing it makes a client for that address
        raise InputError("OLLAMA_HOST is no address. Write it like http://127.0.0.1:11434.") from None
    return ollama


def client(address: str, key: str | None, responses: list[Any]) -> Any:
    """Make a blocking client. It adds each raw response to `responses`, since its types drop some fields."""
    hooks = {"response": [responses.append]}
    return load_ollama().Client(address, timeout=LISTING_TIMEOUT, event_hooks=hooks, **_settings(key))


async def chat(
    address: str,
    key: str | None,
    headers: Mapping[str, str] | None,
    fields: Mapping[str, Any],
    **arguments: Any,
) -> AsyncGenerator[Any, None]:
    """Yield the parts of a reply, or the whole as one part. The `fields` are added to the request's body."""
    import httpx

    async def add_fields(request: httpx.Request) -> None:
        body = json.dumps(json.loads(await request.aread()) | fields).encode()
        request.stream, request.headers["content-length"] = httpx.ByteStream(body), str(len(body))

    async def keep_headers(response: httpx.Response) -> None:
        response_headers.update(response.headers)

    ollama, response_headers = load_ollama(), httpx.Headers()
    hooks = {"request": [add_fields], "response": [keep_headers]}
    try:
        async with ollama.AsyncClient(address, event_hooks=hooks, **_settings(key, headers)) as own:
            response = await own.chat(**arguments)
            if arguments["stream"]:
                async for part in response:
                    yield part
            else:
                yield response
    except httpx.TransportError as error:
        raise ConnectionError(str(error)) from None
    except ollama.ResponseError as error:
        error.headers = response_headers  # they may say how long to wait
        raise


def as_ollama_message(message: Message) -> dict[str, Any]:
    """Images go as bytes, because the package would take a text for the path of a file, and read it."""
    images = []
    for part in attachments_in([message]):
        url = part["image_url"] if isinstance(part["image_url"], str) else part["image_url"]["url"]
        try:
            images.append(base64.b64decode("".join(url.rpartition(";base64,")[2].split()), validate=True))
        except ValueError:
            raise CallError("Ollama takes an image only as a data: URL in base64", "rejected") from None
    role = "system" if message["role"] == "developer" else message["role"]
    return {"role": role, "content": text_of(message), "images": images}


def server_version(address: str) -> str:
    """The package has no call for this route."""
    import httpx

    response = httpx.get(
        f"{address}/api/version", timeout=LISTING_TIMEOUT, **_settings(os.getenv("OLLAMA_API_KEY"))
    )
    return str(response.json()["version"])


def _settings(key: str | None, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Without a key, the package sends $OLLAMA_API_KEY."""
    bearer = {"authorization": f"Bearer {key}"} if key else {}
    return {"headers": {**bearer, **(headers or {})}, "verify": _tls_context()}


@functools.cache
def _tls_context() -> Any:
    """All clients share it, because building one takes longer than a listing."""
    import httpx

    return httpx.create_ssl_context()
