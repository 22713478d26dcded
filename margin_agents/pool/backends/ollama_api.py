"""Requests through Ollama's own package. The hooks of httpx supply the fields that the package lacks."""

import base64
import functools
import json
import os
import threading
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from margin_agents._util.environment import environment
from margin_agents.pool.attachments import attachments_in, image_url
from margin_agents.pool.backends.base import CallError
from margin_agents.pool.backends.ollama_address import Address
from margin_agents.records import Message, text_of

LISTING_TIMEOUT = 5
_importing = threading.Lock()


@functools.cache
def load_ollama() -> Any:
    """Importing it makes a client from the environment, which we never use, and which may fail."""
    with _importing:
        try:
            import ollama
        # It can't read OLLAMA_HOST=::, or lacks the extra for a SOCKS proxy.
        except (ValueError, ImportError):
            with environment(OLLAMA_HOST="", no_proxy="*"):
                import ollama
    return ollama


def client(address: Address, key: str | None, responses: list[Any]) -> Any:
    """Make a blocking client. It adds each raw response to `responses`, since its types drop some fields."""
    hooks = {"response": [responses.append]}
    return load_ollama().Client(
        address.url, timeout=LISTING_TIMEOUT, event_hooks=hooks, **_settings(address, key)
    )


async def chat(
    address: Address,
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
        async with ollama.AsyncClient(
            address.url, event_hooks=hooks, **_settings(address, key, headers)
        ) as own:
            response = await own.chat(**arguments)
            if arguments["stream"]:
                async for part in response:
                    yield part
            else:
                yield response
    except httpx.TransportError as error:
        raise ConnectionError(str(error)) from error
    except ollama.ResponseError as error:
        error.headers = response_headers  # They may say how long to wait.
        raise


async def systemone(
    address: Address, key: str | None, headers: Mapping[str, str] | None, body: Mapping[str, Any]
) -> Any:
    """The package's types refuse a whole reply for one answer that is amiss, so this returns it raw."""
    import httpx

    try:
        async with httpx.AsyncClient(timeout=None, **_settings(address, key, headers)) as own:
            response = await own.post(f"{address.url}/v1/systemone", json=body)
    except httpx.TransportError as error:
        raise ConnectionError(str(error)) from error
    if not response.is_success:
        refusal = load_ollama().ResponseError(response.text, response.status_code)
        refusal.headers = response.headers
        raise refusal
    return response.json()


def as_ollama_message(message: Message) -> dict[str, Any]:
    """Images go as bytes, because the package would take a text for the path of a file, and read it."""
    images = list(map(image_bytes, attachments_in([message])))
    role = "system" if message["role"] == "developer" else message["role"]
    return {"role": role, "content": text_of(message), "images": images}


def image_bytes(part: Mapping[str, Any]) -> bytes:
    try:
        return base64.b64decode("".join(image_url(part).rpartition(";base64,")[2].split()), validate=True)
    except ValueError:
        raise CallError("Ollama takes an image only as a data: URL in base64", "rejected") from None


def server_version(address: Address) -> str:
    """The package has no call for this route."""
    import httpx

    response = httpx.get(
        f"{address.url}/api/version",
        timeout=LISTING_TIMEOUT,
        **_settings(address, os.getenv("OLLAMA_API_KEY")),
    )
    return str(response.json()["version"])


def _settings(address: Address, key: str | None, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Without a key, the package sends $OLLAMA_API_KEY. No proxy can reach a server on this machine."""
    authorization = address.authorization or (key and f"Bearer {key}")
    own = {"authorization": authorization} if authorization else {}
    return {"headers": {**own, **(headers or {})}, "verify": tls_context(), "trust_env": not address.is_local}


@functools.cache
def tls_context() -> Any:
    """All clients share it, because building one takes longer than a listing."""
    import httpx

    return httpx.create_ssl_context()
