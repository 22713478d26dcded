"""Confidence from the probabilities of the answer's own tokens."""

import math
import re
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from margin_agents.answers import Kind
from margin_agents.answers.parsing.marks import marked_answer, marked_answers, undecorated
from margin_agents.answers.parsing.reply import Reading

RARE = math.log(1e-4)


class Token(NamedTuple):
    text: bytes
    """A token can be part of a character."""
    logprob: float


def tokens_from(entries: Iterable[Mapping[str, Any]] | None) -> list[Token]:
    """OpenAI and Ollama give them in the same shape."""
    return [
        Token(bytes(one.get("bytes") or _encoded(one["token"])), _within_range(one["logprob"]))
        for one in entries or ()
    ]


def _within_range(logprob: float | None) -> float:
    """OpenAI gives -9999 for a token that is not among the 20 likeliest. It was drawn, so it is only rare."""
    return RARE if logprob is None or logprob <= -9999 else min(logprob, 0.0)


def confidence_in(tokens: Sequence[Token], reading: Reading, kind: Kind) -> float | None:
    """The product over a short answer's tokens. Over a long one that would be 0, so there it is per token."""
    written, ends = (
        b"".join(token.text for token in tokens),
        list(accumulate(len(one.text) for one in tokens)),
    )
    for text, answer in _spellings(reading, kind):
        if answer and (start := written.rfind(_encoded(text))) >= 0:
            # A model that works the answer out first only copies it to its last line, and is sure of that.
            places = re.finditer(
                rb"(?<![\w.])%s(?!\w|\.\d)|%s\Z" % (2 * (re.escape(_encoded(answer)),)), _encoded(text)
            )
            spans = (
                tokens[bisect(ends, start + one.start()) : bisect(ends, start + one.end() - 1) + 1]
                for one in places
            )
            return min(
                math.exp(sum(one.logprob for one in own) / (1 if kind.short else len(own))) for own in spans
            )
    return None


def _spellings(reading: Reading, kind: Kind) -> list[tuple[str, str]]:
    """What to look for among the tokens, best first, each with the end of it that is the answer."""
    text, answer = reading.own_text, reading.answer or ""
    if not kind.short or kind.structured:
        return [(one, one) for one in (answer, text.strip())]
    value = marked_answer(text) or text.strip()
    if found := list(re.finditer(rf"(?<!\w){re.escape(answer)}(?!\w)", value, re.I)):
        spelt, end = found[-1][0], found[-1].end()
    else:  # it was brought into another form, as 1,250 is
        spelt = undecorated(value)
        end = value.find(spelt) + len(spelt)
    before = text[: text.find(value, marked_answers(text)[-1].position if marked_answer(text) else 0)]
    return [(one, spelt) for one in (before + value[:end], spelt) if one.endswith(spelt)]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
