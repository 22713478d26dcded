"""Eight workers on one store, of which some are killed."""

import multiprocessing
import time
from collections import Counter

import pytest
import sqlalchemy as sa

from margin_agents import Router
from margin_agents.store import upkeep
from margin_agents.store.codec.learners import learner_text
from tests.support.released import connected, everything, files_of, write_format
from tests.support.simulation import counts
from tests.support.workers import forget, send_feedback, spend

WORKERS, OUTCOMES, LEAVERS = 8, 400, 10
SECRET = "Quillfeather"

processes = multiprocessing.get_context("forkserver")  # so that the package is imported once
processes.set_forkserver_preload(["pytest", "tests.support.workers"])


def waiting_decisions(address):
    write_format(1, address)
    ids = [f"copy{number}" for number in range(OUTCOMES)]
    copy = """INSERT INTO margin_decisions SELECT :id, scope, NULL, time, ballot, replace(record, id, :id)
        FROM margin_decisions WHERE key = 'extracted'"""
    leavers = f"""INSERT INTO margin_decisions SELECT :id, scope, 'leaver', time, ballot,
        replace(replace(record, id, :id), 'Ada', '{SECRET}') FROM margin_decisions WHERE key = 'extracted'"""
    with connected(address) as connection:
        connection.execute(sa.text(copy), [{"id": decision} for decision in ids])
        connection.execute(sa.text(leavers), [{"id": f"leaver{number}"} for number in range(LEAVERS)])
    return ids


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_every_acknowledged_outcome_counts_exactly_once(address, tmp_path, request):
    """They start at once on a store of format 1, and send every outcome twice.

    Some die in the midst of the migration and others later, and PostgreSQL crashes both times. Meanwhile
    a customer is forgotten, by a process that dies twice before it gets through.
    """
    ids, workers = waiting_decisions(address), {}
    unmigrated, receipts = everything(address), [tmp_path / f"receipts{number}" for number in range(WORKERS)]

    def start(number, *, hang_in_migration=False):
        receipts[number].touch()
        share = ids[number // 2 :: WORKERS // 2]  # two workers race through each
        marker = tmp_path / f"migrating{number}" if hang_in_migration else None
        workers[number] = processes.Process(
            target=send_feedback, args=(address, share, receipts[number], marker)
        )
        workers[number].start()

    def start_forgetting(stops=None):
        workers["forget"] = processes.Process(
            target=forget, args=(address, "leaver", tmp_path / f"{stops}", stops)
        )
        workers["forget"].start()

    def kill(number):
        workers[number].kill()
        workers[number].join()

    def wait_until(condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            assert any(worker.is_alive() for worker in workers.values()) and time.monotonic() < deadline
            time.sleep(0.02)
        return found

    def crash_postgresql():
        if "://" in address:
            request.getfixturevalue("postgres").crash()
            request.getfixturevalue("postgres").start()

    def acknowledged():
        return [line.split() for file in receipts for line in file.read_text().splitlines()]

    try:
        for number in range(WORKERS):
            start(number, hang_in_migration=True)
        for death in range(WORKERS):  # each in turn gets as far as the commit
            marker = wait_until(lambda: next(tmp_path.glob("migrating*"), None))
            marker.unlink()
            if death == WORKERS - 1:
                crash_postgresql()
            kill(int(marker.name.removeprefix("migrating")))
        assert everything(address) == unmigrated
        for number in range(WORKERS):
            start(number)
        for round_ in range(1, 7):
            wait_until(lambda due=round_ * OUTCOMES // 4: len(acknowledged()) >= due)
            alive = [number for number in range(WORKERS) if workers[number].is_alive()]
            kill(busy := max(alive or [0], key=lambda number: receipts[number].stat().st_mtime))
            start(busy)
            if round_ == 1:
                assert Router(store=address).feedback(key="leaver", truth={"name": SECRET}) == LEAVERS
            if stops := {2: "commit", 4: "files"}.get(round_):
                start_forgetting(stops)
                wait_until((tmp_path / stops).exists)
                kill("forget")
                assert len(Router(store=address).decisions("leaver")) == (LEAVERS if round_ == 2 else 0)
            if round_ == 5:
                start_forgetting()
            if round_ % 3 == 0:
                crash_postgresql()
        assert [worker.join(300) or worker.exitcode for worker in workers.values()] == [0] * (WORKERS + 1)
    finally:
        for number in workers:
            kill(number)

    router = Router(store=address)
    assert Counter(decision for decision, _ in acknowledged()) == dict.fromkeys(ids, 2)
    assert max(Counter(decision for decision, news in acknowledged() if news == "1").values()) == 1
    assert counts(router, "json") == {"a": OUTCOMES}
    before = learner_text(router._store.learner("json"))
    assert upkeep.rebuild(router._store, "json") == OUTCOMES + LEAVERS + 1
    assert learner_text(router._store.learner("json")) == before
    assert SECRET.encode() not in files_of(address, request)


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_one_budget_holds_for_all(address, tmp_path):
    (bills := tmp_path / "bills").touch()
    workers = [
        processes.Process(target=spend, args=(address, bills, "4/month", 0.01)) for _ in range(WORKERS)
    ]
    for worker in workers:
        worker.start()
    for killed, worker in enumerate(workers[:3], 1):
        while bills.read_text().count("call") < 80 * killed:
            assert any(one.is_alive() for one in workers)
            time.sleep(0.01)
        worker.kill()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers[3:]] == [0] * (WORKERS - 3)
    # A killed worker may have been charged for two calls that it never made.
    assert 400 - 3 * 2 <= bills.read_text().count("call") <= 400
