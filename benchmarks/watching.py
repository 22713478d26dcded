"""Do `status` and the page's screens take as long on a large store as on a small one?

    python -m benchmarks.watching [--keep FILE]

Both stores hold 30 days of simulated traffic, a fifth of it graded. --keep saves the smaller one.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path
from unittest.mock import patch

from fastapi.testclient import TestClient

from margin_agents import Response, Router
from margin_agents.feedback.teaching import FeedbackRequest, teach
from margin_agents.store.database import Database
from margin_agents.ui import create_app

SIZES, TARGET, HOURS, ROUNDS = (20_000, 200_000), 2, 30 * 24, 7
LABELS = ["billing", "bug", "shipping", "account"]
AGENTS = {"large": (0.92, 0.004, 2.4), "medium": (0.87, 0.0012, 1.1), "small": (0.8, 0.0003, 0.6)}
"""Accuracy, cost and seconds. In the last days, `medium` gets worse."""
VOTED = 25
"""Decisions an hour that are really voted on. The others are copies, which is far quicker."""


def responses(rng, truth, hours_ago):
    hardness = rng.expovariate(1)
    for agent, (accuracy, cost, seconds) in AGENTS.items():
        accuracy = 0.55 if agent == "medium" and hours_ago < 100 else accuracy
        is_right = rng.random() > (1 - accuracy) * hardness
        yield Response(
            agent=agent,
            answer=truth if is_right else rng.choice([one for one in LABELS if one != truth]),
            confidence=round(rng.uniform(0.75 if is_right else 0.6, 1), 2),
            cost=cost * rng.uniform(0.5, 1.5),
            seconds=seconds * rng.lognormvariate(0, 0.3),
        )


def fill(address, size):
    router, rng, now = Router(store=address, store_text=True, scope="tickets"), random.Random(0), time.time()
    for hour in range(HOURS):
        count = (hour + 1) * size // HOURS - hour * size // HOURS
        with patch("time.time", lambda moment=now - (HOURS - hour) * 3600: moment + rng.random()):
            truths = {}
            for _ in range(VOTED):
                truth, task = rng.choice(LABELS), f"Ticket {rng.randrange(10**6)}"
                given = responses(rng, truth, HOURS - hour)
                truths[router.decide(given, task=task, choices=LABELS).id] = truth
            voted, copies = router._store.find("id", *truths), []
            for record, *_ in rng.choices(voted, k=count - VOTED):
                copies.append(
                    record._replace(decision=record.decision.model_copy(update={"id": uuid.uuid4().hex}))
                )
                truths[copies[-1].decision.id] = truths[record.decision.id]
            router._store.record(copies)
            graded = rng.sample(list(truths), count // 5)
            teach(router._store, [FeedbackRequest.of(one, {"truth": truths[one]}) for one in graded], {})
    return router


def jobs(router):
    client = TestClient(create_app(lambda: router), "http://localhost", client=("127.0.0.1", 1))
    one, middle = router.review(1)[0].id, f"{time.time() - HOURS * 1800}_0"
    screens = {
        "overview": "/",
        "overview of all": "/?since=all",
        "decisions": "/decisions",
        "wrong ones, far back": f"/decisions?only=wrong&before={middle}",
        "a search that finds nothing": "/decisions?find=nothing",
        "one decision": f"/decision?id={one}",
        "review": "/review",
    }
    return {
        "status": router.status,
        "status --since 7d": lambda: router.status(since="7d"),
        **{name: lambda path=path: client.get(path).raise_for_status() for name, path in screens.items()},
    }


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", metavar="FILE")
    keep, worst = parser.parse_args().keep, 0
    with tempfile.TemporaryDirectory() as folder:
        routers = [fill(Path(folder, f"{size}.db"), size) for size in SIZES]
        if keep:
            routers[0]._store.database.copy_into(Database(keep))
        small, large = map(jobs, routers)
        for name in small:
            rounds = [(seconds(small[name]), seconds(large[name])) for _ in range(ROUNDS)]
            first, second = map(statistics.median, zip(*rounds, strict=True))
            worst = max(worst, second / first)
            print(f"{name:30} {first * 1000:6.0f} ms {second * 1000:6.0f} ms   ratio {second / first:.2f}")
    print(f"Worst ratio: {worst:.2f} (target: {TARGET})")
    return worst <= TARGET


if __name__ == "__main__":
    sys.exit(not main())
