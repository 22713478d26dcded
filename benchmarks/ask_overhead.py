"""An ask of five 200 ms agents, with a SQLite store, against a bare gather of the same calls."""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from margin_agents import Agent, Router
from margin_agents.answers import make_kind
from margin_agents.pool.backends.litellm import load_litellm
from margin_agents.pool.prompts import Prompts

TARGET = 1.10
ROUNDS, WARM_UP = 40, 5
MODELS = [f"openai/model-{number}" for number in range(5)]
TASK = [{"role": "user", "content": "What is 6 * 7?"}]


async def measure(address: str, folder: str) -> tuple[float, float]:
    litellm = load_litellm()
    options = {"api_base": f"{address}/v1", "api_key": "none"}
    router = Router([Agent(model, **options) for model in MODELS], store=Path(folder) / "margin.db")
    messages = Prompts().prepare(TASK, make_kind("number"), verbalized=True)
    bare, ours = [], []
    for _ in range(WARM_UP + ROUNDS):  # in turns, so that the machine's load falls on both alike
        start = time.perf_counter()
        await asyncio.gather(*(litellm.acompletion(model, messages, **options) for model in MODELS))
        bare.append(time.perf_counter() - start)
        await asyncio.sleep(0.05)  # LiteLLM logs after it returns; neither side pays for the other's
        start = time.perf_counter()
        decision = await router.aask(TASK, kind="number")
        ours.append(time.perf_counter() - start)
        assert len(decision.responses) == len(MODELS), decision.failures
        await asyncio.sleep(0.05)
    router.close()
    return statistics.median(bare[WARM_UP:]), statistics.median(ours[WARM_UP:])


def compare(measure, target: float) -> int:
    """Run `measure` against 200 ms models, and report the ratio of its two medians."""
    command = [sys.executable, "-m", "tests.support.loopback", "0.2"]
    with (
        subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            bare, ours = asyncio.run(measure(server.stdout.readline().strip(), folder))
        finally:
            server.terminate()
    print(f"bare {bare * 1000:.1f} ms, ours {ours * 1000:.1f} ms (medians of {ROUNDS})")
    print(f"ratio {ours / bare:.3f}, target at most {target:.2f}")
    return int(ours / bare > target)


if __name__ == "__main__":
    sys.exit(compare(measure, TARGET))
