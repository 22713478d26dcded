"""Only a write migrates a store, so that looking at one leaves its running workers alone."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from margin_agents import Router
from margin_agents.cli import main
from margin_agents.store import database, migrations
from tests.support.released import DATA, connected, everything, holds, write_format
from tests.support.simulation import responses

pytestmark = pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(params=[1, 2])
def written(request, address):
    write_format(request.param, address)
    return json.loads((DATA / f"format{request.param}.json").read_text())


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def format_of(address):
    with connected(address) as connection:
        return connection.exec_driver_sql("SELECT version FROM margin_format").scalar()


def contents(address):
    return everything(address) if "://" in address else Path(address).read_bytes()


def test_reading_shows_all_and_changes_nothing(address, written, tmp_path):
    before, router = contents(address), Router(store=address)
    assert holds(router.status().model_dump(), written["status"])
    for key, decision in written["decisions"].items():
        assert holds(router.decisions(key)[0].model_dump(mode="json"), decision)
    waiting = router.review(1)[0]
    router.close()
    assert "text" in run("status", "--store", address)
    assert waiting.agent in run("show", waiting.id, "--store", address)
    assert "Oslo" in run("store", "export", "--ungraded", "--scope", "text", "--store", address)
    assert "scope text" in run("replay", "--scope", "text", "--store", address)
    assert contents(address) == before


def test_a_copy_has_the_same_format_so_that_the_old_release_can_go_back_to_it(address, written, tmp_path):
    before = everything(address)
    run("store", "copy", address, backup := str(tmp_path / "backup.db"))
    assert everything(address) == everything(backup) == before


def test_a_refused_copy_leaves_an_earlier_backup_in_its_format(address, written, tmp_path):
    write_format(2, source := str(tmp_path / "source.db"))
    before = contents(address)
    assert "already holds data" in run("store", "copy", source, address, status=2)
    assert contents(address) == before


def test_a_refused_reset_does_not_migrate(address, written):
    before = contents(address)
    assert "Nothing was learned" in run("store", "reset", "nobody", "--store", address, status=2)
    assert contents(address) == before


def test_an_older_file_can_be_moved(address, tmp_path):
    write_format(1, source := str(tmp_path / "old.db"))
    run("store", "copy", source, address)
    assert everything(address) == everything(source)
    assert Router(store=address).feedback(key="waiting", truth="Oslo") == 1


@pytest.mark.parametrize(
    "write",
    [
        lambda router, address: router.decide(responses(a="x")),
        lambda router, address: router.feedback(key="prose", correct=True, replace=True),
        lambda router, address: router.forget(key="prose"),
        lambda router, address: run("store", "rebuild", "--store", address),
    ],
)
def test_a_write_migrates_and_a_reader_then_sees_it(address, write):
    write_format(2, address)
    reader = Router(store=address)
    reader.status()
    write(writer := Router(store=address), address)
    assert format_of(address) == migrations.FORMAT
    decision = writer.decide(responses(a="x"))
    assert reader.decision(decision.id).answer == "x"


def test_a_reader_sees_what_old_workers_write_once_its_copy_has_expired(address, written, monkeypatch):
    reader = Router(store=address)
    assert reader.decisions("renamed") == []
    with connected(address) as connection:
        connection.exec_driver_sql("UPDATE margin_decisions SET key = 'renamed' WHERE key = 'prose'")
    copy = reader._store.database._copy
    monkeypatch.setattr(database.time, "monotonic", lambda: copy.expires + 1)
    assert len(reader.decisions("renamed")) == 1


def test_a_damaged_decision_keeps_no_other_from_being_migrated(address, written):
    with connected(address) as connection:
        connection.exec_driver_sql("UPDATE margin_decisions SET record = '[' WHERE key = 'prose'")
    router = Router(store=address)
    assert router.feedback(key="added", truth="Lima", replace=True) == 1
    assert router.forget(key="prose") == 1
