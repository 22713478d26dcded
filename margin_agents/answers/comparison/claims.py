"""Where two replies contradict each other: by a number, a name or a negation. Shared words don't show it."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from margin_agents.answers.comparison.facts import GRAMMAR, Facts, stem_of
from margin_agents.answers.comparison.terms import STEM, UNSPACED
from margin_agents.answers.parsing.words import spelt_out

OPENING, MOST_TOKENS = 2000, 400
"""A reply makes its point early, so only this many characters and words are searched."""
MOST_DENIALS = 20
SAME_CLAUSE = 0.6
"""Two clauses are about one thing if they share this much of the shorter one's words."""

_STOPS = ".,;:!?()\n。，；：！？、\u2014"
_TOKEN = re.compile(
    rf"""(?:[A-Z]\.){{2,}} | [^\W\d_{UNSPACED}]+(?:[\u0900-\u0963]++)? | ません|ない|ไม่|아니|[并並]非|[无無]法
    | 不[仅僅但过過同论論管断斷久少] | [{UNSPACED}$€£¥%{_STOPS}] | \[\d[\d,\ ]*\]
    | (?:(?<![^\s(])[-\u2212])?\d+(?:[.,:]\d+)*""",
    re.X,
)
"""Scripts without spaces go by the character, but for negations and the words that only look like them."""
_NEGATION_WORDS = """not no never none nothing nobody neither nor without avoid prohibited forbidden nicht
kein keine keinen keiner keinem keines nie niemals pas jamais aucun aucune nunca não non niet geen nooit inte
ikke не нет нельзя değil tidak bukan không لا ليس לא δεν
नहीं ไม่ ません ない 않 없 아니 不 没 沒 并非 並非 无法 無法"""
_NEGATIONS = frozenset(_NEGATION_WORDS.split())
_PREFIXED = re.compile(
    r"""(?:не(?=\w{5})|un(?!der|til|less|i[^mn])(?=[a-z]{4})
    |(?:i[lmnr]|dis)(?=[a-z]{0,20}(?:[ai]ble|rrect|valid|legal|urate|ctive|icient|secure|allowed)\b))(\w+)""",
    re.X,
)
_PREFIXES = frozenset(("не", "un", "il", "im", "in", "ir", "di"))
_CONJUNCTIONS = frozenset(
    ("but", "because", "although", "while", "whereas", "unless", "if", "since", "which", "so")
)
_ENDS = _CONJUNCTIONS | set(_STOPS)
_VERDICTS = {
    **dict.fromkeys(("yes", "true", "ja", "oui", "sí", "sì", "sim", "да", "是的", "はい"), True),
    **dict.fromkeys(("no", "false", "nein", "nee", "non", "não", "нет", "不是", "不", "いいえ"), False),
}


class _Clause(NamedTuple):
    words: frozenset[str]
    denied: frozenset[str]
    """These are the words that a "not" bears on."""
    prefixed: frozenset[str]
    """These words are negated by a prefix, as in "unsafe"."""

    def opposes(self, other: "_Clause") -> bool:
        """Two differences cancel, so that "not safe" agrees with "unsafe"."""
        differs_by_prefix = bool((self.prefixed ^ other.prefixed) & self.words & other.words)
        return (bool(self.denied) != bool(other.denied)) != differs_by_prefix


class Claims:
    """Claims are what one reply asserts. A part is worked out only once a comparison needs it."""

    def __init__(self, reply: str, asked: frozenset[str] = frozenset()) -> None:
        self._text, self._asked = reply[:OPENING], asked
        self._known: dict[str, _Clause] = {}

    def conflict_with(self, other: "Claims") -> float:
        """Measure from 0 to 1 how far the two contradict each other."""
        if {self.verdict, other.verdict} == {True, False} or self.denies(other) or other.denies(self):
            return 1
        return self.facts.conflict_with(other.facts)

    def denies(self, other: "Claims") -> bool:
        """Say whether one of its clauses denies what the nearest clause of the other affirms."""
        for clause in self.denials:
            nearest = _nearest(clause, other.clauses_with(clause.denied or clause.prefixed))
            if (
                nearest
                and clause.opposes(nearest)
                and not _is_among(nearest, self.clauses_with(nearest.words))
            ):
                return True
        return False

    @cached_property
    def verdict(self) -> bool | None:
        """This is the yes or no that the reply opens with."""
        return _VERDICTS.get("".join(self._tokens[0]).lower()) if self._tokens else None

    def clauses_with(self, stems: frozenset[str]) -> Iterator[_Clause]:
        """Take apart only the clauses that may have one of these stems, which most don't."""
        for text in self._lowered:
            if any(map(text.__contains__, stems)):
                yield self._known.get(text) or self._known.setdefault(text, _clause(text.split()))

    @cached_property
    def denials(self) -> list[_Clause]:
        clauses = (_clause(words) for words in map(str.split, self._lowered) if _may_deny(words))
        return [clause for clause in clauses if clause.denied or clause.prefixed][:MOST_DENIALS]

    @cached_property
    def facts(self) -> Facts:
        return Facts(self._tokens, self._asked)

    @cached_property
    def _lowered(self) -> list[str]:
        return [" ".join(tokens).lower() for tokens in self._tokens]

    @cached_property
    def _tokens(self) -> list[list[str]]:
        """Split the text into clauses of words and numbers, without the marks of citations."""
        text = spelt_out(self._text).replace(" once ", " one time ").replace(" twice", " two times")
        clauses: list[list[str]] = [[]]
        for token in _TOKEN.findall(text)[:MOST_TOKENS]:
            if token in _ENDS:
                clauses.append([])
            elif token[-1] != "]":
                clauses[-1].append(token.replace(".", "") if token[-1] == "." else token)
        return list(filter(None, clauses))


def _may_deny(words: list[str]) -> bool:
    return not (_NEGATIONS.isdisjoint(words) and _PREFIXES.isdisjoint([word[:2] for word in words]))


def _stems(words: list[str]) -> frozenset[str]:
    return frozenset(map(stem_of, {word[:STEM] for word in words if word not in _NEGATIONS} - GRAMMAR))


def _clause(words: list[str]) -> _Clause:
    """A negation bears on what follows it, or on all of a clause that it ends. A prefix bears on its word."""
    bases = {word: found[1] for word in words if word[:2] in _PREFIXES and (found := _PREFIXED.match(word))}
    words = [bases.get(word, word) for word in words] if bases else words
    stems, denied = _stems(words), frozenset[str]()
    for index, word in enumerate(() if _NEGATIONS.isdisjoint(words) else words):
        if word in _NEGATIONS and words[index + 1 : index + 2] not in (["only"], ["just"]):
            denied = _stems(words[index + 1 :]) or stems
            break
    return _Clause(stems, denied, _stems(list(bases.values())))


def _nearest(denial: _Clause, clauses: Iterable[_Clause]) -> _Clause | None:
    """Find the clause that is about the same thing. Of two that are as near, one that denies it too wins."""
    scope = denial.denied or denial.prefixed
    near = (
        clause
        for clause in clauses
        if not scope.isdisjoint(clause.words)
        and _overlap(clause.words, scope)
        and _overlap(clause.words, denial.words)
    )
    return max(
        near, key=lambda clause: (len(clause.words & denial.words), not denial.opposes(clause)), default=None
    )


def _overlap(first: frozenset[str], second: frozenset[str]) -> bool:
    return len(first & second) >= SAME_CLAUSE * min(len(first), len(second))


def _is_among(affirmed: _Clause, clauses: Iterable[_Clause]) -> bool:
    """A reply may affirm a thing and deny it of another case."""
    return any(affirmed.words <= clause.words and not affirmed.opposes(clause) for clause in clauses)
