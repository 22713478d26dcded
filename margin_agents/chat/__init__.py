"""One chat turn in OpenAI's shapes, which ChatMargin and the server share."""

from margin_agents.chat.streaming import End, Piece, stream
from margin_agents.chat.turn import Completion, complete, completion_of

__all__ = ["Completion", "End", "Piece", "complete", "completion_of", "stream"]
