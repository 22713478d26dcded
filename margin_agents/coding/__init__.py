"""The coding assistant: a router, tests, and rounds of repair."""

from margin_agents.coding.assistant import Assistant
from margin_agents.coding.attempt import Attempt

__all__ = ["Assistant", "Attempt"]
