"""The web page for watching a store and reviewing its decisions."""

from margin_agents.errors import MissingExtraError

try:
    from margin_agents.ui.app import create_app
except ModuleNotFoundError as error:
    if error.name not in ("fastapi", "jinja2", "starlette", "prometheus_client"):
        raise
    raise MissingExtraError.naming("The web page", "server") from None

__all__ = ["create_app"]
