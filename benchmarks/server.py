"""The server keeps up with a bare endpoint that only gathers the same LiteLLM calls, and its memory is flat.

Each is one process, asked by 64 clients. A request calls three models (for memory, one). These are a loopback
fake that answers at once, so no waiting hides the server's own work. The server is `margin-agents serve` on a
SQLite file. The bare endpoint gets the same settings of the garbage collector.

    python benchmarks/server.py [speed] [memory]
"""

import asyncio
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import psutil

SPEED_TARGET, MEMORY_TARGET = 0.8, 1.05
CLIENTS = 64
ROUNDS, ROUND = 9, 384
WARM_UP, REQUESTS = 1_000, 10_000
# Names with a price: for any other, LiteLLM does a slow search, which would flatter the ratio.
MODELS = ["openai/gpt-4o-mini", "openai/gpt-4o", "openai/gpt-4.1-mini"]


def serve_bare(port):
    import litellm
    import uvicorn
    from fastapi import FastAPI, Request, Response

    from margin_agents.cli.serve import calm_the_collector

    app = FastAPI()

    @app.post("/v1/chat/completions")
    async def chat(request: Request):
        messages = (await request.json())["messages"]
        replies = await asyncio.gather(*(litellm.acompletion(model, messages) for model in MODELS))
        return Response(replies[0].model_dump_json(), media_type="application/json")

    calm_the_collector()
    uvicorn.run(app, port=port, log_level="warning", access_log=False, timeout_keep_alive=75)


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parents[1], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Endpoint:
    def __init__(self, stack, upstream, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        environment = {
            "PATH": os.environ["PATH"],
            "OPENAI_API_BASE": f"{upstream}/v1",
            "OPENAI_API_KEY": "unused",
            "OLLAMA_HOST": upstream,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_MODE": "PRODUCTION",
        }
        started = stack.enter_context(running(*arguments, str(address[1]), env=environment))
        self.process, self.url = psutil.Process(started.pid), f"http://127.0.0.1:{address[1]}/v1"
        while started.poll() is None:
            with socket.socket() as trial:
                if trial.connect_ex(address) == 0:
                    return
            time.sleep(0.2)
        sys.exit("An endpoint did not start.")

    def load(self, count, *, feedback=False):
        """Requests a second, and the endpoint's processor time for each."""
        began, used = time.monotonic(), sum(self.process.cpu_times()[:2])
        asyncio.run(self._clients(iter(range(count)), feedback))
        return count / (time.monotonic() - began), (sum(self.process.cpu_times()[:2]) - used) / count

    async def _clients(self, numbers, feedback):
        async def post(path, **body):
            async with session.post(self.url + path, json=body, raise_for_status=True) as response:
                return await response.json()

        async def client():
            for number in numbers:
                messages = [{"role": "user", "content": f"What is {number} + {time.time_ns()}?"}]
                reply = await post("/chat/completions", model="margin", messages=messages)
                assert "margin" not in reply or not reply["margin"]["failures"], reply
                if feedback and number % 2:
                    await post("/feedback", id=reply["id"], correct=number % 3 > 0)

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(client() for _ in range(CLIENTS)))


def speed(server, bare):
    for endpoint in (server, bare):
        endpoint.load(2 * CLIENTS)
    rounds = [(server.load(ROUND), bare.load(ROUND)) for _ in range(ROUNDS)]
    for name, results in zip(("server", "bare endpoint"), zip(*rounds, strict=True), strict=True):
        rate, seconds = map(statistics.median, zip(*results, strict=True))
        print(f"{name}: {rate:.0f} requests a second, {seconds * 1000:.1f} ms of processor time each")
    ratios = [ours / theirs for (ours, _), (theirs, _) in rounds]
    ratio = statistics.median(ratios)
    spread = f"by round {' '.join(f'{one:.2f}' for one in ratios)}"
    print(f"the server reaches {ratio:.2f} of the bare endpoint (target {SPEED_TARGET}; {spread})")
    return ratio >= SPEED_TARGET


def memory(server):
    """Every second request gets feedback, and the rest wait for it."""
    sizes = []
    for count in [WARM_UP] + [REQUESTS // 5] * 5:
        server.load(count, feedback=True)
        sizes.append(server.process.memory_info().rss / 1e6)
        print(f"after {count:,} more requests: {sizes[-1]:.1f} MB resident", flush=True)
    ratio = max(sizes) / sizes[0]
    print(f"over {REQUESTS:,} requests memory grows {ratio:.3f} times (target {MEMORY_TARGET})")
    return ratio <= MEMORY_TARGET


def main(parts):
    if not parts <= {"speed", "memory"}:
        sys.exit(__doc__)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        fake = stack.enter_context(running("-m", "tests.support.loopback", stdout=subprocess.PIPE, text=True))
        upstream = fake.stdout.readline().strip()

        def server(models):
            options = [f"--store={folder}/{len(models)}.db", *(f"--model={model}" for model in models)]
            return Endpoint(stack, upstream, "-m", "margin_agents.cli", "serve", *options, "--port")

        fast = "speed" not in parts or speed(server(MODELS), Endpoint(stack, upstream, __file__, "bare"))
        flat = "memory" not in parts or memory(server(MODELS[:1]))
    sys.exit(not (fast and flat))


if __name__ == "__main__":
    if sys.argv[1:2] == ["bare"]:
        serve_bare(int(sys.argv[2]))
    else:
        main(set(sys.argv[1:]) or {"speed", "memory"})
