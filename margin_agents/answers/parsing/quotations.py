"""Leave out what a reply only quotes, so that the text being labelled can't set its own label."""

import re
from itertools import islice, pairwise
from typing import NamedTuple

from margin_agents.answers.parsing.confidence import statements_in
from margin_agents.answers.parsing.marks import LINE, corrects, labels_in, rank_of

MOST_MARKS = 200
CONTEXT = 2
"""A mark is quoted if this many words before or after it stand beside it in the task too."""
_NEAR = 200
_OPENING_QUOTES = ("'", "`", "\u201c", "\u2018", "\u00ab")
_WORD = re.compile(r"[^\W_]+")


class _Mark(NamedTuple):
    start: int
    end: int
    is_confidence: bool
    is_line: bool


def _words(text: str) -> list[str]:
    """A model that quotes may change the case, the spacing and the markup."""
    return _WORD.findall(text.casefold())


class Unquoted(NamedTuple):
    text: str
    before_repeat: str = ""
    """This precedes an answer line that the task has too, and that may be the model's own or a quotation."""


def without_quotations(reply: str, task: str) -> Unquoted:
    """Drop each answer or confidence that is set off as a quotation, or repeats the task beside another."""
    if not (task or ">" in reply):
        return Unquoted(reply)
    marks = _marks_in(reply)
    if len(marks) > MOST_MARKS:
        return Unquoted("")
    # The usual reply is an answer line and then its confidence, and needs no look at the task.
    is_brief = len(marks) < 3 and reply.strip().count("\n") < 2 and ">" not in reply
    if is_brief and [mark.start for mark in marks if not mark.is_confidence] == [0]:
        return Unquoted(reply)
    source, quoted, repeated = _Task(task), list[_Mark](), list[_Mark]()
    for mark in marks:
        if source.has(_key(reply, mark)):
            above = _mark_above(reply, mark, marks)
            follows_own = above not in (None, *quoted)
            # In "My answer:" and then an answer line, the colon leads to the model's own.
            is_announced = above and follows_own and not reply[above.end : mark.start].strip(" *\r\n")
            is_set_off = _is_set_off(reply, mark) or (not follows_own and source.has_beside(reply, mark))
            is_set_off = is_set_off and not is_announced
            (quoted if is_set_off else repeated).append(mark)
        elif _line_before(reply, mark.start).lstrip().startswith(">"):
            repeated.append(mark)
    own = [mark for mark in marks if mark not in quoted and mark not in repeated]
    for mark in repeated:
        if _gives_way(reply, mark, own) or (mark.is_confidence and _mark_above(reply, mark, marks) in quoted):
            quoted.append(mark)
    unsure = [mark for mark in repeated if mark not in quoted and not mark.is_confidence]
    text = _without_lines_of(source, _without(reply, quoted, marks))
    return Unquoted(text, reply[: unsure[0].start] if unsure and not quoted else "")


def _mark_above(reply: str, mark: _Mark, marks: list[_Mark]) -> _Mark | None:
    """Find the mark before this one, if it is on the same line or the one above."""
    earlier = marks[: marks.index(mark)]
    return earlier[-1] if earlier and reply.count("\n", earlier[-1].end, mark.start) < 2 else None


def _gives_way(reply: str, mark: _Mark, own: list[_Mark]) -> bool:
    """A line of the model's own beats one that the task has too, unless the model took its own back."""
    rivals = (other for other in own if other.is_confidence == mark.is_confidence and other.is_line)
    last = max(rivals, default=None)
    return bool(last and corrects(reply[: mark.start], last.end) is None)


class _Task:
    def __init__(self, text: str) -> None:
        self._words = f" {' '.join(_words(text))} "

    def has(self, words: list[str]) -> bool:
        return f" {' '.join(words)} " in self._words

    def has_beside(self, reply: str, mark: _Mark) -> bool:
        key = _key(reply, mark)
        before = _words(reply[max(mark.start - _NEAR, 0) : mark.start])
        following = _words(reply[mark.start : mark.end + _NEAR])[: len(key) + CONTEXT]
        opens_task = self._words.startswith(f" {' '.join(before[-1:] + key)} ")
        if before and (opens_task or (len(before) >= CONTEXT and self.has(before[-CONTEXT:] + key))):
            return True
        rest = following[len(key) :]
        has_next_line = reply[mark.end :].partition("\n")[0].count(" ") < 2
        return has_next_line and len(rest) == CONTEXT and "confidence" not in rest and self.has(following)


def _marks_in(reply: str) -> list[_Mark]:
    answers = (
        _Mark(found.start(), found.end(), False, rank_of(reply, found) == LINE) for found in labels_in(reply)
    )
    statements = (_Mark(found.start(), found.start("name") + 1, True, True) for found in statements_in(reply))
    return sorted([*islice(answers, MOST_MARKS + 1), *islice(statements, MOST_MARKS + 1)])


def _key(reply: str, mark: _Mark) -> list[str]:
    """Take the mark's own words, and the first of its value."""
    size = len(_words(reply[mark.start : mark.end])) + 1
    return _words(reply[mark.start : mark.end + _NEAR])[:size]


def _line_before(reply: str, position: int) -> str:
    return reply[reply.rfind("\n", 0, position) + 1 : position]


def _is_set_off(reply: str, mark: _Mark) -> bool:
    """Look for a block quote, quotation marks, a colon before it, or a line's label in a sentence."""
    line = _line_before(reply, mark.start)
    before = reply[: mark.start].rstrip(" \n\r*{")
    if line.lstrip().startswith("{"):
        return mark.is_line and before.endswith(":") and not mark.is_confidence
    if line.lstrip().startswith(">") or line.count('"') % 2 or line.rstrip("*").endswith(_OPENING_QUOTES):
        return True
    is_introduced = before.endswith(":") or line.rstrip(" *{")[-1:].isalpha()
    return mark.is_line and not mark.is_confidence and is_introduced


def _without(reply: str, quoted: list[_Mark], marks: list[_Mark]) -> str:
    """A quotation takes its line with it, but for what belongs to a mark of the model's own."""
    kept = [mark for mark in marks if mark not in quoted]
    pieces, position = [], 0
    for mark in sorted(quoted):
        start, end = reply.rfind("\n", 0, mark.start) + 1, f"{reply}\n".find("\n", mark.end)
        if any(start <= other.start < mark.start for other in kept):
            start = mark.start
        pieces.append(reply[position : max(start, position)])
        position = max(position, min([end, *(other.start for other in kept if other.start > mark.start)]))
    return "".join([*pieces, reply[position:]])


def _without_lines_of(task: _Task, reply: str) -> str:
    """A quoted sentence such as "This is spam" is not the model's conclusion either."""
    lines = reply.split("\n")
    # A line that stands under a bare "Answer:" is the answer, though it may be taken from the task.
    quotes = (
        line
        for above, line in pairwise(["", *lines])
        if line.startswith(">") and not any(not _words(above[found.end() :]) for found in labels_in(above))
    )
    repeated = {line for line in islice(quotes, MOST_MARKS) if len(own := _words(line)) > 1 and task.has(own)}
    return "\n".join(line for line in lines if line not in repeated)
