"""One chat turn in OpenAI's shapes, which ChatMargin and the server share."""

from margin_agents.chat.turn import Completion, complete, completion_of

__all__ = ["Completion", "complete", "completion_of"]
