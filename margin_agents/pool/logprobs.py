"""Confidence, and a distribution over labels, from the probabilities of the answer's own tokens."""

import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from margin_agents.answers import Kind
from margin_agents.answers.parsing.marks import marked_answer, marked_answers, undecorated
from margin_agents.answers.parsing.reply import Reading

RARE = math.log(1e-4)
MOST_RIVALS = 20
"""OpenAI and Ollama list at most so many tokens for each place."""
_DECORATION = b" \t\n\"'`*:(["


class Token(NamedTuple):
    text: bytes
    """A token can be part of a character."""
    logprob: float
    rivals: Sequence[tuple[bytes, float]] = ()
    """These were the likeliest tokens in its place. It may be among them."""


def asking_for_logprobs(kind: Kind) -> dict[str, Any]:
    """Give the parameters. Some providers list no more than five rivals, which do for two labels."""
    count = len(kind.options().get("choices", ()))
    return {"logprobs": True} | ({"top_logprobs": min(2 * count + 1, MOST_RIVALS)} if count else {})


def tokens_from(entries: Iterable[Mapping[str, Any]] | None) -> list[Token]:
    """OpenAI and Ollama give them in the same shape."""
    return [
        Token(*_scored(entry), [_scored(dict(rival)) for rival in entry.get("top_logprobs") or ()])
        for entry in entries or ()
    ]


def _scored(entry: Mapping[str, Any]) -> tuple[bytes, float]:
    return bytes(entry.get("bytes") or _encoded(entry["token"])), _within_range(entry["logprob"])


def _within_range(logprob: float | None) -> float:
    """OpenAI gives -9999 for a token that is not among the 20 likeliest. It was drawn, so it is only rare."""
    return RARE if logprob is None or logprob <= -9999 else min(logprob, 0.0)


def confidence_in(tokens: Sequence[Token], reading: Reading, kind: Kind) -> float | None:
    """Multiply the chances of a short answer's tokens. For a long one that gives 0, so take the mean."""
    means = (
        sum(token.logprob for token in span) / (1 if kind.short else len(span))
        for span in _spans(tokens, reading, kind)
    )
    return min(map(math.exp, means), default=None)


def distribution_in(tokens: Sequence[Token], reading: Reading, kind: Kind) -> dict[str, float]:
    """Give each label's chance by the tokens that could have stood in the answer's place."""
    labels, answer = list(kind.options().get("choices", ())), reading.answer or ""
    spans = _spans(tokens, reading, kind) if answer in labels else []
    found = [_shared_out(span, answer, labels) for span in spans if span[0].rivals]
    return min(found, key=lambda chances: chances[answer], default={})


def _shared_out(span: Sequence[Token], answer: str, labels: Sequence[str]) -> dict[str, float]:
    """Follow the answer's tokens. Each rival gives its chance to the labels that it could begin."""
    spellings = {label: _encoded(label).lower() for label in labels}
    chances, written, reached = defaultdict[str, float](float), b"", 0.0
    for token in span:
        for text, logprob in token.rivals:
            begun = (written + text).lower().lstrip(_DECORATION)
            if begun and text != token.text:
                whole = [
                    label for label, own in spellings.items() if own == begun.rstrip(_DECORATION + b".,)]}")
                ]
                meant = whole or [label for label, own in spellings.items() if own.startswith(begun)]
                for label in meant:
                    chances[label] += math.exp(reached + logprob) / len(meant)
        written, reached = written + token.text, reached + token.logprob
    chances[answer] += max(math.exp(reached), 1e-300)
    total = sum(chances.values())
    return {label: chance / total for label, chance in chances.items()}


def _spans(tokens: Sequence[Token], reading: Reading, kind: Kind) -> list[Sequence[Token]]:
    """Find the tokens of each place where the reply has the answer.

    A model that works the answer out first only copies it to its last line, and is sure of that.
    """
    written = b"".join(token.text for token in tokens)
    ends = list(accumulate(len(token.text) for token in tokens))
    for text, answer in _spellings(reading, kind) if tokens else ():
        if answer and (start := written.rfind(_encoded(text))) >= 0:
            spelt = re.escape(_encoded(answer))
            places = re.finditer(rb"(?<![\w.])%s(?!\w|\.\d)|%s\Z" % (spelt, spelt), _encoded(text))
            return [
                tokens[bisect(ends, start + place.start()) : bisect(ends, start + place.end() - 1) + 1]
                for place in places
            ]
    return []


def _spellings(reading: Reading, kind: Kind) -> list[tuple[str, str]]:
    """List what to look for among the tokens, best first, each with the end of it that is the answer."""
    text, answer = reading.own_text, reading.answer or ""
    if not kind.short or kind.structured:
        return [(whole, whole) for whole in (answer, text.strip())]
    value = marked_answer(text) or text.strip()
    if found := list(re.finditer(rf"(?<!\w){re.escape(answer)}(?!\w)", value, re.I)):
        spelt, end = found[-1][0], found[-1].end()
    else:  # It was brought into another form, as 1,250 is.
        spelt = undecorated(value)
        end = value.find(spelt) + len(spelt)
    before = text[: text.find(value, marked_answers(text)[-1].position if marked_answer(text) else 0)]
    return [(sought, spelt) for sought in (before + value[:end], spelt) if sought.endswith(spelt)]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
