"""Where an Ollama server is. The rules are those of Ollama's own `envconfig`."""

import base64
import ipaddress
import os
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from margin_agents.errors import InputError

CLOUD = "ollama.com"
_DIALLED = {"0.0.0.0": "127.0.0.1", "::": "::1"}
"""A server listens on these to be reached from everywhere, but not every system can dial them."""


class Address(NamedTuple):
    url: str
    """It is what to dial, and holds no password."""
    spelt: str
    """It goes into each agent's version, so its spelling must not change."""
    authorization: str | None = None
    """This header carries the address's user and password."""

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback
        return host == "localhost"

    @property
    def is_cloud(self) -> bool:
        return urlsplit(self.url).hostname == CLOUD


def address_of(api_base: str | None = None) -> Address:
    """Resolve the address once, for LiteLLM (which reads OLLAMA_API_BASE) and Ollama's own (OLLAMA_HOST)."""
    given = api_base or os.getenv("OLLAMA_API_BASE") or os.getenv("OLLAMA_HOST") or ""
    text = given.strip().strip("\"'").strip()
    with suppress(ValueError):
        text = f"[{ipaddress.IPv6Address(text)}]"
    if text.rstrip("/") == CLOUD:
        text = f"https://{CLOUD}"
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        port = url.port or {"http": 80, "https": 443}.get(url.scheme, 11434)
    except ValueError:
        shown = given.rpartition("@")[2]
        raise InputError(
            f"{shown!r} is no address for Ollama. Write it like http://127.0.0.1:11434."
        ) from None

    def with_host(host: str) -> str:
        host = f"[{host}]" if ":" in host else host
        whole = f"{url.scheme or 'http'}://{host}:{port}/{url.path.strip('/')}".rstrip("/")
        return whole.removesuffix("/api/chat").removesuffix("/v1")

    host, login = url.hostname or "127.0.0.1", unquote(f"{url.username}:{url.password or ''}")
    basic = f"Basic {base64.b64encode(login.encode()).decode()}" if url.username else None
    return Address(with_host(_DIALLED.get(host, host)), with_host(host), basic)
