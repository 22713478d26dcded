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
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from margin_agents.answers.kinds.short import DoubtError, Short, as_short_text, has_rival
from margin_agents.answers.parsing.marks import BOX, corrects, marked_answer, marked_answers, undecorated
from margin_agents.answers.parsing.refusals import declines
from margin_agents.errors import MarginError, MissingExtraError

SECONDS = 3.0
"""For one comparison. Past it, the answers count as different."""
_START_SECONDS = 120.0
_DELIMITED = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])++)\$|\\[(\[]((?:[^\\]|\\[^()\[\]])++)\\[)\]]")
# To math-verify 50% is both 0.5 and 50. Here it is 50, as for the kind `number`.
_IGNORED = re.compile(r"\\?%|\\left\b|\\right\b|\\[,!;]")
_COMMAND = re.compile(r"\\[a-zA-Z]+|_\{[^{}]*\}|_\w")
_COMMAND_OR_TEXT = re.compile(r"\\text\{[^{}]*\}|\\[a-zA-Z]+")
_WORD = re.compile(r"\b(?!(?:sqrt|a?sin|a?cos|a?tan|log|exp|and)\b)[^\W\d]{3,}|:$")
_STATES = re.compile(r"\b(?:is|are|equals|get|gives|becomes)\b:? ?")
_REASON = re.compile(
    r"(?<=\S)(?:,? \(?(?:since|because|where|when|which|using|obtained|attained)\b|, (?:as|for|with"
    r"|at|by)\b|\. [A-Z]| \([a-z]{3,} )"
)
_HEDGE = re.compile(
    r"\b(?:not|either|between|than|if|unless|maybe|times|plus|minus|negative|twice|half|squared|root of)\b"
)
_EQUATION = re.compile(r"(?:^|[,=])(?=[^,=]*[a-z])(?=[^,=]*[-+^])[^,=]*+=")


class Math(Short):
    name = "math"
    trusts_boxes = True
    slow = True

    def __init__(self) -> None:
        if find_spec("math_verify") is None:
            raise MissingExtraError.naming("The kind 'math'", "math")

    def value(self, line: str) -> str | None:
        if declines(line) or corrects(line, 1) is not None:
            raise DoubtError
        return _stated(line) or None

    def alone(self, line: str) -> str | None:
        return (
            _expression(line)
            if not _WORD.search(_outside_formulas(line)) and len(line) < 200 and re.search(r"[\w]", line)
            else None
        )

    def conclusion(self, sentence: str) -> str | None:
        with suppress(DoubtError):
            return (
                self.value(sentence)
                if _STATES.search(_outside_formulas(sentence)) and re.search(r"[\d$]\W*$|\\\)\W*$", sentence)
                else None
            )
        return None

    def several(self, values: Sequence[str]) -> str:
        return ", ".join(values)

    def clean(self, answer: object) -> str:
        text = as_short_text(answer)
        boxed = dict.fromkeys(mark.value for mark in marked_answers(text) if mark.rank == BOX)
        return ", ".join(map(_expression, boxed or [marked_answer(text) or text]))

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


def _outside_formulas(line: str) -> str:
    """The same length, with each formula blanked out."""
    return _COMMAND_OR_TEXT.sub(
        lambda one: "#" * len(one[0]), _DELIMITED.sub(lambda one: "#" * len(one[0]), line)
    )


def _stated(line: str) -> str:
    """The formula that a sentence states, without its reasons and conditions."""
    if reason := _REASON.search(_outside_formulas(line)):
        line = line[: reason.start()]
    if boxes := [mark.value for mark in marked_answers(line) if mark.rank == BOX]:
        return ", ".join(dict.fromkeys(map(_expression, boxes)))
    words = _outside_formulas(line)
    verbs = list(_STATES.finditer(words))
    if len(verbs) > 1 or _HEDGE.search(words) or (verbs and has_rival(line[: verbs[0].start()])):
        raise DoubtError
    line, words = (one[verbs[0].end() if verbs else 0 :] for one in (line, words))
    formulas, around = _DELIMITED.findall(line), _DELIMITED.sub("", line)
    is_list = re.fullmatch(r"(?:[$,;.* ]|and|or)*+", around)
    if formulas and not is_list and (len(formulas) > 1 or re.search(r"\d", around)):
        raise DoubtError
    return _expression(line)


def _expression(answer: str) -> str:
    """Without its delimiters, and the words around them. None of its formulas and numbers may be lost."""
    answer = undecorated(answer)
    formulas = [dollars or brackets for dollars, brackets in _DELIMITED.findall(answer)]
    if formulas and not any(map(str.isdigit, _DELIMITED.sub("", answer))):
        answer = ", ".join(one.strip() for one in formulas)
    return re.sub(r"^\\?\$ ?(?=[\d,.]+$)", "", answer.strip())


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
