"""The kind `math`: expressions that math-verify finds equal.

The algebra runs in a child process. Nothing else can stop 9^{9^{9^9}} once it is being worked out, and
math-verify's own time-out works only on the main thread.
"""

import atexit
import json
import os
import queue
import re
import subprocess
import sys
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from margin_agents.answers.kind import Kind
from margin_agents.answers.marks import marked_answer, marked_answers, undecorated
from margin_agents.answers.text import as_text, unmarked_answer
from margin_agents.errors import MarginError, MissingExtraError

SECONDS = 3.0
"""For one comparison. Past it, the answers count as different."""
_START_SECONDS = 120.0
_DELIMITED = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])++)\$|\\[(\[]((?:[^\\]|\\[^()\[\]])++)\\[)\]]")
# To math-verify 50% is both 0.5 and 50. Here it is 50, as for the kind `number`.
_IGNORED = re.compile(r"\\?%|\\left\b|\\right\b|\\[,!;]")
_COMMAND = re.compile(r"\\[a-zA-Z]+|_\{[^{}]*\}|_\w")
_EQUATION = re.compile(r"(?:^|[,=])(?=[^,=]*[a-z])(?=[^,=]*[-+^])[^,=]*+=")


class Math(Kind):
    name = "math"
    slow = True

    def __init__(self) -> None:
        if find_spec("math_verify") is None:
            raise MissingExtraError.naming("The kind 'math'", "math")

    def read(self, text: str) -> str | None:
        answer = marked_answer(text) or unmarked_answer(text)
        return (_expression(answer) or None) if answer else None

    def clean(self, answer: object) -> str:
        text = as_text(answer)
        if len(boxed := dict.fromkeys(one for _, one in marked_answers(text))) > 1 and "boxed" in text:
            return ", ".join(map(_expression, boxed))
        text = marked_answer(text) or text
        return _expression(text, whole=True)

    def same(self, first: str, second: str) -> bool:
        first, second = sorted(_IGNORED.sub("", answer) for answer in (first, second))
        if first.split() == second.split():
            return True
        # math-verify takes an equation for its right side, which suits x = 3 but not x + y = 0.
        if ("=" in first) != ("=" in second) and _EQUATION.search(_COMMAND.sub("", f"{first},{second}")):
            return False
        # An answer that can't even be compared with 0 in time is given up on once, not once per rival.
        workable = all(_equal(answer, "0") is not None for answer in (first, second))
        return workable and bool(_equal(first, second))


def _expression(answer: str, *, whole: bool = False) -> str:
    """The formula in an answer, without its delimiters and the sentence around it.

    A truth is taken `whole`: none of its formulas and numbers may be lost.
    """
    answer = undecorated(answer)
    formulas = [dollars or brackets for dollars, brackets in _DELIMITED.findall(answer)]
    around = _DELIMITED.sub("", answer)
    listed = whole or re.fullmatch(r"(?:[$,; ]|and|or)*+", around)
    if whole and any(map(str.isdigit, around)):
        return answer
    return (", ".join(formulas) if formulas and listed else formulas[-1] if formulas else answer).strip()


class _Worker:
    """One child process, started on first use and replaced whenever it overruns."""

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
        command = [sys.executable, "-P", str(Path(__file__).with_name("symbolic_worker.py"))]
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
_equal = lru_cache(maxsize=4096)(_worker.equal)
atexit.register(_worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.forget)
