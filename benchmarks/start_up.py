"""Starting the package and the command, against `import litellm`."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

TARGET, ROUNDS = 0.25, 5
STARTS = {
    "import litellm": [sys.executable, "-c", "import litellm"],
    "import margin_agents": [sys.executable, "-c", "import margin_agents"],
    "from margin_agents import Router": [sys.executable, "-c", "from margin_agents import Router"],
    "margin-agents --help": [Path(sys.executable).with_name("margin-agents"), "--help"],
}


def seconds(command):
    start = time.perf_counter()
    offline = {**os.environ, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=offline)
    return time.perf_counter() - start


def main():
    rounds = [[seconds(command) for command in STARTS.values()] for _ in range(ROUNDS)]
    times = dict(zip(STARTS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    ratios = {name: taken / times["import litellm"] for name, taken in times.items()}
    for name, taken in times.items():
        print(f"{name:35}{taken:6.2f} s   ratio {ratios[name]:.3f}")
    return int(max(ratios["import margin_agents"], ratios["margin-agents --help"]) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
