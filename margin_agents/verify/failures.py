"""Read a test runner's output: which tests failed, and whether a test may have failed by its own fault."""

import re
from collections import Counter

_FAILED = re.compile(
    r"""^(?:FAILED|ERROR)\ (\S+\.\w+(?:::.+?)?)(?:\ -\ .*)?$      # pytest
    | ^(?:FAIL|ERROR):\ (\w+\ \(.*)                              # unittest
    | ^\ *not\ ok\ \d+\ (?!.*\#\ TODO)(?:-\ )?(.+)               # TAP, and so Node.js
    | ^\ *\u2716\ (.+)\ \([\d.]+ms\)$                            # Node.js from version 23
    | ^\ *\u25cf\ (?!Console)(.+) | ^\ *FAIL\ +(\S+\.\w+.*)      # Jest and Vitest
    | ^\ *---\ FAIL:\ (\S+) | ^FAIL\t(\S+\ \[.*)                 # Go
    | ^test\ (.+)\ \.\.\.\ FAILED$                               # Cargo
    | ^\ *\d+\)\ (.+)                                            # Mocha, RSpec and PHPUnit
    | ^\[ERROR\]\ (\S+).*<<<\ (?:FAILURE|ERROR)!                 # Maven
    """,
    re.M | re.X,
)
_DURATION = re.compile(r" *\([\d.]+ ?m?s\)$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LACKS = re.compile(
    r"""name\ '(\w+)'\ is\ not\ defined | (\w+)\ is\ not\ (?:defined|a\ function|a\ constructor)
    | (?:No\ module\ named|Cannot\ find\ (?:module|package)|export\ named|cannot\ import\ name)
      \ '[^']*?([\w-]+)(?:\.[cm]?js)?'
    | (?<!'NoneType'\ object\ )has\ no\ attribute\ '(\w+)' | unexpected\ keyword\ argument\ '(\w+)'
    | fixture\ '(\w+)'\ not\ found | undefined:\ (?:\w+\.)?(\w+) | undefined\ method\ [`'](\w+)
    | (?:cannot\ find\ \w+|unresolved\ import|no\ method\ named)\ `(?:\w+::)*(\w+)` | symbol:\ +\w+\ (\w+)""",
    re.X,
)
_MALFORMED = re.compile(
    r"""\b(?:Syntax|Indentation|Import)Error\b | positional\ arguments? | could\ not\ compile | build\ failed
    | COMPILATION\ ERROR | error\ TS\d+ | failed\ to\ run
    | No\ tests?\ (?:files\ )?found | command\ not\ found
    | ERR_(?:REQUIRE_ESM|UNKNOWN_FILE_EXTENSION) | FileNotFoundError | ENOENT""",
    re.X,
)


def failed_tests(output: str) -> Counter[str]:
    """Tests in different files may have one name, so the names are counted."""
    lines = "\n".join(line[:500] for line in _COLOUR.sub("", output).splitlines())
    return Counter(_DURATION.sub("", found[found.lastindex or 0]) for found in _FAILED.finditer(lines))


def lacking_names(output: str) -> list[str]:
    """List the names, modules and attributes that were looked for and not found."""
    return [
        found[found.lastindex or 0] for line in output.splitlines() for found in _LACKS.finditer(line[:500])
    ]


def is_malformed(output: str) -> bool:
    """Say whether the test, or else the code, could not even be loaded or called."""
    return bool(_MALFORMED.search(output))
