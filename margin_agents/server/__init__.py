"""A router behind the OpenAI protocol."""

from margin_agents.errors import MissingExtraError

try:
    from margin_agents.server.app import create_app
except ModuleNotFoundError as error:
    if error.name not in ("fastapi", "starlette", "prometheus_client"):
        raise
    raise MissingExtraError.naming("The server", "server") from None

__all__ = ["create_app"]
