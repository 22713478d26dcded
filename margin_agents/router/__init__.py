"""From a task to a decision."""

from margin_agents.router.router import Router

__all__ = ["Router"]
