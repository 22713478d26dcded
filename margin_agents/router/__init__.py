"""The two paths: from a task to a decision, and from feedback to grades."""

from margin_agents.router.router import Router

__all__ = ["Router"]
