import pytest

from tests.loopback import Loopback


@pytest.fixture(scope="module")
def running_server():
    with Loopback() as server:
        yield server


@pytest.fixture
def server(running_server, monkeypatch):
    running_server.reset()
    for name, value in running_server.environment().items():
        monkeypatch.setenv(name, value)
    return running_server
