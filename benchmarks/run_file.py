"""`run --out` against bare calls at the same concurrency, and its time and memory as the file grows."""

import asyncio
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from margin_agents import Agent, Router
from margin_agents.batch.files import read_tasks
from margin_agents.batch.loop import run_tasks
from margin_agents.batch.output import Output
from margin_agents.batch.predictions import Predictions
from margin_agents.batch.summary import summarize

CONCURRENCY, AGENTS, LABELS = 16, 3, ["billing", "bug", "shipping"]
MOST = 1.25


def model(seconds):
    async def reply(messages):
        await asyncio.sleep(seconds)
        return f"Answer: {random.choices(LABELS, [8, 1, 1])[0]}\nConfidence: 80%"

    return reply


async def bare(rows, seconds):
    slots, reply, started = asyncio.Semaphore(CONCURRENCY), model(seconds), time.perf_counter()

    async def call():
        async with slots:
            await reply([])

    await asyncio.gather(*(call() for _ in range(rows * AGENTS)))
    return time.perf_counter() - started


def labelled(rows, seconds):
    """The time and the peak memory in MB. One row in twenty has a truth."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.csv")
        lines = (f"{n},Ticket {n} is about my order,{LABELS[0] * (n % 20 == 0)}\n" for n in range(rows))
        path.write_text("id,text,label\n" + "".join(lines))
        pool = [Agent(model(seconds), name=str(number)) for number in range(AGENTS)]
        router = Router(pool, store=Path(folder, "margin.db"), concurrency=CONCURRENCY, store_text=True)
        started, file = time.perf_counter(), read_tasks(path, choices=LABELS)
        predictions = Predictions(router, file)
        summarize(predictions.gathered(run_tasks(router, file)), [agent.name for agent in pool])
        predictions.vote_anew()
        Output(Path(folder, "out.csv"), predictions, router._store).write()
        return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    overhead = labelled(2000, 0.2)[0] / asyncio.run(bare(2000, 0.2))
    print(f"2,000 rows take {overhead:.2f} of bare calls, target at most {MOST}", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        usual, large = fresh.map(labelled, [10_000, 100_000], [0, 0])
    growths = [after / before / 10 for before, after in zip(usual, large, strict=True)]
    print(
        f"100,000 rows take {large[0]:.0f} s and {large[1]:.0f} MB. For each row, that is {growths[0]:.2f} "
        f"of the time and {growths[1]:.2f} of the memory at 10,000, target at most {MOST}"
    )
    return int(max(overhead, *growths) > MOST)


if __name__ == "__main__":
    sys.exit(main())
