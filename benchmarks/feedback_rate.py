"""Feedback per second from several processes, into one scope and into a scope each.

python -m benchmarks.feedback_rate [CHECKOUT]

With the path of another checkout, such as the last release's, the two take turns on one server.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from margin_agents import Router
from tests.support.postgres import Postgres
from tests.support.simulation import World

OUTCOMES, ROUNDS, TARGET = 400, 5, 2.5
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
        names = [f"scope {number % scopes}" for number in range(processes)]
        jobs = [workers.submit(send, address, name, OUTCOMES // processes, start) for name in names]
        began, ended = zip(*(job.result() for job in jobs), strict=True)
    return OUTCOMES / (max(ended) - min(began))


def rate_of(checkout, *arguments):
    """Run this file on the package in `checkout`."""
    command = [sys.executable, __file__, "--measure", json.dumps(arguments)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))


def main(others):
    checkouts, ratios = [Path(__file__).parents[1], *others], {}
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        stores = {"PostgreSQL": server.new_database, "SQLite": lambda: f"{tempfile.mkdtemp(dir=folder)}/db"}
        for name, new_store in stores.items():
            for set_up in SET_UPS:
                rounds = [[rate_of(path, new_store(), *set_up) for path in checkouts] for _ in range(ROUNDS)]
                ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
                line = f"{name:11}processes {set_up[0]}, scopes {set_up[1]}: {ours:4.0f} a second"
                if theirs:
                    ratio = ratios[name, set_up] = statistics.median(new / old for new, old in rounds)
                    line += f", against {theirs[0]:4.0f}: {ratio:.2f} times"
                print(line, flush=True)
    if not others:
        return 0
    print(f"target for one process on PostgreSQL: at least {TARGET} times")
    return int(ratios["PostgreSQL", SET_UPS[0]] < TARGET)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(rate(*json.loads(sys.argv[2])))
    else:
        sys.exit(main(sys.argv[1:2]))
