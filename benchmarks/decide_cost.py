"""The CPU time of decide plus feedback for five agents on SQLite, against that of one LiteLLM call."""

import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from margin_agents import Response, Router
from margin_agents.pool.backends.litellm import load_litellm

ROUNDS, BATCH = 15, 40
YOUNG, OLD, CROWD = 1_000, 100_000, 30
MOST_GROWTH = 1.2

rng = random.Random(0)


def work(router, tasks, agents=5):
    for _ in range(tasks):
        responses = [
            Response(
                agent=f"model-{number}", answer=rng.choice("AAABC"), confidence=rng.randint(50, 100) / 100
            )
            for number in rng.sample(range(agents), 5)
        ]
        router.feedback(router.decide(responses).id, truth="A")


async def call(address, times):
    options = {"api_base": f"{address}/v1", "api_key": "none"}
    for _ in range(times):
        await load_litellm().acompletion("openai/model", [{"role": "user", "content": "6 * 7?"}], **options)
    await asyncio.sleep(0.05)  # its logging runs after the call has returned


def cpu_per_task(job):
    start = time.process_time()
    job()
    return (time.process_time() - start) / BATCH


def measure(address, folder):
    young, old, crowded = (Router(store=folder / f"{name}.db") for name in ("young", "old", "crowded"))
    work(old, OLD)
    work(young, YOUNG)
    work(crowded, YOUNG, CROWD)
    with asyncio.Runner() as runner:
        runner.run(call(address, 10))
        jobs = [
            lambda: runner.run(call(address, BATCH)),
            lambda: work(young, BATCH),
            lambda: work(old, BATCH),
            lambda: work(crowded, BATCH, CROWD),
        ]
        rounds = [[cpu_per_task(job) for job in jobs] for _ in range(ROUNDS)]
    return map(statistics.median, zip(*rounds, strict=True))


@contextmanager
def loopback():
    """In a process of its own, so that its CPU time isn't counted."""
    command, root = [sys.executable, "-m", "tests.support.loopback"], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def main():
    with loopback() as address, tempfile.TemporaryDirectory() as folder:
        litellm, young, old, crowded = measure(address, Path(folder))
    print(f"one LiteLLM call: {litellm * 1000:.2f} ms of CPU")
    print(f"after {YOUNG:,} decisions: {young / litellm:.2f} of that, target under 1")
    print(f"in a scope that has known {CROWD} agents: {crowded / litellm:.2f} of that, target under 1")
    print(f"after {OLD:,} decisions: {old / young:.2f} of the young cost, target at most {MOST_GROWTH}")
    return int(max(young, crowded) >= litellm or old > MOST_GROWTH * young)


if __name__ == "__main__":
    sys.exit(main())
