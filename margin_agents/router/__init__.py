"""From a task to a decision."""

from margin_agents.router.router import Router, store_of

__all__ = ["Router", "store_of"]
