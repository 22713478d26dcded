"""The child process of the kind `math`: given two expressions a line, it prints if they are equal."""

import contextlib
import faulthandler
import json
import re
import sys
from typing import Any

_MEMORY = 2 << 30
_ORPHAN_SECONDS = 60
_PLAIN_NAMES = re.compile(r"(?<![\\a-zA-Z])(sqrt|pi|sin|cos|tan|ln|log|exp)(?![a-zA-Z])")


def _parsed(expression: str) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    latex = _PLAIN_NAMES.sub(r"\\\1", expression.replace("**", "^").replace("\u03c0", r"\pi "))
    latex = re.sub(r"(?:\\sqrt|\u221a)(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", latex)
    # Boxed, because a bare 2x+1 would be read as 2.
    found = parse(rf"\boxed{{{latex}}}", [LatexExtractionConfig()], "no_fallback", parsing_timeout=None)
    return list(found)


def main() -> None:
    from math_verify import verify

    with contextlib.suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    for line in sys.stdin:
        # If the parent is killed in the middle of an endless sum, nobody else would end this process.
        faulthandler.dump_traceback_later(_ORPHAN_SECONDS, exit=True)
        first, second = map(_parsed, json.loads(line))
        # verify() is not symmetric, and neither side here is the reference.
        equal = verify(first, second, timeout_seconds=None) or verify(second, first, timeout_seconds=None)
        faulthandler.cancel_dump_traceback_later()
        print(bool(equal), flush=True)


if __name__ == "__main__":
    main()
