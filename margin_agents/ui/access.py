"""Who may use the page: a browser on this machine, or one that was given the key. Never another page."""

import hmac

from fastapi import Request, Response

from margin_agents.server.access import Key, check_local
from margin_agents.server.errors import HTTPError

COOKIE = "margin_agents"
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # under no-referrer, our own forms would send no Origin
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Access:
    def __init__(self, key: str | None) -> None:
        self._key = None if key is None else Key(key)
        # Every port of a host gets its cookies, so this is not the key, which also opens the API.
        self._cookie = hmac.new((key or "").encode(), b"margin-agents ui", "sha256").hexdigest()

    def check(self, request: Request) -> None:
        """Another page may link here, and no more."""
        headers = request.headers
        if site := headers.get("sec-fetch-site"):
            is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
            is_ours = site in ("same-origin", "none") or is_link
        else:  # over plain HTTP to another machine, browsers send only this
            is_ours = headers.get("origin", "").partition("://")[2] == headers.get("host")
            is_ours |= "origin" not in headers
        if not is_ours:
            raise HTTPError(
                403, "web_page", "Other web pages may not use this one. Open its address yourself."
            )
        if self._key is None:
            check_local(request)

    def admits(self, request: Request) -> bool:
        cookie = request.cookies.get(COOKIE, "").encode()
        return not self._key or hmac.compare_digest(cookie, self._cookie.encode()) or self._key.is_in(request)

    def sign_in(self, given: str, request: Request, response: Response) -> bool:
        if is_right := bool(self._key and self._key.matches(given)):
            is_https = request.headers.get("origin", "").startswith("https:")
            response.set_cookie(COOKIE, self._cookie, httponly=True, samesite="lax", secure=is_https)
        return is_right
