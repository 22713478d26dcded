import pytest

from margin_agents import Router


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def address(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return ":memory:" if request.param == "memory" else str(tmp_path / "margin.db")


@pytest.fixture
def router(address):
    router = Router(store=address)
    yield router
    router.close()


@pytest.fixture
def short_checkpoints(monkeypatch):
    monkeypatch.setattr("margin_agents.store.log.CHECKPOINT_EVERY", 7)
