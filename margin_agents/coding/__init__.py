"""The coding assistant: a router, tests, and rounds of repair."""

from margin_agents.coding.assistant import Assistant, Attempt

__all__ = ["Assistant", "Attempt"]
