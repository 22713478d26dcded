"""What a long-lived store costs: a much-used key, many scopes, a migration and a forget, all on SQLite.

python -m benchmarks.growth CHECKOUT

The other checkout is that of the last release. It writes the stores, and its status is timed too.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from margin_agents import Router
from tests.support.simulation import World

SCOPES, TURNS, DECISIONS = 1500, 600, 10_000
world = World(a=0.9, b=0.7, c=0.5)


def seconds(work, *arguments, **options):
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def of_a_used_key():
    router, costs = Router(), []
    for _ in range(TURNS):
        router.decide(world.responses(), key="thread")
        costs.append(seconds(router.feedback, key="thread", correct=True))
    return statistics.median(costs[-50:]) / statistics.median(costs[:50])


def among_many_scopes():
    router, costs = Router(), {100: [], SCOPES: []}
    for _ in range(TURNS):
        router.decide(world.responses(), scope="big")
    for count in [*costs] * 5:
        for number in range(count):
            router.decide(world.responses(), scope=f"tenant {number}")
        costs[count].append(seconds(router.decide, world.responses(), scope="big"))
    return statistics.median(costs[SCOPES]) / statistics.median(costs[100])


def fill(folder):
    """Write both stores, and return the time of a status on that with many scopes."""
    router = Router(store=f"{folder}/large.db", store_text=True)
    for number in range(DECISIONS):
        decision = router.decide(world.responses(), task="Why? " * 100, key=f"task {number}")
        router.feedback(decision.id, truth="right")
    router = Router(store=f"{folder}/many.db")
    for number in range(SCOPES):
        world.play(router, 2, scope=f"tenant {number}")
    return seconds(Router(store=f"{folder}/many.db").status)


def main(checkout):
    print(f"Feedback by a key after {TURNS} turns, over that at first: {(key := of_a_used_key()):.2f}")
    print(f"A decision among {SCOPES:,} scopes, over that among 100: {(scopes := among_many_scopes()):.2f}")
    with tempfile.TemporaryDirectory() as folder:
        command, environment = [sys.executable, __file__, "--fill", folder], {"PYTHONPATH": checkout}
        theirs = float(subprocess.check_output(command, env=os.environ | environment))
        Router(store=f"{folder}/many.db")._store.database.migrate()
        ours = seconds(Router(store=f"{folder}/many.db").status)
        print(f"Status of {SCOPES:,} scopes: {ours:.1f} s, against {theirs:.1f}: {ours / theirs:.2f}")
        router = Router(store=f"{folder}/large.db")
        print(f"Migrating {DECISIONS:,} graded decisions: {seconds(router._store.database.migrate):.1f} s")
        for name, number in (("latest", DECISIONS - 1), ("oldest", 0)):
            print(f"Forgetting the {name}: {seconds(router.forget, key=f'task {number}'):.1f} s")
    return int(key > 1.5 or scopes > 2 or ours > theirs / 2)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--fill":
        print(fill(sys.argv[2]))
    else:
        sys.exit(main(sys.argv[1]))
