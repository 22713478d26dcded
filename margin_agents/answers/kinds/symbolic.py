"""The kind `math`: expressions that math-verify finds equal."""

import re
from collections.abc import Sequence
from importlib.util import find_spec

from margin_agents.answers.comparison import algebra
from margin_agents.answers.kinds.short import Short, as_short_text, has_rival, is_withheld
from margin_agents.answers.parsing.marks import (
    BOX,
    DoubtError,
    marked_answer,
    marked_answers,
    undecorated,
)
from margin_agents.errors import MissingExtraError

_DELIMITED = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])++)\$|\\[(\[]((?:[^\\]|\\[^()\[\]])++)\\[)\]]")
# To math-verify 50% is both 0.5 and 50. Here it is 50, as for the kind `number`.
_IGNORED = re.compile(r"\\?%|\\left\b|\\right\b|\\[,!;]")
_COMMAND = re.compile(r"\\[a-zA-Z]+|_\{[^{}]*\}|_\w")
_COMMAND_OR_TEXT = re.compile(r"\\text\{[^{}]*\}|\\[a-zA-Z]+")
_WORD = re.compile(r"\b(?!(?:sqrt|a?sin|a?cos|a?tan|log|exp|and)\b)[^\W\d]{3,}|:$")
_STATES = re.compile(r"\b(?:is|are|equals|get|gives|becomes)\b:? ?")
_REASON = re.compile(
    r"(?<=\S)(?:,? \(?(?:since|because|where|when|which|using|obtained|attained)\b|, (?:as|for|with"
    r"|at|by)\b|\. [A-Z]| \([a-z]{3,} )"
)
_HEDGE = re.compile(
    r"\b(?:not|either|between|than|if|unless|maybe|times|plus|minus|negative|twice|half|squared|root of)\b"
)
_EQUATION = re.compile(r"(?:^|[,=])(?=[^,=]*[a-z])(?=[^,=]*[-+^])[^,=]*+=")


class Math(Short):
    name = "math"
    trusts_boxes = True
    slow = True

    def __init__(self) -> None:
        if find_spec("math_verify") is None:
            raise MissingExtraError.naming("The kind 'math'", "math")

    def value(self, line: str) -> str | None:
        if is_withheld(line):
            raise DoubtError
        return _stated(line) or None

    def alone(self, line: str) -> str | None:
        is_formula = len(line) < 200 and re.search(r"\w", line) and not _WORD.search(_outside_formulas(line))
        return _expression(line) if is_formula else None

    def conclusion(self, sentence: str) -> str | None:
        states = _STATES.search(_outside_formulas(sentence))
        return self.if_clear(sentence) if states and re.search(r"[\d$]\W*$|\\\)\W*$", sentence) else None

    def several(self, values: Sequence[str]) -> str:
        return ", ".join(values)

    def clean(self, answer: object) -> str:
        text = as_short_text(answer)
        boxed = dict.fromkeys(mark.value for mark in marked_answers(text) if mark.rank == BOX)
        return ", ".join(map(_expression, boxed or [marked_answer(text) or text]))

    def same(self, first: str, second: str) -> bool:
        first, second = sorted(_IGNORED.sub("", answer) for answer in (first, second))
        if first.split() == second.split():
            return True
        # math-verify takes an equation for its right side, which suits x = 3 but not x + y = 0.
        if ("=" in first) != ("=" in second) and _EQUATION.search(_COMMAND.sub("", f"{first},{second}")):
            return False
        # An answer that can't even be compared with 0 in time is given up on once, not once per rival.
        workable = all(algebra.equal(answer, "0") is not None for answer in (first, second))
        return workable and bool(algebra.equal(first, second))


def _outside_formulas(line: str) -> str:
    """Blank out each formula, and keep the line's length."""
    for pattern in (_DELIMITED, _COMMAND_OR_TEXT):
        line = pattern.sub(lambda formula: "#" * len(formula[0]), line)
    return line


def _stated(line: str) -> str:
    """Return the formula that a sentence states, without its reasons and conditions."""
    if reason := _REASON.search(_outside_formulas(line)):
        line = line[: reason.start()]
    if boxes := [mark.value for mark in marked_answers(line) if mark.rank == BOX]:
        return ", ".join(dict.fromkeys(map(_expression, boxes)))
    words = _outside_formulas(line)
    verbs = list(_STATES.finditer(words))
    if len(verbs) > 1 or _HEDGE.search(words) or (verbs and has_rival(line[: verbs[0].start()])):
        raise DoubtError
    line, words = (text[verbs[0].end() if verbs else 0 :] for text in (line, words))
    formulas, around = _DELIMITED.findall(line), _DELIMITED.sub("", line)
    is_list = re.fullmatch(r"(?:[$,;.* ]|and|or)*+", around)
    if formulas and not is_list and (len(formulas) > 1 or re.search(r"\d", around)):
        raise DoubtError
    return _expression(line)


def _expression(answer: str) -> str:
    """Take off the delimiters and the words around them, unless that would lose a formula or a number."""
    answer = undecorated(answer)
    formulas = [dollars or brackets for dollars, brackets in _DELIMITED.findall(answer)]
    if formulas and not any(map(str.isdigit, _DELIMITED.sub("", answer))):
        answer = ", ".join(formula.strip() for formula in formulas)
    return re.sub(r"^\\?\$ ?(?=[\d,.]+$)", "", answer.strip())
