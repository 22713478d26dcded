"""The kinds `text`, a short answer, and `open`, prose or tool calls."""

import json
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.likeness import ByTerms
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.short import Short, as_short_text, as_text, is_remark, sentences
from margin_agents.answers.parsing.jsontext import canonical
from margin_agents.answers.parsing.marks import DoubtError, undecorated
from margin_agents.answers.parsing.refusals import declines

_FEW_WORDS = 5
_IGNORED = re.compile(r"^the (?=\w)|(?<=\d),(?=\d{3}\b)|(?<=[^\W\d])!$|\*\*(?=[^\W\d])|(?<=[^\W\d])\*\*")
_IS_TALK = re.compile(
    r"(?i)[:!?]\W*$|^#|^\W*(?:it|that|this|there|here)\b"
    r"|\b(?:(?-i:I) |me|my|we|you|your|is|are|was|let's|helps?)\b"
)
_EXPLANATION = re.compile(r"(?<=\S)(?:\. (?:It|This|That)(?: is| was|'s)|, (?:because|since)) ")
_BOLD_ENDING = re.compile(r"[^*]* (?:is|was|are|were) \*\*([^*]+)\*\*\.?")
_BOLD_OPENING = re.compile(r"\*\*([^*]+)\*\*(?:\. | [-\u2013\u2014] | is )[^*]+")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*+)\}")


def plain(answer: str) -> str:
    answer = undecorated(_LATEX_TEXT.sub(r"\1", answer)).replace("\\_", "_")
    return undecorated(boxed[1]) if (boxed := re.fullmatch(r"\$*\\boxed\{([^{}]*)\}\$*", answer)) else answer


@lru_cache(maxsize=256)  # A vote compares each answer with several others.
def spelling(answer: str) -> str:
    """Return what is left of a short answer without case, spacing and decoration."""
    # NFC, since NFKC would turn 10² into 102.
    words = unicodedata.normalize("NFC", plain(answer)).casefold().replace("\u2019", "'").split()
    return _IGNORED.sub("", " ".join(words))


class Text(Short):
    name = "text"
    trusts_boxes = True

    def value(self, line: str) -> str | None:
        if declines(line):
            raise DoubtError
        return self.of_field(line)

    def of_field(self, line: str) -> str | None:
        """A model that fills in the field means it, even if it says "not enough information"."""
        answer = _EXPLANATION.split(line)[0]
        bold = _BOLD_ENDING.fullmatch(answer) or _BOLD_OPENING.fullmatch(answer)
        return plain(bold[1] if bold else answer) or None

    def alone(self, line: str) -> str | None:
        is_brief = len(line.split()) <= _FEW_WORDS and not _IS_TALK.search(line)
        return plain(line) or None if is_brief else None

    def conclusion(self, sentence: str) -> str | None:
        bold = _BOLD_ENDING.fullmatch(sentence)
        return plain(bold[1]) if bold else None

    def of_only_line(self, line: str) -> str | None:
        first, *rest = sentences(line)
        return self.value(first if rest and is_remark(rest[0]) else line)

    def clean(self, answer: object) -> str:
        return plain(as_short_text(answer))

    def same(self, first: str, second: str) -> bool:
        return first == second or spelling(first) == spelling(second)


class Open(Kind):
    """Two replies are one answer only as the same words or tool calls. Others agree by degree."""

    name = "open"
    short = False
    exclusive = False
    can_stream = True

    def comparison(self, task: str | None) -> Comparison:
        return ByTerms(self, task)

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str:
        """Write the names and arguments, without the ids or the order of the calls."""
        return f"[{', '.join(sorted(_call(call.get('function') or {}) for call in tool_calls))}]"

    def judges_calls(self) -> bool:
        return False

    def clean(self, answer: object) -> str:
        return as_text(answer)


def _call(function: dict[str, Any]) -> str:
    name, arguments = function.get("name"), function.get("arguments") or {}
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
        return canonical({"name": name, "arguments": parsed})
    except (ValueError, RecursionError):
        return canonical({"name": name, "arguments": str(arguments)})
