"""The kind `number`: one exact value, however it is written."""

import re
from fractions import Fraction

from margin_agents.answers.kinds.short import (
    Short,
    as_short_text,
    has_rival,
    is_withheld,
    only_bold,
    sentences,
)
from margin_agents.answers.parsing.ledger import column_reader
from margin_agents.answers.parsing.marks import DoubtError, undecorated
from margin_agents.answers.parsing.numerals import NUMBER, tidy, written
from margin_agents.answers.parsing.words import CARDINALS
from margin_agents.errors import InputError
from margin_agents.records import number_value

_WORDS = [word for word, size in CARDINALS.items() if size <= 20]
_ASIDE = re.compile(
    r"(?<=\S) \([^()]*+\)|(?:,? (?:because|since)|, (?:as|which|rounded|given)|[ ]?\u2014| - (?=[a-z]))\b.*"
)
# Words that make a number part of another, one of several, a bound, a reference, or uncertain in its sign.
_CHANGES_IT = re.compile(
    rf"""\b(?:or|either|between|not|no|never|cannot|unless|if|depend\w*|unknown|undefined|without
    | than|least|most|above|below|up\ to|under\ ?$|over\ ?$|plus|minus|negative|times|divided
      |squared|cubed|root
    | factorial|power|pi|half|halves|thirds?|quarters|fourths?|fifths?|tenths?|twice|double|point
      |dozens?|grand
    | log|ln|sin|cos|tan|sqrt|exp|base|binary|table|figure|step|page|question|section
    | loss|lost|deficit|debt|overdrawn|down|decreas\w+|declin\w+|drop\w*|fell|fall|BCE?
    | menos|moins|meno|negativ\w+|минус|ou|oder|entre|zwischen
    | hundred\w*|thousand\w*|(?:m|b|tr)il(?!es?\b|k|ls?\b|li(?:m|l|s|g|a[^r]|v|w))\w*
      |мил\w+|tys\w*|bin|juta|ribu|triệu|(?<!each\ )one|(?:thir|for|fif|six|seven|eigh|nine)ty
    | {"|".join(_WORDS[2:])})\b
    | n't | [<>≤≥±√π\\{{?+或不半十百千万亿兆零] | 分之 | マイナス""",
    re.I | re.X,
)
_FITS_BEFORE = re.compile(r"(?:^|[\s:\uff1a~≈\"'`*_\[\uff0c]|[^\W\x00-\x7f])$(?<![-*/^] )(?<!\bx )")
_FITS_AFTER = re.compile(
    r"""(?:[.,;:\"'`*_\]\s]*$ | [.,;:]?\ (?![-*/x^]\ |[KMBT]\b|MM\b)|[%°$]
    |[^\x00-\x7f\u0300-\u036f…]
    | (?:st|nd|rd|th|[kcm]m|[km]?g|m?[lL]|m?s|h|lbs?|oz|ft|mph|[KMGT]B|[kMG]?Hz|k?[WJ]|[VN])\b
      | /[a-z] | -[a-z]{3})""",
    re.X,
)
_STATES = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals|makes|gives|gets?|ha[sd]|have|costs|totals?|leaves)|[=:是为])"
    r" ?(?:(?:about|approximately|exactly|therefore|a total of) )?$",
    re.I,
)
_IN_PASSING = re.compile(r"\b(?:I|[Mm]y|[Yy]our?)\b")
_LEADS_TO_CIRCUMSTANCE = re.compile(r" [a-z]+ (?:in|per|across|after) (?:the |all |every )?")


class Number(Short):
    name = "number"
    parse_value = staticmethod(number_value)
    cell_reader = staticmethod(column_reader)

    def value(self, line: str) -> str | None:
        """Return the line's one number, if the rest of the line leaves that number's meaning alone."""
        if is_withheld(line):
            raise DoubtError
        text = _ASIDE.sub("", tidy(sentences(line)[0]))
        if re.search(r"(?i)\(or\b", line) or re.search(r"(?:\bor|\band|[,;]) [^=]*=", text.partition("=")[2]):
            raise DoubtError
        text = _exact(text)
        numbers = list(NUMBER.finditer(text))
        if not numbers:
            word = re.fullmatch(rf"(?i)(minus |negative )?({'|'.join(_WORDS)})(?: (\w+))?", undecorated(text))
            if word and not _CHANGES_IT.search(word[3] or "") and word[3] not in _WORDS:
                size = _WORDS.index(word[2].lower())
                return str(-size if word[1] else size)
            if re.search(r"\d", text):
                raise DoubtError
            return None
        found, start, end = _the_result(text, numbers)
        before, after = text[start : found.start()], text[found.end() : end]
        unit_free = re.sub(r"(?<=[a-z])\^\{?-?[123]\}?", "", after)
        if (
            _CHANGES_IT.search(before)
            or _CHANGES_IT.search(unit_free)
            or not (_FITS_BEFORE.search(before) and _FITS_AFTER.match(after))
            or re.search(r"[\d^]|\.\.\.", before + unit_free)
            or (value := written(found)) is None
        ):
            raise DoubtError
        return value

    def alone(self, line: str) -> str | None:
        text = undecorated(tidy(line))
        found = NUMBER.match(text)
        is_alone = found and re.fullmatch(r" ?[^\s\d.):]{0,20}", text[found.end() :])
        return self.if_clear(text) if is_alone else None

    def conclusion(self, sentence: str) -> str | None:
        bold, text = only_bold(sentence), _ASIDE.sub("", tidy(sentence))
        numbers = list(NUMBER.finditer(text))
        if not numbers or _IN_PASSING.search(text):
            return None
        if bold and self.alone(bold) and not _CHANGES_IT.search(text):
            return self.alone(bold)
        return self.if_clear(sentence) if _STATES.search(text[: numbers[-1].start()]) else None

    def of_only_line(self, line: str) -> str | None:
        is_stressed = only_bold(line) and len(sentences(line)) == 1
        return (is_stressed and self.conclusion(line)) or super().of_only_line(line)

    def clean(self, answer: object) -> str:
        text = as_short_text(answer)
        if (value := self.read(text)) is None:
            raise InputError(f"{text[:60]!r} is not one number. Write it like 1250, -0.5 or 3/4.")
        return value

    def same(self, first: str, second: str) -> bool:
        try:
            left, right = Fraction(self.clean(first)), Fraction(self.clean(second))
        except InputError:
            return first == second
        # 0.3333333 is 1/3, and float noise is no difference; but whole numbers are exact.
        if left.denominator == right.denominator == 1:
            return left == right
        tolerance = 10**6 if "/" in first + second else 10**12
        return abs(left - right) * tolerance <= abs(left) + abs(right)


def _exact(text: str) -> str:
    """Return the end of an equation, before any rounding."""
    left, _, right = text.rpartition("=")
    exact, _, rounded = right.partition("≈")
    worked = f"{left} {exact if rounded else ''}"
    if re.search(r"\d [a-z]{3}", worked) and not re.search(r"[-+*/=×÷]| x | of ", worked):  # noqa: RUF001
        raise DoubtError  # What stands before is no sum, so its number may be the answer.
    return (exact if NUMBER.fullmatch(exact.strip()) or not rounded else rounded).strip()


def _the_result(text: str, numbers: list[re.Match[str]]) -> tuple[re.Match[str], int, int]:
    """Find the number that a sentence states, and the part of the sentence that is about it."""
    first, last = numbers[0], numbers[-1]
    if len(numbers) == 1:
        return first, 0, len(text)
    before, between = text[: first.start()], text[first.end() : numbers[1].start()]
    if re.search(r"\b(?:or|and|but|while|when|if)\b|[;,] [^,]*\b(?:is|are)\b.*,", text[first.end() :]):
        raise DoubtError
    if len(numbers) == 2 and not before and _LEADS_TO_CIRCUMSTANCE.fullmatch(between):
        return first, 0, numbers[1].start()
    if len(numbers) == 2 and between == " out of " and re.search(r"(?i)rat(?:e|ing)|score|stars", text):
        return first, 0, first.end()
    lead = text[: last.start()]
    verbs = re.findall(r"\b(?:is|are|equals|not)\b", lead)
    if len(verbs) == 1 and verbs != ["not"] and lead.endswith(f"{verbs[0]} ") and not has_rival(lead):
        return last, last.start(), len(text)
    raise DoubtError
