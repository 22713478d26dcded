"""Whether math-verify finds two expressions equal.

The algebra runs in a child process. Nothing else can stop 9^{9^{9^9}} once it is being worked out, and
math-verify's own time-out works only on the main thread.
"""

import atexit
import json
import os
import queue
import subprocess
import sys
import threading
from functools import lru_cache
from pathlib import Path

from margin_agents.errors import MarginError

SECONDS = 3.0
"""A comparison that takes longer has no verdict."""
_START_SECONDS = 120.0


class _Worker:
    """Keeps one child process, which starts on first use and is replaced whenever it overruns."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def equal(self, first: str, second: str) -> bool | None:
        with self._lock:
            verdict = None
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                verdict = self._ask(first, second, SECONDS)
            finally:
                if verdict is None:  # Also on Ctrl-C, or its late reply would answer the next question.
                    self.stop()
            return verdict

    def stop(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.kill()
            process.wait()
            process.stdin.close()

    def _start(self) -> None:
        self.stop()
        command = [sys.executable, "-P", str(Path(__file__).with_name("algebra_worker.py"))]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        self._verdicts: queue.SimpleQueue[bool | None] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self._process, self._verdicts), daemon=True).start()
        if not self._ask(r"\frac{x}{2} + x", "1.5x", _START_SECONDS):
            raise MarginError("math-verify doesn't start. See why with: python -c 'import math_verify'")

    def _ask(self, first: str, second: str, seconds: float) -> bool | None:
        assert self._process and self._process.stdin
        try:
            os.write(self._process.stdin.fileno(), f"{json.dumps([first, second])}\n".encode())
            return self._verdicts.get(timeout=seconds)
        except (queue.Empty, OSError):
            return None


def _listen(process: subprocess.Popen[str], verdicts: queue.SimpleQueue[bool | None]) -> None:
    assert process.stdout
    with process.stdout as lines:
        for line in lines:
            verdicts.put(line.strip() == "True")
    verdicts.put(None)


_worker = _Worker()
equal = lru_cache(maxsize=4096)(_worker.equal)
atexit.register(_worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.forget)
