"""An ask of three models on an Ollama without a GPU, against asking them one after another.

The Ollama at $OLLAMA_HOST must have the models of smollm2.toml. Cold rounds unload them first.
"""

import statistics
import sys
import time
import tomllib
from pathlib import Path

import httpx

from margin_agents import Router
from margin_agents.pool.backends import ollama_host

TARGET, ROUNDS = 1.10, 5
POOL = tomllib.loads(Path(__file__).with_name("smollm2.toml").read_text())
MODELS = [agent["model"] for agent in POOL["agents"]]
TASK, PARAMS = "Count from 1 to 12.", {"temperature": 0, "max_tokens": 200}


def seconds(pools, cold):
    if cold:
        api = f"{ollama_host.host_at().address}/api"
        while loaded := httpx.get(f"{api}/ps").json()["models"]:
            httpx.post(f"{api}/generate", json={"model": loaded[0]["model"], "keep_alive": 0})
            time.sleep(0.1)
        ollama_host._hosts.clear()  # as in a new process, which doesn't know where the models will run
    start = time.perf_counter()
    for pool in pools:
        assert not Router(pool).ask(TASK, kind="open", params=PARAMS).failures
    return time.perf_counter() - start


def main():
    in_turn = [[model] for model in MODELS]
    seconds(in_turn, cold=False)
    worst = 0
    for cold in (True, False):
        rounds = [(seconds([MODELS], cold), seconds(in_turn, cold)) for _ in range(ROUNDS)]
        ratio = statistics.median(together / apart for together, apart in rounds)
        print(f"{'cold' if cold else 'warm'}: {ratio:.2f} of {rounds[-1][1]:.1f} s, target at most {TARGET}")
        worst = max(worst, ratio)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
