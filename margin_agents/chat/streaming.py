"""One turn, with its text as it is written."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, NamedTuple

from margin_agents.answers.parsing.streaming import rest_of
from margin_agents.chat.turn import Completion
from margin_agents.router.options import Listener


class Piece(NamedTuple):
    decision_id: str
    """The decision will have this id."""
    text: str


class End(NamedTuple):
    completion: Completion
    rest: str
    """No piece had this part of its content. Where nothing can be shown early, that is all of it."""


async def stream(
    complete: Callable[[Listener], Coroutine[Any, Any, Completion]],
) -> AsyncGenerator[Piece | End, None]:
    """Yield the pieces of a turn and then its end. Closing the generator early cancels the turn."""
    pieces: asyncio.Queue[Piece | None] = asyncio.Queue()
    turn, shown = asyncio.create_task(complete(lambda *piece: pieces.put_nowait(Piece(*piece)))), []
    turn.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while piece := await pieces.get():
            shown.append(piece.text)
            yield piece
        completion = turn.result()
        yield End(completion, rest_of(completion.message["content"] or "", "".join(shown)))
    finally:
        turn.cancel()
