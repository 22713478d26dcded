"""The CPU time of merging five records and learning from a truth, at the usual size and at ten times it."""

import json
import random
import statistics
import sys
import time

from margin_agents import Response, Router

ROUNDS, MOST_GROWTH = 7, 1.5
rng = random.Random(0)
WORDS = [f"{rng.getrandbits(24):x}" for _ in range(500)]


def slip(value):
    return rng.choice(WORDS) if rng.random() < 0.15 else value


def flat(size):
    truth = {f"field {number}": rng.choice(WORDS) for number in range(size)}
    return truth, [{key: slip(value) for key, value in truth.items()} for _ in range(5)]


def listed(size):
    lines = [
        {"item": " ".join(rng.sample(WORDS, 3)), "quantity": rng.randint(1, 5), "price": rng.randint(1, 999)}
        for _ in range(size)
    ]
    copies = [[{key: slip(value) for key, value in line.items()} for line in lines] for _ in range(5)]
    return {"lines": lines}, [{"lines": rng.sample(own, size - size // 10)} for own in copies]


def seconds(truth, records):
    responses = [Response(agent=str(number), answer=json.dumps(one)) for number, one in enumerate(records)]
    router, started = Router(store=":memory:"), time.thread_time()
    router.feedback(router.decide(responses, per_field=True).id, truth=truth)
    return time.thread_time() - started


missed = False
for what, make, size in (("fields", flat, 200), ("items", listed, 20)):
    usual, large = (statistics.median(seconds(*make(n)) for _ in range(ROUNDS)) for n in (size, 10 * size))
    print(
        f"{10 * size:,} {what} take {large:.2f} s: for each, {large / usual / 10:.2f} of the time among "
        f"{size}, target at most {MOST_GROWTH}"
    )
    missed |= large > 10 * MOST_GROWTH * usual
sys.exit(missed)
