"""Who may use the server: programs on this machine, or anyone with the key. Never a web page."""

import hmac
import ipaddress
import re

from fastapi import Request

from margin_agents.errors import InputError
from margin_agents.server.errors import HTTPError

KEY_VARIABLE = "MARGIN_AGENTS_API_KEY"
_PORT = re.compile(r":\d*\Z")


def is_loopback(host: str) -> bool:
    """Go by the spelling alone, since what a name resolves to is up to whoever owns it."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Key:
    def __init__(self, key: str) -> None:
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(
                "The server's key must be ASCII without spaces, and not empty. "
                "Make one with: openssl rand -hex 24"
            )
        self._key = key.encode()

    def matches(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(), self._key)

    def is_in(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.matches(given)


class Access:
    def __init__(self, key: str | None) -> None:
        self._key = None if key is None else Key(key)

    def check(self, request: Request, *, needs_key: bool) -> None:
        headers = request.headers
        # Browsers set these, and a page can't remove them. "none" is an address that the user typed.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            raise HTTPError(403, "web_page", "Web pages may not use this server. Call it from a program.")
        if not self._key:
            check_local(request)
        elif needs_key and not self._key.is_in(request):
            raise HTTPError(
                401,
                "invalid_api_key",
                "The key is missing or wrong. "
                f"Send the server's {KEY_VARIABLE} as 'Authorization: Bearer KEY'.",
            )


def check_local(request: Request) -> None:
    """A page whose own name was pointed at 127.0.0.1 (DNS rebinding) gives itself away in Host."""
    headers = request.headers
    if (
        not is_loopback(_PORT.sub("", headers.get("host", "")))
        or (request.client and not is_loopback(request.client.host))
        or "forwarded" in headers
        or "x-forwarded-for" in headers
    ):
        raise HTTPError(
            403,
            "not_local",
            "Without a key this server answers only its own machine, as localhost or 127.0.0.1, "
            f"and no proxy. For others, start it with {KEY_VARIABLE} set.",
        )
