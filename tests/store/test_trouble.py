"""Stores that are damaged, too new, full or away."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from margin_agents import Agent, Router, StoreError
from tests.support.released import connected
from tests.support.simulation import World, counts, responses


def altered(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.fixture
def path(tmp_path):
    router = Router(store=tmp_path / "margin.db")
    World(a=0.5).play(router, 3)
    router.close()
    return tmp_path / "margin.db"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("Dear diary, " * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: altered(path, "DROP TABLE margin_events"), "damaged"),
        (lambda path: altered(path, "DROP TABLE margin_format"), "damaged"),
        (lambda path: altered(path, "UPDATE margin_format SET version = 99"), "Upgrade"),
        (lambda path: path.unlink() or altered(path, "CREATE TABLE recipes (name)"), "another program"),
    ],
)
def test_a_store_that_cannot_be_read_is_left_as_it_is(path, spoil, message):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        Router(store=path)
    assert path.read_bytes() == before


def test_only_its_owner_can_read_the_file(tmp_path):
    router = Router(store=tmp_path / "new" / "margin.db")
    router.decide(responses(a="x"))
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "new").iterdir()} == {0o600}


def test_the_environment_names_the_default_store(path, monkeypatch):
    monkeypatch.setenv("MARGIN_AGENTS_STORE", str(path))
    assert counts(Router()) == {"a": 3}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_a_forked_worker_shares_the_store(router):
    decision = router.decide(responses(a="x"))
    if (child := os.fork()) == 0:
        try:
            router.feedback(decision.id, correct=True)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert counts(router) == {"a": 1}


def test_with_postgresql_away_the_error_carries_the_answer_and_the_worker_recovers(postgres):
    router = Router([Agent(lambda messages: "Answer: Oslo", name="a")], store=postgres.new_database())
    earlier = router.ask("?")
    postgres.crash()
    try:
        with pytest.raises(StoreError, match="server is up") as caught:
            router.ask("?")
        with pytest.raises(StoreError):
            router.feedback(earlier.id, correct=True)
    finally:
        postgres.start()
    assert (caught.value.decision.answer, caught.value.decision.id) == ("Oslo", "")
    assert "hunter2" not in str(caught.value)
    assert [router.feedback(one.id, correct=True) for one in (earlier, router.ask("?"))] == [1, 1]


@pytest.mark.parametrize("trusted_seconds", [0, 1000])
def test_a_connection_that_the_server_has_closed_is_replaced(postgres, monkeypatch, trusted_seconds):
    monkeypatch.setattr("margin_agents.store.engines.TRUSTED_SECONDS", trusted_seconds)
    router = Router(store=(address := postgres.new_database()))
    decision = router.decide(responses(a="x"))
    with connected(address) as connection:
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    assert router.feedback(decision.id, correct=True) == 1


FULL_DISK = """
import resource, sys
import pytest
from margin_agents import Response, Router, StoreError

router, given = Router(store=sys.argv[1]), [Response(agent="a", answer="Oslo")]
earlier = router.decide(given)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
with pytest.raises(StoreError, match="has room") as caught:
    router.decide(given)
with pytest.raises(StoreError):
    router.feedback(earlier.id, correct=True)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(caught.value.decision.answer, repr(caught.value.decision.id), router.decide(given).evidence)
print(router.feedback(earlier.id, correct=True), router.decide(given).evidence)
"""


def test_with_no_room_to_write_the_error_carries_the_answer_and_the_worker_recovers(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path / "margin.db"], capture_output=True, text=True
    )
    assert done.stdout.split() == ["Oslo", "''", "0", "1", "1"], done.stderr
