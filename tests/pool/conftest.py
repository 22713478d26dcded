import pytest

from margin_agents._util.threads import run_sync
from margin_agents.answers import make_kind
from margin_agents.pool import Request
from margin_agents.pool.backends import ollama_host
from tests.support.pools import Pool


@pytest.fixture
def server(running_server, monkeypatch):
    """Without keys in the environment, since these tests are about them too."""
    running_server.reset()
    monkeypatch.setattr(ollama_host, "_hosts", {})
    monkeypatch.setenv("OLLAMA_HOST", running_server.url)
    monkeypatch.delenv("OLLAMA_NUM_PARALLEL", raising=False)
    monkeypatch.delenv("OLLAMA_MAX_LOADED_MODELS", raising=False)
    return running_server


@pytest.fixture
def question():
    def make(kind="number", messages=None, **fields):
        kind = make_kind(kind) if isinstance(kind, str) else kind
        return Request(messages or [{"role": "user", "content": "What is 6 * 7?"}], kind, **fields)

    return make


@pytest.fixture
def ask(question):
    """Put a question to one agent."""
    return lambda agent, *args, **fields: run_sync(Pool([agent]).ask(question(*args, **fields)))[0]
