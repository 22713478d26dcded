import socket
import threading
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest
import uvicorn

from margin_agents import Router
from margin_agents.ui import create_app
from tests.server.clients import wait_until


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, proxy_headers=False))
        thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(10)


@pytest.fixture
def router(request, tmp_path):
    is_shared = getattr(request, "param", None) == "postgresql"
    store = request.getfixturevalue("postgres").new_store() if is_shared else tmp_path / "margin.db"
    with closing(Router(store=store, store_text=True)) as router:
        yield router


@pytest.fixture
def serve(router):
    """Starts the page on the router's store, or else an app, and gives its address."""
    with ExitStack() as stack:
        yield lambda app=None, **options: stack.enter_context(
            running(app or create_app(lambda: router, **options))
        )


@pytest.fixture
def client(serve):
    with httpx.Client(base_url=serve(), follow_redirects=True, trust_env=False, verify=False) as client:
        yield client
