"""Feedback per second from several processes, into one scope and into a scope each.

python -m benchmarks.feedback_rate
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from margin_agents import Router
from tests.support.postgres import Postgres
from tests.support.simulation import World

OUTCOMES = 1200
SET_UPS = [(1, 1), (4, 1), (4, 4)]
"""Processes and scopes."""


def send(address, scope, count, start):
    router, world = Router(store=address, scope=scope), World(a=0.9, b=0.8, c=0.7, d=0.6, e=0.5)
    ids = [router.decide(world.responses()).id for _ in range(count)]
    start.wait()
    began = time.monotonic()
    for decision in ids:
        router.feedback(decision, truth="right")
    return began, time.monotonic()


def rate(address, processes, scopes):
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(processes) as workers:
        start = manager.Barrier(processes)
        names = [f"{processes} on {scopes}: {number % scopes}" for number in range(processes)]
        jobs = [workers.submit(send, address, name, OUTCOMES // processes, start) for name in names]
        began, ended = zip(*(job.result() for job in jobs), strict=True)
    return OUTCOMES / (max(ended) - min(began))


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        for name, address in (("SQLite", f"{folder}/margin.db"), ("PostgreSQL", server.new_database())):
            rates = [rate(address, *set_up) for set_up in SET_UPS]
            for (processes, scopes), measured in zip(SET_UPS, rates, strict=True):
                print(
                    f"{name:11}processes {processes}, scopes {scopes}: {measured:4.0f} a second, "
                    f"{measured / rates[0]:.2f} of one process"
                )


if __name__ == "__main__":
    main()
