"""The two protocols of decision models, as ways to spell one request."""

from margin_agents.server.questions import decisions, systemone
from margin_agents.server.questions.shared import Inquiry, reply_to

__all__ = ["Inquiry", "decisions", "reply_to", "systemone"]
