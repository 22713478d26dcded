"""From a task to a decision."""

from margin_agents.router.router import Router, scopes_of, store_of

__all__ = ["Router", "scopes_of", "store_of"]
