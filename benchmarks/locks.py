"""The slowest decision during slow work on the store, over the time of that work.

python -m benchmarks.locks

One neighbour is a thread of the same router, and one is another process. Each decides and gives feedback,
in another scope and in the one that is being worked on.
"""

import multiprocessing
import sys
import tempfile
import threading
import time

from margin_agents import Kind, Router
from margin_agents.store import upkeep
from margin_agents.store.database import Database
from tests.support.postgres import Postgres
from tests.support.simulation import World, responses

TARGET, OUTCOMES, COMPARISON_SECONDS = 1 / 20, 20_000, 4
POOL = {"a": 0.9, "b": 0.8, "c": 0.7, "d": 0.6, "e": 0.5}

processes = multiprocessing.get_context("spawn")


class Slow(Kind):
    name = "slow"

    def same(self, first, second):
        time.sleep(COMPARISON_SECONDS)
        return first == second


def neighbour(router, ready, done, slowest):
    router, world = Router(store=router) if isinstance(router, str) else router, World(**POOL)
    world.play(router, 3, scope="other")
    ready.wait()
    while not done.wait(0.02):
        for scope in ("other", "text"):
            given, start = world.responses(), time.perf_counter()
            decision = router.decide(given, scope=scope)
            decided = time.perf_counter()
            router.feedback(decision.id, truth="right")
            slowest[:] = max(slowest[0], decided - start), max(slowest[1], time.perf_counter() - decided)


def during(work, router, address):
    ready, done = processes.Barrier(3), processes.Event()
    slowest = [processes.Array("d", 2) for _ in range(2)]
    neighbours = [
        threading.Thread(target=neighbour, args=(router, ready, done, slowest[0])),
        processes.Process(target=neighbour, args=(address, ready, done, slowest[1])),
    ]
    for one in neighbours:
        one.start()
    ready.wait()
    start = time.perf_counter()
    try:
        assert work()
        seconds = time.perf_counter() - start
    finally:
        done.set()
        for one in neighbours:
            one.join()
    assert neighbours[1].exitcode == 0 and all(one[0] for one in slowest)
    return seconds, max(one[0] for one in slowest), max(one[1] for one in slowest)


def measure(address, thumbed):
    router = Router(store=address)
    compared = router.decide(responses(a="x"), kind=Slow())
    works = {
        "correction": lambda: router.feedback(thumbed, truth="right"),
        "rebuild": lambda: upkeep.rebuild(router._store, "text"),
        "comparison": lambda: router.feedback(compared.id, truth="x"),
    }
    return {name: during(work, router, address) for name, work in works.items()}


def main():
    worst = 0
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        router = Router(store=f"{folder}/margin.db")
        thumbed = router.decide(responses(a="wrong", b=("right", 0.5))).id
        router.feedback(thumbed, correct=False)
        World(**POOL).play(router, OUTCOMES)
        router._store.database.copy_into(Database(shared := server.new_database()))
        for store, address in (("SQLite", f"{folder}/margin.db"), ("PostgreSQL", shared)):
            for name, (seconds, decision, feedback) in measure(address, thumbed).items():
                print(
                    f"{store:11}{name:11}{seconds:5.1f} s; slowest decision {decision:.3f} s "
                    f"({decision / seconds:.3f}), feedback {feedback:.3f} s ({feedback / seconds:.3f})"
                )
                worst = max(worst, decision / seconds)
    print(f"worst ratio of a decision {worst:.3f}, target under {TARGET}")
    return int(worst >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
