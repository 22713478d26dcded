"""What `serve` and `ui` share: where they listen, and how."""

import logging
import os
import socket
from typing import Any

import click

from margin_agents.cli.options import Command
from margin_agents.errors import InputError

UVICORN_SETTINGS: dict[str, Any] = {
    "log_level": "warning",
    "access_log": False,
    "proxy_headers": False,
    "ws": "none",
    "http": "margin_agents.server.protocol:Protocol",
    "timeout_keep_alive": 75,  # longer than clients and proxies keep an idle connection
}


def address_options(port: int) -> Command:
    host = click.option("--host", default="127.0.0.1", help="Any but loopback needs $MARGIN_AGENTS_API_KEY.")
    number = click.option("--port", type=click.IntRange(0, 65535), default=port, help="0 takes a free one.")
    return lambda command: host(number(command))


def key_for(host: str, risk: str) -> str | None:
    from margin_agents.server.access import KEY_VARIABLE, is_loopback

    if (key := os.environ.get(KEY_VARIABLE)) is None and not is_loopback(host):
        raise InputError(
            f"On --host {host!r} other machines could {risk}, so it needs a key. "
            f"Run: export {KEY_VARIABLE}=$(openssl rand -hex 24)"
        )
    return key and key.strip()


def free_address(host: str, port: int) -> tuple[str, int]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host.strip("[]"), port), family=family) as trial:
            return trial.getsockname()[:2]  # type: ignore[no-any-return]
    except OSError as error:
        raise InputError(f"Can't listen there: {error.strerror}. Choose another --host or --port.") from None


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("margin_agents").handlers = [handler]
