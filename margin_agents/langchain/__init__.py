"""A pool as a LangChain chat model or decision model, and a plugin for agents. See docs/langchain.md."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from margin_agents.errors import MissingExtraError
from margin_agents.langchain.classifier import MarginClassifier
from margin_agents.langchain.model import ChatMargin

if TYPE_CHECKING:
    from margin_agents.langchain.middleware import MarginMiddleware as MarginMiddleware

# The middleware is left out, so that `import *` needs no extra.
__all__ = ["ChatMargin", "MarginClassifier"]


def __getattr__(name: str) -> type:
    if name != "MarginMiddleware":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not find_spec("langchain"):
        raise MissingExtraError.naming(name, "agents")
    from margin_agents.langchain.middleware import MarginMiddleware

    return MarginMiddleware
