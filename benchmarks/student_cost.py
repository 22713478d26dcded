"""What labelling costs at 250 labels, with five agents and the text stored, on SQLite.

It measures the CPU time of decide plus feedback against that of a LiteLLM call, and how soon a new process
has made its first decision. It does so after 20,000 outcomes, and again after ten times as many. Most of
those are copies made in SQL, and the last 10,000 are taught in the usual way.
"""

import asyncio
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from string import ascii_lowercase

from benchmarks.decide_cost import BATCH, ROUNDS, call, cpu_per_task, loopback
from margin_agents import Response, Router

MOST_CALLS, MOST_SECONDS, MOST_GROWTH, MOST_CORES = 2, 2, 1.25, 1.1
LABELS = [f"product group {number}" for number in range(250)]

rng = random.Random(0)
WORDS = ["".join(rng.choices(ascii_lowercase, k=rng.randint(3, 9))) for _ in range(5000)]


def work(router, tasks):
    """Each text has twelve words, of which three are typical of its label."""
    for _ in range(tasks):
        truth = rng.randrange(len(LABELS))
        text = " ".join(rng.sample(WORDS[truth * 20 : truth * 20 + 20], 3) + rng.sample(WORDS, 9))
        answers = [LABELS[truth - (rng.random() < 0.3) * rng.randint(1, 5)] for _ in range(5)]
        responses = [
            Response(agent=f"model-{n}", answer=own, confidence=0.9) for n, own in enumerate(answers)
        ]
        router.feedback(router.decide(responses, choices=LABELS, task=text).id, truth=LABELS[truth])


def busy_cores(router, tasks):
    """More than one means that NumPy's threads spin, at the cost of a local model."""
    started, used = time.monotonic(), time.process_time()
    work(router, tasks)
    return (time.process_time() - used) / (time.monotonic() - started)


def start(store):
    """Time a new process from its launch to its first decision, and give its peak memory in MB."""
    code = (
        "from margin_agents import Response, Router; "
        f"Router(store={str(store)!r}).decide([Response(agent='model-0', answer={LABELS[0]!r})], "
        f"choices={LABELS!r}, task={WORDS[0]!r}); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    started = time.monotonic()
    peak = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    return time.monotonic() - started, int(peak) / 1024


def measure(router, store, address):
    with asyncio.Runner() as runner:
        runner.run(call(address, 10))
        jobs = [lambda: runner.run(call(address, BATCH)), lambda: work(router, BATCH)]
        rounds = [[cpu_per_task(job) for job in jobs] for _ in range(ROUNDS)]
    litellm, ours = map(statistics.median, zip(*rounds, strict=True))
    seconds, fresh = min(start(store) for _ in range(3))
    return ours / litellm, seconds, fresh, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def multiply(store, times):
    """Append so many copies of every decision and outcome to the store."""
    with closing(sqlite3.connect(store)) as connection, connection:
        [last] = connection.execute("SELECT last_event FROM margin_scopes").fetchone()
        for table in ("decisions", "texts", "events"):
            connection.execute(f"CREATE TEMP TABLE first_{table} AS SELECT * FROM margin_{table}")
            names = [column[1] for column in connection.execute(f"PRAGMA table_info(margin_{table})")]
            for copy in range(1, times + 1):
                changed = {name: f"{name} || '-{copy}'" for name in ("id", "decision")}
                changed |= {name: f"{name} + ({name} > 0) * {copy * last}" for name in ("number", "event")}
                columns = ", ".join(changed.get(name, f'"{name}"') for name in names)
                connection.execute(f"INSERT INTO margin_{table} SELECT {columns} FROM first_{table}")
        connection.execute("UPDATE margin_scopes SET last_event = ?, revision = 0", [(times + 1) * last])


def count(store):
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute("SELECT count(*) FROM margin_decisions").fetchone()[0]


def main():
    figures, cores = [], 0
    with loopback() as address, tempfile.TemporaryDirectory() as folder:
        router = Router(store=(store := Path(folder, "labels.db")), store_text=True)
        for copies, taught in ((0, 20_000), (9, 10_000)):
            if copies:
                multiply(store, copies)
            cores = max(cores, busy_cores(router, taught))
            figures.append(measure(router, store, address))
            print(
                "after {:,} decisions: the CPU of {:.2f} LiteLLM calls; a new process is ready in {:.2f} s "
                "with {:.0f} MB; this one has had {:.0f} MB".format(count(store), *figures[-1]),
                flush=True,
            )
    growth = max(late / early for early, late in zip(*figures, strict=True))
    print(f"targets: under {MOST_CALLS} calls, under {MOST_SECONDS} s, growth of at most {MOST_GROWTH}")
    print(f"labelling keeps {cores:.2f} cores busy, target at most {MOST_CORES}")
    calls, seconds, *_ = figures[0]
    return int(calls >= MOST_CALLS or seconds >= MOST_SECONDS or growth > MOST_GROWTH or cores > MOST_CORES)


if __name__ == "__main__":
    sys.exit(main())
