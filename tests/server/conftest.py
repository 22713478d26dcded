import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn

from margin_agents import Router
from margin_agents.server import create_app
from margin_agents.server.protocol import Protocol
from tests.server.clients import Served, command, wait_until
from tests.support.loopback import Loopback


@pytest.fixture
def upstream():
    with Loopback("Hello.\nConfidence: 80%") as server:
        yield server


@pytest.fixture
def serve(upstream):
    """Starts a server on a thread. By default its pool is the upstream's models a, b and c."""
    with ExitStack() as stack:

        def start(router=None, **options):
            router = router or Router([upstream.agent(f"openai/{name}", name=name) for name in "abc"])
            listening = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(
                uvicorn.Config(create_app(router, **options), log_config=None, http=Protocol)
            )
            thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(setattr, server, "should_exit", True)
            wait_until(lambda: server.started)
            url = f"http://127.0.0.1:{listening.getsockname()[1]}"
            served = stack.enter_context(Served(url, options.get("api_key")))
            served.router = router
            return served

        yield start


@pytest.fixture
def run_serve(upstream):
    """Starts the real command, with every provider's address pointed at the upstream."""
    with ExitStack() as stack:
        yield lambda *arguments, key=None: stack.enter_context(
            command(arguments, upstream.environment(), key)
        )
