"""Confidence from the probabilities of the answer's own tokens."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from margin_agents.answers import Kind
from margin_agents.answers.marks import marked_answers, undecorated
from margin_agents.answers.reply import Reading


class Token(NamedTuple):
    text: bytes
    """A token can be part of a character."""
    logprob: float


def tokens_from(entries: Iterable[Mapping[str, Any]] | None) -> list[Token]:
    """OpenAI and Ollama give them in the same shape."""
    return [
        Token(bytes(one.get("bytes") or _encoded(one["token"])), min(one["logprob"], 0.0))
        for one in entries or ()
    ]


def confidence_in(tokens: Sequence[Token], reading: Reading, kind: Kind) -> float | None:
    """The product over a short answer's tokens. Over a long one that would be 0, so there it is per token."""
    written = b"".join(token.text for token in tokens)
    for text, whole in _spellings(reading, kind):
        if text and (start := written.rfind(wanted := _encoded(text))) >= 0:
            start, end = start + len(wanted) - len(_encoded(whole)), start + len(wanted)
            ends = accumulate(len(token.text) for token in tokens)
            own = [
                one.logprob for one, to in zip(tokens, ends, strict=True) if start < to < end + len(one.text)
            ]
            return math.exp(math.fsum(own) / (1 if kind.short else len(own)))
    return None


def _spellings(reading: Reading, kind: Kind) -> list[tuple[str, str]]:
    """What to look for among the tokens, best first, each with the end of it that is the answer."""
    text, answer = reading.text, reading.answer or ""
    if not kind.short or kind.name == "json":
        return [(one, one) for one in (answer, text.strip())]
    marked = marked_answers(text)
    position, value = marked[-1] if marked else (0, text.strip())
    # With the words before it, or the 4 of a later "4 steps" could be taken for the answer 4.
    start = max(text.find(value, position), 0)
    found = list(re.finditer(rf"(?<!\w){re.escape(answer)}(?!\w)", value, re.I))
    if found:
        whole, end = found[-1][0], start + found[-1].end()
    else:  # it was brought into another form, as 1,250 is
        whole = undecorated(value)
        end = text.find(whole, start) + len(whole)
    return [(text[position:end], whole), (whole, whole)]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
