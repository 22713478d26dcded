"""OpenAI's Responses API, without stored state, as another way to spell a chat turn."""

from margin_agents.server.responses.replies import events, whole
from margin_agents.server.responses.requests import read

__all__ = ["events", "read", "whole"]
