"""The limits on a request's size and time, and its end when its client hangs up."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from margin_agents.server.errors import HTTPError

BODY_SECONDS = 30

T = TypeVar("T")


class Capacity:
    """It counts requests in flight. One too many is refused rather than queued."""

    def __init__(self, limit: int) -> None:
        self._limit, self._taken = limit, 0

    @contextmanager
    def place(self) -> Iterator[None]:
        if self._taken >= self._limit:
            raise HTTPError(
                429,
                "too_many_requests",
                f"The server is at its limit of {self._limit} requests in flight. "
                "Try again shortly, or start it with a higher --max-requests.",
            )
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


async def read_json_body(request: Request, limit: int) -> bytearray:
    # A page can post a form or plain text to any address unasked, but not JSON.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPError(415, "not_json", "Send the body with the header 'Content-Type: application/json'.")
    return await read_body(request, limit)


async def read_body(request: Request, limit: int) -> bytearray:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):  # Stalled uploads would otherwise take every place.
            async for piece in request.stream():
                body += piece
                _check_size(len(body), limit)
    except TimeoutError:
        raise HTTPError(408, "slow_body", f"The body took over {BODY_SECONDS} s. Send it again.") from None
    except ClientDisconnect:
        raise _hung_up() from None
    return body


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Await `work`, and cancel it if the client hangs up. The body must have been read."""
    working, watching = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    watching.add_done_callback(lambda _: working.cancel())
    try:
        return await working
    except asyncio.CancelledError:
        if watching.done():
            raise _hung_up() from None
        raise
    finally:
        watching.cancel()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPError(
            413,
            "body_too_large",
            f"The body is over the limit of {limit:,} bytes. Send less. `serve` takes a higher --max-body.",
        )


def _hung_up() -> HTTPError:
    """Nobody reads it, but the metrics count it under nginx's status for this."""
    return HTTPError(499, "hung_up", "The client hung up.")
