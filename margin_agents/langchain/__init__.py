"""A pool as a LangChain chat model. docs/langchain.md is the manual."""

from margin_agents.langchain.model import ChatMargin

__all__ = ["ChatMargin"]
