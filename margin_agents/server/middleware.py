"""What every request passes through: the check of who sent it, the shape of its errors, its metrics."""

import logging
import time

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from margin_agents.server.access import Access
from margin_agents.server.errors import HTTPError
from margin_agents.server.metrics import Metrics

HEALTH = "/health"

_log = logging.getLogger("margin_agents")


class Middleware:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.monotonic()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path_format", "other")
                self._metrics.request(route, message["status"], time.monotonic() - started)
            await send(message)

        try:
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            self._access.check(Request(scope), needs_key=path != HEALTH)  # A load balancer has no key.
            await self._app(scope, receive, counted)
        except Exception as error:
            refusal = HTTPError.of(error)
            if refusal.status == 500:
                _log.exception("A request failed.")
            elif refusal.status > 500:
                _log.warning("A request failed: %r", str(refusal))
            await refusal.response()(scope, receive, counted)
