"""A default replay of a large trace: its time, its memory, and how the time grows with the rows.

    python benchmarks/replay_speed.py TRACE

The command runs on a terminal, as a user's would, on the whole trace and on every tenth task.
The limits on time and memory are for about 300,000 rows on two cores.
"""

import os
import pty
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

MOST_SECONDS, MOST_MEGABYTES = 60, 1000
MOST_GROWTH = 1.25
"""CPU time per row on the whole trace, over that on a tenth."""


def measure(path):
    """Seconds, CPU seconds, peak megabytes, and whether a progress bar was drawn."""
    screen, terminal = pty.openpty()
    began, shown = time.monotonic(), b""
    command = [sys.executable, "-m", "margin_agents.cli", "replay", str(path)]
    child = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(screen, 65536):
            shown += chunk
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(shown.decode()[-2000:])
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, megabytes, b"Replaying" in shown


def main(path):
    # Before this process grows: a child's peak memory starts from its parent's.
    seconds, cpu, megabytes, bar = measure(path)

    from margin_agents.evaluation import read_trace, write_trace

    whole = read_trace(path)
    tenth = replace(whole, tasks=whole.tasks[::10])
    with tempfile.TemporaryDirectory() as folder:
        write_trace(tenth, small := Path(folder, "tenth.jsonl.gz"))
        _, small_cpu, _, _ = measure(small)
    growth = (cpu / len(whole.rows)) / (small_cpu / len(tenth.rows))
    print(f"{len(whole.rows):,} rows: {seconds:.0f} s (target {MOST_SECONDS}), {cpu:.0f} s of CPU")
    print(
        f"peak memory: {megabytes:.0f} MB (target {MOST_MEGABYTES}); progress bar: {'yes' if bar else 'no'}"
    )
    print(f"{len(tenth.rows):,} rows: {small_cpu:.1f} s of CPU")
    print(f"time per row grows {growth:.2f} times from the tenth to the whole (target {MOST_GROWTH})")
    sys.exit(seconds > MOST_SECONDS or megabytes > MOST_MEGABYTES or growth > MOST_GROWTH or not bar)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
