"""The kinds `text`, a short answer, and `open`, prose or tool calls."""

import json
import re
import unicodedata
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

from margin_agents.answers.jsontext import canonical
from margin_agents.answers.kind import Kind
from margin_agents.answers.marks import MAX_ANSWER, content_lines, marked_answer, undecorated
from margin_agents.errors import InputError

_FEW_WORDS = 5
_IGNORED = re.compile(r"^the (?=\w)|(?<=\d),(?=\d{3}\b)|(?<=[^\W\d])!$|\*\*(?=[^\W\d])|(?<=[^\W\d])\*\*")
_ANSWER_FIELD = re.compile(r"""["']answer["']:|\A\s*+\{\s*+\n""", re.I)
"""JSON whose answer is missing, null or cut off."""
_EXPLANATION = re.compile(r"(?<=\S)(?:\. (?:It|This|That)(?: is| was|'s)|, (?:because|since)) ")
_BOLD_ENDING = re.compile(r"[^*]* (?:is|was|are|were) \*\*([^*]+)\*\*\.?")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*+)\}")


def as_text(answer: object) -> str:
    """A truth or a label as a string. Refuses what is empty."""
    text = "" if answer is None else str(answer.value if isinstance(answer, Enum) else answer).strip()
    if not text:
        raise InputError("An answer can't be empty. Give its text.")
    return text


def plain(answer: str) -> str:
    return undecorated(_LATEX_TEXT.sub(r"\1", answer))


@lru_cache(maxsize=256)  # A vote compares each answer with several others.
def spelling(answer: str) -> str:
    """What is left of a short answer without case, spacing and decoration."""
    # NFC, since NFKC would turn 10² into 102.
    words = unicodedata.normalize("NFC", plain(answer)).casefold().replace("\u2019", "'").split()
    return _IGNORED.sub("", " ".join(words))


def unmarked_answer(text: str) -> str | None:
    """Guess the answer of a reply that marks none: a line of few words at either end, or the last line."""
    lines = content_lines(text)
    if not lines or lines[-1].endswith(":") or _ANSWER_FIELD.search(text):
        return None
    brief = (line for line in (lines[-1], lines[0]) if len(line.split()) <= _FEW_WORDS and line[-1] != ":")
    line = next(brief, lines[-1])
    return line if len(line) <= MAX_ANSWER else None


class Text(Kind):
    name = "text"

    def read(self, text: str) -> str | None:
        answer = marked_answer(text) or unmarked_answer(text)
        if answer is None:
            return None
        answer = _EXPLANATION.split(answer)[0]
        bold = _BOLD_ENDING.fullmatch(answer)
        return plain(bold[1] if bold else answer) or None

    def clean(self, answer: object) -> str:
        return plain(as_text(answer))

    def same(self, first: str, second: str) -> bool:
        return first == second or spelling(first) == spelling(second)


class Open(Kind):
    """Two replies are one answer only as the same words or tool calls. likeness.py measures the rest."""

    name = "open"
    short = False
    exclusive = False

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str:
        """Names and arguments, without the ids or the order of the calls."""
        return f"[{', '.join(sorted(_call(call.get('function') or {}) for call in tool_calls))}]"

    def clean(self, answer: object) -> str:
        return as_text(answer)


def _call(function: dict[str, Any]) -> str:
    name, arguments = function.get("name"), function.get("arguments") or {}
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
        return canonical({"name": name, "arguments": parsed})
    except (ValueError, RecursionError):
        return canonical({"name": name, "arguments": str(arguments)})
