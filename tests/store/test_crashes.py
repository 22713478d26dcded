"""Eight workers send every outcome twice, while some are killed and PostgreSQL crashes."""

import subprocess
import sys
import time
from collections import Counter

import pytest

from margin_agents.store import upkeep
from tests.simulation import World, counts

WORKERS, OUTCOMES = 8, 4000
WORKER = """
import sys, time
from pathlib import Path
from margin_agents import Router, StoreError

address, work, receipts = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
router = None
with receipts.open("a", buffering=1) as acknowledged:
    for decision in work.read_text().split()[len(receipts.read_text().splitlines()):]:
        for attempt in range(600):
            try:
                router = router or Router(store=address)
                acknowledged.write(f"{decision} {router.feedback(decision, truth='right')}\\n")
                break
            except StoreError:
                time.sleep(0.1)
        else:
            sys.exit("the store stayed away")
"""


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_every_acknowledged_outcome_counts_exactly_once(router, address, tmp_path, request):
    world = World(a=0.9, b=0.6)
    ids = [router.decide(world.responses()).id for _ in range(OUTCOMES)]
    receipts = [tmp_path / f"receipts{number}" for number in range(WORKERS)]
    for number in range(WORKERS):  # two workers race through each share
        (tmp_path / f"work{number}").write_text(" ".join(ids[number // 2 :: WORKERS // 2]))
        receipts[number].touch()

    def start(number):
        return subprocess.Popen(
            [sys.executable, "-c", WORKER, address, tmp_path / f"work{number}", receipts[number]]
        )

    def acknowledged():
        return [line.split() for file in receipts for line in file.read_text().splitlines()]

    workers = [start(number) for number in range(WORKERS)]
    try:
        for round_ in range(1, 7):
            while len(acknowledged()) < round_ * OUTCOMES // 4:
                assert any(worker.poll() is None for worker in workers)
                time.sleep(0.1)
            busy = max(
                (n for n in range(WORKERS) if workers[n].poll() is None),
                key=lambda n: receipts[n].stat().st_mtime,
            )
            workers[busy].kill()
            workers[busy].wait()
            workers[busy] = start(busy)
            if "://" in address and round_ % 3 == 0:
                request.getfixturevalue("postgres").crash()
                request.getfixturevalue("postgres").start()
        assert [worker.wait(300) for worker in workers] == [0] * WORKERS
    finally:
        for worker in workers:
            worker.kill()

    assert Counter(decision for decision, _ in acknowledged()) == dict.fromkeys(ids, 2)
    assert max(Counter(decision for decision, news in acknowledged() if news == "1").values()) == 1
    assert counts(router) == {"a": OUTCOMES, "b": OUTCOMES}
    before = router._store.learner("text").to_data()
    assert upkeep.rebuild(router._store, "text") == OUTCOMES
    assert router._store.learner("text").to_data() == before
