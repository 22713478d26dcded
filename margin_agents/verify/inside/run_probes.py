"""Call a candidate on probe inputs, and report a digest of what each call did."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import io
import itertools
import math
import re
import runpy
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping, Set
from functools import partial
from typing import Any


class TooSlow(BaseException):
    """This is no Exception, so that the candidate's own `except Exception` lets it through."""


def describe(value: object) -> str:
    """Give a text that is the same for equal values, in any process."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.9g}"
    if isinstance(value, Mapping):
        return f"dict{sorted((describe(key), describe(item)) for key, item in value.items())}"
    if isinstance(value, Set):
        return f"set{sorted(map(describe, value))}"
    if isinstance(value, (list, tuple)):
        return f"{'list' if isinstance(value, list) else 'tuple'}({','.join(map(describe, value))})"
    if isinstance(value, Iterator):
        return f"iterator{describe(list(itertools.islice(value, 1000)))}"
    if type(value).__repr__ is object.__repr__:
        return type(value).__name__ + describe(getattr(value, "__dict__", {}))
    return repr(value) if isinstance(value, str) else re.sub(r" at 0x\w+", "", repr(value))


def observe(action: Callable[[], object], seconds: float) -> tuple[bool, str]:
    """Say whether the action did anything but crash, and give a digest of what it did."""
    printed = io.StringIO()
    try:
        # Processor time, so that a busy machine doesn't change the vote. It repeats, since the candidate
        # or a function like int() may swallow the interruption.
        signal.setitimer(signal.ITIMER_PROF, seconds, 0.05)
        with contextlib.redirect_stdout(printed):
            value = action()
            effect = printed.getvalue() if value is None else describe(value)
        return bool(effect), hashlib.sha256(ascii(effect).encode()).hexdigest()
    except BaseException as error:
        return False, type(error).__name__
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def call(namespace: dict[str, Any], name: str, arguments: str) -> object:
    """Give the result of a call, or else its arguments if it changed them in place."""
    given = eval(f"(lambda *args, **kwargs: (args, kwargs)){arguments}", namespace)
    before = copy.deepcopy(given)
    result = namespace[name](*given[0], **given[1])
    if isinstance(result, Coroutine):
        import asyncio

        result = asyncio.run(result)
    return given if result is None and describe(given) != describe(before) else result


def matches(value: Any, stated: Any) -> bool:
    """Compare as a reader would, for whom a list may be a tuple, and a float is rounded."""
    if isinstance(stated, (list, tuple)) and isinstance(value, (list, tuple, Iterator)):
        items = list(itertools.islice(value, len(stated) + 1))
        return len(items) == len(stated) and all(map(matches, items, stated))
    if isinstance(stated, float) and isinstance(value, float):
        digits = max(len(repr(stated).partition(".")[2]), 2)
        return math.isclose(value, stated, rel_tol=1e-6, abs_tol=10.0**-digits / 2)
    return bool(value == stated)


def run(job: dict[str, Any]) -> tuple[list[tuple[bool, str]], int] | None:
    """Report what each call did, and how many missed their stated result."""

    def interrupt(*_: object) -> None:
        raise TooSlow

    signal.signal(signal.SIGPROF, interrupt)
    sys.argv = [job["out"]]
    namespace: dict[str, Any] = {}
    for line in job["imports"]:
        with contextlib.suppress(ImportError):
            exec(line, namespace)

    def load() -> None:
        if "." in job["module"]:
            namespace.update(vars(__import__(job["module"], fromlist=["*"])))
        else:
            name = "__main__" if job["is_script"] else job["module"]
            namespace.update(runpy.run_path(job["out"], namespace, name))
        namespace["__loaded__"] = True

    loading = observe(load, 10 * job["seconds"])
    if "__loaded__" not in namespace:
        return None
    if job["is_script"]:
        return [loading], 0

    def is_right(name: str, arguments: str, stated: str) -> object:
        return matches(call(namespace, name, arguments), eval(stated)) or None

    def meets(name: str, arguments: str, stated: str, seconds: float) -> bool:
        """Judge a call by what it returns or, if that is nothing, by what it prints."""
        outcome = observe(partial(is_right, name, arguments, stated), seconds)
        return outcome in (observe(lambda: True, seconds), observe(lambda: print(eval(stated)), seconds))

    effects, faults = [], 0
    for name, arguments, stated, seconds in job["calls"]:
        effects.append(observe(partial(call, namespace, name, arguments), seconds))
        faults += stated is not None and (
            effects[-1][1] == "TooSlow" or not meets(name, arguments, stated, seconds)
        )
    return effects, faults
