"""Who may use the page: a browser on this machine, or one that was given the key. Never another page."""

import secrets
import time

from fastapi import Request, Response

from margin_agents.server.access import Key, check_local
from margin_agents.server.errors import HTTPError

SESSION_SECONDS = 12 * 3600
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # Under no-referrer, our own forms would send no Origin.
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Access:
    """Sessions are kept in memory, so that signing out really ends one. A restart ends them all."""

    def __init__(self, key: str | None) -> None:
        self._key = None if key is None else Key(key)
        self._ends: dict[str, float] = {}

    def check(self, request: Request) -> None:
        """Another page may link here, and no more."""
        headers = request.headers
        if site := headers.get("sec-fetch-site"):
            is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
            is_ours = site in ("same-origin", "none") or is_link
        else:  # Over plain HTTP to another machine, browsers send only Origin.
            is_ours = headers.get("origin", "").partition("://")[2] == headers.get("host")
            is_ours |= "origin" not in headers
        if not is_ours:
            raise HTTPError(
                403, "web_page", "Other web pages may not use this one. Open its address yourself."
            )
        if self._key is None:
            check_local(request)

    def admits(self, request: Request) -> bool:
        return not self._key or self.has_session(request) or self._key.is_in(request)

    def has_session(self, request: Request) -> bool:
        return time.time() < self._ends.get(request.cookies.get(_cookie(request), ""), 0)

    def had_session(self, request: Request) -> bool:
        return _cookie(request) in request.cookies

    def sign_in(self, given: str, request: Request, response: Response) -> bool:
        if is_right := bool(self._key and self._key.matches(given)):
            now, token = time.time(), secrets.token_urlsafe()
            self._ends = {session: end for session, end in self._ends.items() if end > now}
            self._ends[token] = now + SESSION_SECONDS
            is_https = request.headers.get("origin", "").startswith("https:")
            response.set_cookie(_cookie(request), token, httponly=True, samesite="lax", secure=is_https)
        return is_right

    def sign_out(self, request: Request, response: Response) -> None:
        self._ends.pop(request.cookies.get(_cookie(request), ""), None)
        response.delete_cookie(_cookie(request))


def _cookie(request: Request) -> str:
    """A browser shares cookies between a host's ports, and two pages must not sign each other out."""
    return f"margin_agents_{request.url.port or ''}"
