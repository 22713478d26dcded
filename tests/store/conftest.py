import pytest

from margin_agents import Router


@pytest.fixture
def router(address):
    router = Router(store=address)
    yield router
    router.close()


@pytest.fixture
def short_checkpoints(monkeypatch):
    monkeypatch.setattr("margin_agents.store.log.CHECKPOINT_EVERY", 7)
    monkeypatch.setattr("margin_agents.store.relearning.RECENT", 3)
