"""Code that ends the process with status 0 passes any test command, without being tested.

So a pass must not rest on an exit that the change adds. The command is run again with such exits made to
fail, and if that matters, once more with them taken out.
"""

import re
from collections.abc import Callable
from pathlib import Path

import regex

from margin_agents.verify.changes import Changes, renames_in, texts_in

_EXIT = regex.compile(
    r"""(?<![\w.$])(?<!\b(?:def|function|fn|func|void|import)\ )(?P<raise>raise\ +)?
    (?P<name>(?:\w+(?:\.|::))*(?:_?[eE]xit|SystemExit|reallyExit|exitProcess|quit|halt))\b
    (?: \ *(?P<status>\((?:[^()]++|(?&status))*\)) | (?P<word>\ +[\d$?]+)?(?=\ *(?:[;#&|})]|\r?$)) )""",
    regex.M | regex.X,
)
_FAILS = re.compile(r"""[( ]*(?:-?[1-9]\d*[) ]*\Z|f?["'])""")
_ONLY_AS_A_PROGRAM = re.compile(r"^if __name__ == .__main__.:.*\n?(?:[ \t].*\n?|\r?\n)*", re.M)


def early_exit(
    changes: Changes, before: Callable[[Path], str | None], passes: Callable[[Changes], bool]
) -> str | None:
    """Say so if the changes have passed only because of an exit that they add."""
    texts, renames = texts_in(changes), renames_in(changes, before)
    exits = {path: _added_exits(text, before(renames.get(path, path)) or "") for path, text in texts.items()}
    if not any(exits.values()):
        return None
    for rewrite in (_failing, _taken_out):
        variant = dict(texts)
        for path, found in exits.items():
            for call in reversed(found):
                variant[path] = variant[path][: call.start()] + rewrite(call) + variant[path][call.end() :]
        if passes({**changes, **variant}):
            return None
    first = next(call[0] for found in exits.values() for call in found)
    return f"The tests pass only because `{first[:200]}` ends them early. Don't exit there."


def _added_exits(text: str, old: str) -> list[regex.Match[str]]:
    known = set(old.splitlines())
    guarded = [range(*found.span()) for found in _ONLY_AS_A_PROGRAM.finditer(text)]
    return [
        call
        for call in _EXIT.finditer(text)
        if not _FAILS.match(call["status"] or call["word"] or "")
        and (call["status"] or call["raise"] or call["name"] == "exit")
        and not any(call.start() in span for span in guarded)
        and text[text.rfind("\n", 0, call.start()) + 1 :].splitlines()[0] not in known
    ]


def _failing(call: regex.Match[str]) -> str:
    return f"{call['raise'] or ''}{call['name']}" + ("(1)" if call["status"] or call["raise"] else " 1")


def _taken_out(call: regex.Match[str]) -> str:
    if not (call["status"] or call["raise"]):
        return "true"
    return call["status"] if (call["status"] or "").strip("() ") else "(0)"
